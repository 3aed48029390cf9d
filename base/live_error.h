// The message of an Error that is on its way up the stack, which C++ does not show to destructors.
#pragma once

#include <optional>
#include <string>

namespace wick {

/// The message of the last Error that was made on this thread, if the exception still exists.
std::optional<std::string> live_error();

}  // namespace wick
