// The subcommands of `wick`, each in its own file.
#pragma once

#include "wick/base/argument_parser.h"

namespace wick::cli {

// Each gives `parser` its flags, does its work, and returns the exit status.
int check(args::Parser& parser);
int convert(args::Parser& parser);
int export_run(args::Parser& parser);
int eval(args::Parser& parser);
int info(args::Parser& parser);
int inspect(args::Parser& parser);
int launch(args::Parser& parser);
int models(args::Parser& parser);
int predict(args::Parser& parser);
/// This one is a training program, and reads its own command line, which starts with its name.
int train(std::span<const char* const> words);

}  // namespace wick::cli
