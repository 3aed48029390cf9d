// Transforms from the text that a checkpoint keeps.
#pragma once

#include <string_view>

#include "wick/data/transforms.h"

namespace wick::data {

/// The inverse of to_string(). It refuses a Lambda, whose code the text does not hold.
Transform parse_transform(std::string_view text);

}  // namespace wick::data
