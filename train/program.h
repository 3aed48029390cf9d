// The body of a training program's main(): flags, --help and errors.
#pragma once

#include <filesystem>
#include <functional>
#include <string>
#include <variant>
#include <vector>

#include "wick/train/flags.h"

namespace wick::training {

/// A flag of the program's own, such as `{"--width", &width, "Channels in the first layer"}`.
struct Flag {
  std::string name{};
  /// The variable holds the default, and receives the value. A bool takes no value: the flag makes it true.
  std::variant<bool*, int*, int64_t*, uint64_t*, float*, double*, std::string*, std::filesystem::path*>
      value{};
  std::string help{};
  /// If there are any, other values are refused.
  std::vector<std::string> choices{};
  /// Whether --resume refuses a new value, as it must for a flag that picks the model or splits the data.
  bool is_fixed = false;
};

struct ProgramOptions {
  /// The text that opens --help.
  std::string about{};
  Defaults defaults{};
  std::vector<Flag> flags{};
  /// Whether --help shows --keep-quirks and --fix-quirks.
  bool has_quirks = false;
  /// Whether the program will call Flags::choose(). --help then shows no default for those flags.
  bool chooses_defaults = false;
};

/// Reads the command line, where --resume takes each flag that is not given from the checkpoint, launches
/// --nproc ranks or joins the job that launched it, applies --threads,
/// --seed, --deterministic and --precision, and calls `body`. Returns the exit status: 0, or, after one line
/// on the standard error, 2 for a bad flag, 3 for a run that diverged, 128 plus the signal for Interrupted,
/// and 1 for any other exception.
int run_program(int argc, const char* const* argv, const ProgramOptions& options,
                const std::function<void(const Flags&)>& body);

}  // namespace wick::training
