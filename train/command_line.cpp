#include "wick/train/command_line.h"

#include <algorithm>
#include <array>
#include <limits>
#include <utility>

#include "wick/base/argument_parser.h"
#include "wick/base/did_you_mean.h"
#include "wick/tensor/check.h"
#include "wick/train/checkpoint/stored_run.h"

namespace wick::training {
namespace {

constexpr int64_t max_count = std::numeric_limits<int32_t>::max();
constexpr int max_threads = 1024;
constexpr std::array precisions = {Precision::fp32, Precision::tf32, Precision::bf16, Precision::fp64};

/// More choices than these are listed below the flags, and not in a flag's own line or in an error.
constexpr size_t most_inline_choices = 8;
constexpr size_t help_width = 100;

bool has_many_choices(const Flag& flag) {
  return flag.choices.size() > most_inline_choices && std::holds_alternative<std::string*>(flag.value);
}

std::string listed_choices(const Flag& flag) {
  std::string text = fmt::format("\nThe values of {}:\n", flag.name);
  std::string line = " ";
  for (const std::string& choice : flag.choices) {
    if (line.size() + 1 + choice.size() > help_width) text += std::exchange(line, " ") + "\n";
    line += " " + choice;
  }
  return text + line + "\n";
}

void check_choice(const Flag& flag) {
  const std::string& value = *std::get<std::string*>(flag.value);
  if (std::ranges::count(flag.choices, value) > 0) return;
  fail(flag.name, "got \"{}\", which is none of its {} values; {}", value, flag.choices.size(),
       args::did_you_mean(value, flag.choices));
}

void add_own_flag(args::Parser& parser, const Flag& flag) {
  const auto add = [&]<class T>(T* target) {
    if (target == nullptr) fail(flag.name, "the flag has no variable to receive its value");
    if constexpr (std::is_same_v<T, bool>) {
      parser.add_switch(flag.name, flag.help, *target);
    } else if constexpr (std::is_same_v<T, std::string>) {
      parser.add_text(flag.name, flag.help, *target);
    } else if constexpr (std::is_same_v<T, std::filesystem::path>) {
      parser.add_path(flag.name, "PATH", flag.help, *target);
    } else {
      parser.add_number<T>(flag.name, flag.help, *target);
    }
  };
  std::visit(add, flag.value);
  if (!flag.choices.empty() && !has_many_choices(flag)) parser.limit_to(flag.name, flag.choices);
}

bool is_among(const std::string& name, std::initializer_list<std::string_view> names) {
  return std::ranges::find(names, name) != names.end();
}

/// A path that was relative to another working directory goes on naming the same file.
std::string from_here(const std::filesystem::path& path, const std::filesystem::path& directory) {
  std::error_code unreadable;
  const bool has_moved = !std::filesystem::equivalent(directory, ".", unreadable) &&
                         std::filesystem::exists(directory / path, unreadable);
  return has_moved ? directory / path : path;
}

void inherit_flags(args::Parser& parser, const StoredRun& stored, const std::vector<Flag>& own_flags) {
  for (const auto& [name, now] : parser.settings()) {
    const auto before = std::ranges::find(stored.settings, name, &Settings::value_type::first);
    if (before == stored.settings.end() || before->second == now) continue;
    const std::string& value = before->second;
    const auto own = std::ranges::find(own_flags, name, &Flag::name);
    if (is_among(name, {"--out", "--overwrite", "--resume"})) continue;
    if (parser.was_given(name)) {
      const auto whole = [](const std::filesystem::path& path) {
        return std::filesystem::absolute(path).lexically_normal();
      };
      if (parser.is_path(name) && !value.empty() && whole(stored.directory / value) == whole(now)) continue;
      if (own != own_flags.end() ? !own->is_fixed : !is_among(name, {"--seed", "--init", "--fix-quirks"}))
        continue;
      const std::string change =
          name == "--fix-quirks"
              ? fmt::format("{}, but is now given {}", value == "on" ? name : "--keep-quirks",
                            value == "on" ? "--keep-quirks" : name)
              : fmt::format(R"({} "{}", but is now given "{}")", name, value, now);
      fail("--resume", "the run began with {}; leave that flag out, or start a new run", change);
    }
    // A run that has stopped at its --steps is resumed in order to go further.
    if (name == "--steps" && value == std::to_string(stored.step)) continue;
    parser.set(name, parser.is_path(name) && !value.empty() ? from_here(value, stored.directory) : value);
  }
}

}  // namespace

CommandLine parse_command_line(const std::string& name, int argc, const char* const* argv,
                               const ProgramOptions& options, const StateDict& stored) {
  CommandLine line{.flags = {options.defaults}};
  Flags& flags = line.flags;
  flags.has_quirks = options.has_quirks;
  std::string precision;

  args::Parser parser({.name = name, .about = options.about}, {argv, argv + argc});
  for (const Flag& flag : options.flags) add_own_flag(parser, flag);
  parser.add_path("--data", "DIR", "Where the data set is", flags.data);
  parser.add_switch("--download", "Fetch a standard data set that is not there", flags.download);
  parser.add_path("--out", "DIR", "Where the results go (default: a new folder under runs/)", flags.out);
  parser.add_switch("--overwrite", "Replace a run that is already in --out", flags.overwrite);
  parser.add_switch("--resume", "Go on from the checkpoint in --out, if there is one, with its flags",
                    flags.resume);
  parser.add_number<int64_t>("--checkpoint-every", "Steps between checkpoints; 0 for each epoch",
                             flags.checkpoint_every, 0, max_count);
  // A flag without a value has an empty setting, which leaves it to Flags::choose().
  Choices given;
  if (!options.chooses_defaults) given = {flags.epochs, flags.batch_size, flags.lr};
  const std::string chosen = options.chooses_defaults ? " (default: chosen for the job)" : "";
  parser.add_number<int64_t>("--epochs", "Passes over the training set" + chosen, given.epochs, 1, max_count);
  parser.add_number<int64_t>("--steps", "Stop after this step", flags.steps, 0, max_count);
  parser.add_number<int64_t>("--batch-size", "Samples in a step" + chosen, given.batch_size, 1, max_count);
  parser.add_number<double>("--lr", "Learning rate" + chosen, given.lr, 0);
  parser.add_number<uint64_t>("--seed", "Seed of the weights, dropout and shuffling", flags.seed);
  parser.add_text("--device", "Where to train; auto takes a GPU if there is one", line.device);
  parser.limit_to("--device", {"auto", "cpu", "cuda"});
  parser.add_text("--precision",
                  "Arithmetic" + (chosen.empty() ? " (default: fp32 on a CPU, tf32 on a GPU)" : chosen),
                  precision);
  std::vector<std::string> precision_names;
  std::ranges::transform(precisions, std::back_inserter(precision_names),
                         [](Precision known) { return to_string(known); });
  parser.limit_to("--precision", precision_names);
  parser.add_number<int64_t>("--nproc", "Ranks to launch on this machine", line.nproc, 1, max_threads);
  parser.add_number<double>("--timeout", "Seconds that a rank waits for the others", line.timeout, 0);
  parser.add_number<int64_t>("--workers", "Threads that load batches (default: by the data)", flags.workers,
                             0, max_threads);
  parser.add_number<int>("--threads", "CPU threads of a rank (default: its share of the cores)", line.threads,
                         1, max_threads);
  parser.add_switch("--deterministic", "Repeat bit for bit; runs on a CPU always do", flags.deterministic);
  parser.add_path("--init", "PATH", "Start from these weights, or a run's", flags.init);
  parser.add_switch("--no-shuffle", "Take the samples in their order", flags.shuffle, false);
  parser.add_switch("--no-augment", "Leave out random changes to the samples", flags.augment, false);
  parser.add_switch("--no-eval", "Leave out the evaluation", flags.eval, false);
  parser.add_switch("--fix-quirks", "Do what the original script's author meant (default)", flags.fix_quirks);
  parser.add_opposite("--keep-quirks", "Follow the original script's arithmetic, faults and all",
                      "--fix-quirks");
  if (!options.has_quirks) {
    for (const char* flag : {"--fix-quirks", "--keep-quirks"}) parser.hide(flag);
  }
  parser.add_path("--dump-batches", "DIR", "Save every training batch, for another program to replay",
                  flags.dump_batches);
  parser.add_switch("--profile", "Print the time by op, and write a trace for Perfetto", flags.profile);

  try {
    parser.parse();
  } catch (const args::HelpWanted& help) {
    line.help = help.what();
    for (const Flag& flag : options.flags) line.help += has_many_choices(flag) ? listed_choices(flag) : "";
    return line;
  }
  for (const Flag& flag : options.flags) {
    if (has_many_choices(flag) && parser.was_given(flag.name)) check_choice(flag);
  }
  if (flags.resume && flags.out.empty())
    fail("--resume", "it needs --out, the folder of the run to go on with");
  if (!stored.empty()) {
    flags.stored = std::make_shared<const StoredRun>(stored);
    inherit_flags(parser, *flags.stored, options.flags);
  }
  for (const Precision known : precisions) {
    if (to_string(known) == precision) line.precision = known;
  }
  flags.epochs = given.epochs.value_or(flags.epochs);
  flags.batch_size = given.batch_size.value_or(flags.batch_size);
  flags.lr = given.lr.value_or(flags.lr);
  flags.settings = parser.settings();
  return line;
}

}  // namespace wick::training
