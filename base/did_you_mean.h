// Guessing what a mistyped flag or subcommand was meant to be.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace wick::args {

/// The end of a message about `word`: "did you mean --lr?", or "see --help" if nothing known is near it.
std::string did_you_mean(std::string_view word, const std::vector<std::string>& known);

}  // namespace wick::args
