// From a command line to checked flags.
#pragma once

#include <optional>
#include <string>

#include "wick/train/program.h"

namespace wick::training {

struct CommandLine {
  /// All but the world and the precision, which are known only in a rank.
  Flags flags{};
  dist::InitOptions init{};
  std::optional<Precision> precision{};
  int64_t nproc = 1;
  std::optional<int> threads{};
  /// The text to print in place of running, if --help was given.
  std::string help{};
};

/// Also stores the values of the program's own flags. Throws at a bad flag or value.
CommandLine parse_command_line(const std::string& name, int argc, const char* const* argv,
                               const ProgramOptions& options);

}  // namespace wick::training
