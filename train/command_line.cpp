#include "wick/train/command_line.h"

#include <CLI/CLI.hpp>
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <limits>

#include "wick/tensor/backend.h"
#include "wick/tensor/check.h"

namespace wick::training {
namespace {

constexpr int64_t max_count = std::numeric_limits<int32_t>::max();
constexpr int max_threads = 1024;
constexpr std::array precisions = {Precision::fp32, Precision::tf32, Precision::bf16, Precision::fp64};

/// CLI11's own conversions read 010 as octal, wrap a negative round to unsigned, and let NaN into a range.
template <class T>
T parse_number(const std::string& flag, const std::string& text, T low, T high) {
  T value{};
  const char* end = text.data() + text.size();
  const auto [stop, error] = std::from_chars(text.data(), end, value);
  if (error == std::errc() && stop == end && value >= low && value <= high) return value;
  if constexpr (std::is_integral_v<T>) {
    fail(flag, "got \"{}\", but wants a whole number from {} to {}", text, low, high);
  } else {
    fail(flag, "got \"{}\", but wants a finite number{}", text, low == 0 ? " of at least 0" : "");
  }
}

/// Declares flags to CLI11, which hands their values back as text.
class Parser {
 public:
  Parser(const std::string& about, const std::string& name) : app_(about, name) {
    // As in Python's argparse, so that a script can append flags to a command.
    app_.option_defaults()->multi_option_policy(CLI::MultiOptionPolicy::TakeLast);
    app_.get_formatter()->column_width(36);
  }

  void add_switch(const std::string& name, const std::string& help, bool& target, bool given = true) {
    app_.add_flag_callback(name, [&target, given] { target = given; }, help);
    values_.emplace_back(name, [&target, given] { return target == given ? "on" : "off"; });
  }

  template <class T, class Target>
  void add_number(const std::string& name, const std::string& help, Target& target,
                  T low = std::numeric_limits<T>::lowest(), T high = std::numeric_limits<T>::max()) {
    const auto show = [&target] {
      const std::optional<T> value = target;
      return value ? fmt::to_string(*value) : "";
    };
    add(name, std::is_integral_v<T> ? "N" : "X", help, show,
        [=, &target](const std::string& text) { target = parse_number(name, text, low, high); });
  }

  void add_path(const std::string& name, const std::string& kind, const std::string& help,
                std::filesystem::path& target) {
    add(
        name, kind, help, [&target] { return target.string(); },
        [=, &target](const std::string& text) {
          if (text.empty()) fail(name, "got nothing, but wants a path");
          target = text;
        });
  }

  void add_text(const std::string& name, const std::string& help, std::string& target) {
    add(
        name, "TEXT", help, [&target] { return target; },
        [&target](const std::string& text) { target = text; });
  }

  /// Narrows a flag that was added before.
  void limit_to(const std::string& name, const std::vector<std::string>& choices) {
    const std::string listed = fmt::format("{}", fmt::join(choices, "|"));
    app_.get_option(name)->type_name(listed)->each([=](const std::string& text) {
      if (std::ranges::find(choices, text) == choices.end())
        fail(name, "got \"{}\", but wants {}", text, listed);
    });
  }

  /// Returns the help, if it was asked for.
  std::string parse(int argc, const char* const* argv) {
    try {
      app_.parse(argc, argv);
    } catch (const CLI::CallForHelp&) {
      return app_.help();
    } catch (const CLI::ParseError& error) {
      throw Error(fmt::format("{}; see --help", error.what()));
    }
    return {};
  }

  /// Each flag with the value that its variable has now.
  std::vector<std::pair<std::string, std::string>> settings() const {
    std::vector<std::pair<std::string, std::string>> all;
    for (const auto& [name, show] : values_) all.emplace_back(name, show());
    return all;
  }

 private:
  using Show = std::function<std::string()>;

  void add(const std::string& name, const std::string& kind, const std::string& help, const Show& show,
           const std::function<void(const std::string&)>& store) {
    values_.emplace_back(name, show);
    const std::string shown_default = show();
    const auto callback = [store](const CLI::results_t& values) {
      store(values.back());
      return true;
    };
    app_.add_option(name, callback,
                    shown_default.empty() ? help : fmt::format("{} (default: {})", help, shown_default))
        ->type_name(kind);
  }

  CLI::App app_;
  std::vector<std::pair<std::string, Show>> values_;
};

void add_own_flag(Parser& parser, const Flag& flag) {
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
  if (!flag.choices.empty()) parser.limit_to(flag.name, flag.choices);
}

dist::DeviceChoice choose_device(const std::string& name, std::optional<Precision> precision) {
  if (precision == Precision::fp64 && name == "cuda")
    fail("--precision", "fp64 needs the CPU, but the device is cuda; use --device cpu");
  const bool wants_gpu =
      name == "cuda" || (name == "auto" && precision != Precision::fp64 && is_available(Device::cuda()));
  if (precision == Precision::tf32 && !wants_gpu)
    fail("--precision", "tf32 needs a GPU, but the device is cpu; use fp32 or bf16");
  if (wants_gpu) require_available(Device::cuda());
  return wants_gpu ? dist::DeviceChoice::cuda : dist::DeviceChoice::cpu;
}

}  // namespace

CommandLine parse_command_line(const std::string& name, int argc, const char* const* argv,
                               const ProgramOptions& options) {
  CommandLine line{.flags = {options.defaults}};
  Flags& flags = line.flags;
  std::string device = "auto";
  std::string precision;

  Parser parser(options.about, name);
  for (const Flag& flag : options.flags) add_own_flag(parser, flag);
  parser.add_path("--data", "DIR", "Where the data set is", flags.data);
  parser.add_switch("--download", "Fetch a standard data set that is not there", flags.download);
  parser.add_path("--out", "DIR", "Where the results go (default: a new folder under runs/)", flags.out);
  parser.add_switch("--overwrite", "Replace a run that is already in --out", flags.overwrite);
  parser.add_switch("--resume", "Go on from the checkpoint in --out, if there is one", flags.resume);
  parser.add_number<int64_t>("--checkpoint-every", "Steps between checkpoints; 0 for each epoch",
                             flags.checkpoint_every, 0, max_count);
  parser.add_number<int64_t>("--epochs", "Passes over the training set", flags.epochs, 1, max_count);
  parser.add_number<int64_t>("--steps", "Stop after this step", flags.steps, 0, max_count);
  parser.add_number<int64_t>("--batch-size", "Samples in a step", flags.batch_size, 1, max_count);
  parser.add_number<double>("--lr", "Learning rate", flags.lr, 0);
  parser.add_number<uint64_t>("--seed", "Seed of the weights, dropout and shuffling", flags.seed);
  parser.add_text("--device", "Where to train; auto takes a GPU if there is one", device);
  parser.limit_to("--device", {"auto", "cpu", "cuda"});
  parser.add_text("--precision", "Arithmetic (default: fp32 on a CPU, tf32 on a GPU)", precision);
  std::vector<std::string> precision_names;
  std::ranges::transform(precisions, std::back_inserter(precision_names),
                         [](Precision known) { return to_string(known); });
  parser.limit_to("--precision", precision_names);
  parser.add_number<int64_t>("--nproc", "Ranks to launch on this machine", line.nproc, 1, max_threads);
  parser.add_number<double>("--timeout", "Seconds that a rank waits for the others", line.init.timeout, 0);
  parser.add_number<int64_t>("--workers", "Threads that load batches (default: by the data)", flags.workers,
                             0, max_threads);
  parser.add_number<int>("--threads", "CPU threads of a rank (default: its share of the cores)", line.threads,
                         1, max_threads);
  parser.add_switch("--deterministic", "Repeat bit for bit; runs on a CPU always do", flags.deterministic);
  parser.add_path("--init", "FILE", "Start from these weights", flags.init);
  parser.add_switch("--no-shuffle", "Take the samples in their order", flags.shuffle, false);
  parser.add_switch("--no-augment", "Leave out random changes to the samples", flags.augment, false);
  parser.add_switch("--no-eval", "Leave out the evaluation", flags.eval, false);
  parser.add_switch("--fix-quirks", "Do what the original script's author meant", flags.fix_quirks);
  parser.add_path("--dump-batches", "DIR", "Save every training batch, for another program to replay",
                  flags.dump_batches);
  parser.add_switch("--profile", "Print the time by op, and write a trace for Perfetto", flags.profile);

  line.help = parser.parse(argc, argv);
  if (!line.help.empty()) return line;
  if (flags.resume && flags.out.empty())
    fail("--resume", "it needs --out, the folder of the run to go on with");
  for (const Precision known : precisions) {
    if (to_string(known) == precision) line.precision = known;
  }
  line.init.device = choose_device(device, line.precision);
  flags.settings = parser.settings();
  return line;
}

}  // namespace wick::training
