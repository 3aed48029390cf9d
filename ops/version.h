// Which Wick this is, and what it was built with.
#pragma once

#include <string>

namespace wick {

/// Such as "0.1.0".
std::string version();

/// Lines for people to read: the libraries and their versions, those that are off or cannot be loaded, and
/// what follows from that. It loads NVIDIA's libraries.
std::string describe_build();

}  // namespace wick
