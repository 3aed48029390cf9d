// Throwing errors of the form "op: what it got, but what it wanted".
#pragma once

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <string_view>

#include "wick/base/error.h"

namespace wick {

/// "op: message", or within a named Scope "layer1.0: message (in op)".
std::string error_message(std::string_view op, std::string_view message);

[[noreturn]] void throw_error(std::string_view op, std::string_view message);

template <class... Args>
[[noreturn]] void fail(std::string_view op, fmt::format_string<const Args&...> format, const Args&... args) {
  throw_error(op, fmt::format(format, args...));
}

}  // namespace wick
