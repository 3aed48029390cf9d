// The subcommands of `wick`, each in its own file.
#pragma once

#include <CLI/CLI.hpp>

namespace wick::cli {

/// Each gives `app` its flags, and a callback that does its work and sets the exit status.
void declare_launch(CLI::App& app, int& status);

}  // namespace wick::cli
