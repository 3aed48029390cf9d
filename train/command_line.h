// Parsing and checking a training program's flags.
#pragma once

#include <optional>
#include <string>

#include "wick/train/program.h"

namespace wick::training {

struct CommandLine {
  /// All but the world and the precision, which are known only in a rank.
  Flags flags{};
  double timeout = dist::InitOptions().timeout;
  std::string device = "auto";
  std::optional<Precision> precision{};
  int64_t nproc = 1;
  std::optional<int> threads{};
  /// The text to print in place of running, if --help was given.
  std::string help{};
};

/// It also stores the values of the program's own flags. Those that are not given come from `stored`, a
/// result of read_stored_run(). Throws at a bad flag or value, or at one that the stored run cannot go on
/// with.
CommandLine parse_command_line(const std::string& name, int argc, const char* const* argv,
                               const ProgramOptions& options, const StateDict& stored = {});

}  // namespace wick::training
