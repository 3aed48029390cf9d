// The rounds of a search: every trial runs to the same step, and then the worst copy the best.
#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <fstream>
#include <iostream>

#include "wick/base/atomic_file.h"
#include "wick/base/input_file.h"
#include "wick/base/utf8.h"
#include "wick/tensor/check.h"
#include "wick/train/checkpoint/reading.h"
#include "wick/train/checkpoint/run_state.h"
#include "wick/train/checkpoint/stored_run.h"
#include "wick/train/diverged.h"
#include "wick/train/logs/metrics_file.h"
#include "wick/train/out_folder.h"
#include "wick/train/population/scheduler.h"
#include "wick/train/population/search_state.h"
#include "wick/train/run.h"

namespace wick::training {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view op = "train_population";
constexpr std::string_view log_name = "log.txt";
constexpr std::string_view table_name = "trials.csv";

std::string last_line_of(const fs::path& path) {
  std::ifstream file(path);
  std::string last;
  for (std::string line; std::getline(file, line);) last = line;
  return last;
}

/// A kill or a full disk leaves each file in `to` whole.
void copy_files(const fs::path& from, const fs::path& to, std::initializer_list<std::string_view> names) {
  std::vector<char> piece(1 << 20);
  for (const std::string_view name : names) {
    const io::InputFile source(std::string(op), from / name);
    io::AtomicFile copy(std::string(op), to / name);
    for (int64_t offset = 0; offset < source.size(); offset += std::ssize(piece)) {
      const int64_t bytes = std::min<int64_t>(std::ssize(piece), source.size() - offset);
      source.read(offset, piece.data(), bytes);
      copy.write(piece.data(), bytes);
    }
    copy.commit();
  }
}

/// A whole number gets no exponent, which a flag that counts would refuse.
std::string as_argument(double value) {
  return value == std::trunc(value) ? fmt::format("{:.0f}", value) : fmt::to_string(value);
}

double score_of(const fs::path& folder, Objective objective, int64_t interval) {
  const History history = read_history(folder);
  if (history.steps.empty()) fail(op, "{} has no steps; the program must train with a Run", folder.string());
  const StepRecord& last = history.steps.back();
  if (objective != Objective::training_loss) {
    if (history.tests.empty() || history.tests.back().step <= last.step - interval)
      fail(op, "{} has no evaluation in the last interval, but the objective needs one", folder.string());
    return objective == Objective::test_loss ? history.tests.back().loss : history.tests.back().accuracy;
  }
  double sum = 0;
  double count = 0;
  for (const StepRecord& record : history.steps) {
    if (record.epoch != last.epoch || record.step <= (last.step - 1) / interval * interval) continue;
    sum += record.loss;
    ++count;
  }
  return sum / count;
}

/// A search in format 1 did not store its trials' flags, but each trial did.
std::vector<std::string> as_arguments(const Settings& settings) {
  std::vector<std::string> words;
  for (const auto& [name, value] : settings) {
    if (!value.empty()) words.push_back(name + "=" + value);
  }
  return words;
}

/// A part that is passed from one checkpoint to another as it is.
struct CopiedPart {
  StateDict state_dict() const { return tensors; }
  void load_state_dict(const StateDict& state) { tensors = state; }

  StateDict tensors;
};

class Search {
 public:
  Search(const Flags& flags, const std::vector<std::string>& command, const PopulationOptions& options)
      : flags_(flags), command_(command), options_(options), folder_(prepare_out(flags)), lock_(folder_) {
    state_.rounds = {first_trials(options, flags.seed)};
    state_.definition = fmt::format("{} trials, every {} steps, over", trials().size(), options.interval);
    for (const Hyperparameter& parameter : options.hyperparameters) state_.definition += " " + parameter.flag;
    std::cout << fmt::format("a search of {}, into {}\n", state_.definition, io::printable(folder_.string()))
              << std::flush;

    state_.settings = flags.settings;
    state_.directory = fs::current_path();
    const bool resumes = flags.resume && fs::exists(folder_ / checkpoint_name);
    if (resumes) load_checkpoint({{"search", state_}}, folder_ / checkpoint_name);
    add_stored_arguments();
    if (resumes) return;

    retire_run(folder_);
    for (const std::string_view name : {MetricsFile::name, report_name, table_name})
      fs::remove(folder_ / name);
    for (size_t i = 0; i < trials().size(); ++i) {
      Flags trial_flags = flags;
      trial_flags.out = folder_of(i);
      trial_flags.resume = false;
      prepare_out(trial_flags);
      for (const std::string_view name : {checkpoint_name, weights_name, best_name, log_name})
        fs::remove(folder_of(i) / name);
    }
    save();
  }

  BestTrial run() {
    while (true) {
      if (state_.must_copy) copy_sources();
      const bool is_last = run_round();
      write_table(state_, options_, folder_ / table_name);
      const int64_t best = ranking(trials(), options_.objective).front();
      const Trial leader = trials()[best];
      if (std::isnan(leader.score)) fail(op, "every trial has diverged; try lower rates");
      std::cout << fmt::format("round {}  step {}  best is trial {}, at {:.4f} with {}\n",
                               state_.rounds.size(), leader.step, best, leader.score,
                               fmt::join(arguments_of(leader), " "))
                << std::flush;
      if (is_last) {
        copy_files(folder_of(best), folder_, {weights_name, MetricsFile::name, report_name});
        save_with_model_of(best);
        return {best, leader.score, leader.values};
      }
      state_.rounds.push_back(next_trials(trials(), options_, flags_.seed, std::ssize(state_.rounds)));
      state_.must_copy = true;
      save();
    }
  }

 private:
  std::vector<Trial>& trials() { return state_.rounds.back(); }
  fs::path folder_of(size_t trial) const { return folder_ / fmt::format("trial{}", trial); }

  /// A trial that has no checkpoint yet cannot take the flags from there that a resumed search was not given.
  void add_stored_arguments() {
    std::vector<std::string>& arguments = state_.arguments;
    if (flags_.stored && !flags_.stored->trial_settings.empty())
      arguments = as_arguments(flags_.stored->trial_settings);
    if (flags_.stored) add_moved_paths(*flags_.stored, arguments);
    const auto first_flag = std::find_if(command_.begin() + 1, command_.end(),
                                         [](const std::string& word) { return word.starts_with("--"); });
    const std::vector<std::string> given(first_flag, command_.end());
    if (given != arguments) arguments.insert(arguments.end(), given.begin(), given.end());
    command_.erase(first_flag, command_.end());
    command_.insert(command_.end(), arguments.begin(), arguments.end());
  }

  /// A relative path that the search has inherited in another directory must name the same file for its
  /// trials.
  void add_moved_paths(const StoredRun& stored, std::vector<std::string>& arguments) const {
    for (const auto& setting : flags_.settings) {
      const std::string& name = setting.first;
      const std::string before = value_of(stored.settings, name);
      if (setting.second == before || setting.second != (stored.directory / before).string()) continue;
      const auto names_it = [&](const std::string& word) {
        return word == name || word.starts_with(name + "=");
      };
      // A default is not among the arguments, but it has moved too.
      if (name == "--data" || std::ranges::any_of(arguments, names_it))
        arguments.push_back(name + "=" + setting.second);
    }
  }

  void save() { save_checkpoint({{"search", state_}}, folder_ / checkpoint_name); }

  /// With these parts, a Classifier opens the search's folder as it does a run's.
  void save_with_model_of(size_t trial) {
    const StateDict checkpoint = read_checkpoint(folder_of(trial) / checkpoint_name);
    CopiedPart model{part_of(checkpoint, "model")};
    CopiedPart run{part_of(checkpoint, "run")};
    save_checkpoint({{"search", state_}, {"model", model}, {"run", run}}, folder_ / checkpoint_name);
  }

  std::vector<std::string> arguments_of(const Trial& trial) const {
    std::vector<std::string> words;
    for (size_t i = 0; i < trial.values.size(); ++i)
      words.insert(words.end(), {options_.hyperparameters[i].flag, as_argument(trial.values[i])});
    return words;
  }

  /// No source runs until this has been noted as done, so after a kill it can simply be done again.
  void copy_sources() {
    for (size_t i = 0; i < trials().size(); ++i) {
      const int64_t source = trials()[i].source;
      if (source < 0) continue;
      copy_files(folder_of(source), folder_of(i), {checkpoint_name, MetricsFile::name});
      fs::remove(folder_of(i) / best_name);
      if (fs::exists(folder_of(source) / best_name)) copy_files(folder_of(source), folder_of(i), {best_name});
    }
    state_.must_copy = false;
    save();
  }

  /// Returns whether no trial has a step left.
  bool run_round() {
    const int64_t round_end = std::ssize(state_.rounds) * options_.interval;
    const int64_t last_step = std::min(round_end, flags_.steps.value_or(round_end));
    std::vector<dist::Command> commands;
    for (size_t i = 0; i < trials().size(); ++i) {
      dist::Command& command =
          commands.emplace_back(dist::Command{.words = command_, .output = folder_of(i) / log_name});
      std::ranges::copy(arguments_of(trials()[i]), std::back_inserter(command.words));
      command.words.insert(command.words.end(),
                           {"--out", folder_of(i), "--resume", "--steps", std::to_string(last_step)});
    }

    bool all_have_ended = true;
    std::vector<int64_t> failures(commands.size());
    const int signal = run_jobs(
        commands, options_.ranks_per_trial, flags_.device(), [&](size_t i, const dist::ExitStatus& ending) {
          if (ending.status() == 0) {
            RunState state;
            load_checkpoint({{"run", state}}, folder_of(i) / checkpoint_name);
            trials()[i].step = state.step;
            trials()[i].score = score_of(folder_of(i), options_.objective, options_.interval);
            all_have_ended = all_have_ended && state.has_ended;
          } else if (ending.status() == Diverged::status) {
            trials()[i].score = NAN;
          } else if (++failures[i] <= options_.max_failures) {
            std::cout << fmt::format("trial {} {}, and restarts from its checkpoint\n", i, to_string(ending))
                      << std::flush;
            return true;
          } else {
            fail(op, "trial {} {}; {} ends with: {}", i, to_string(ending), commands[i].output.string(),
                 last_line_of(commands[i].output));
          }
          std::cout << fmt::format("  trial {} scores {:.4f} with {}\n", i, trials()[i].score,
                                   fmt::join(arguments_of(trials()[i]), " "))
                    << std::flush;
          return false;
        });
    if (signal != 0) throw Interrupted("the search has stopped" + how_to_resume(folder_), signal);
    return all_have_ended || last_step == flags_.steps;
  }

  const Flags& flags_;
  std::vector<std::string> command_;
  const PopulationOptions& options_;
  fs::path folder_;
  FolderLock lock_;
  SearchState state_;
};

}  // namespace

BestTrial train_population(const Flags& flags, const std::vector<std::string>& command,
                           const PopulationOptions& options) {
  check(options);
  if (command.empty()) fail(op, "got no command to run");
  if (flags.steps == 0) fail(op, "--steps is 0, but trials need a step to be compared");
  if (flags.world.size() > 1)
    fail(op, "it runs in {} ranks, but must be a lone process: it launches the trials itself",
         flags.world.size());
  return Search(flags, command, options).run();
}

}  // namespace wick::training
