// Which library does the CPU's float32 matrix products and convolutions.
#pragma once

#include <string>

namespace wick::cpu {

/// The library's name and version, such as "oneDNN 2.6.3".
std::string float32_library();

}  // namespace wick::cpu
