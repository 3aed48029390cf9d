// What the convolution layers check when they are made.
#pragma once

#include <string_view>

#include "wick/nn/repr.h"
#include "wick/tensor/check.h"

namespace wick::nn {

inline void check_at_least(std::string_view layer, std::string_view setting, Size2d size, int64_t least) {
  if (size.height < least || size.width < least)
    fail(layer, "{} is {}, but must be at least {}", setting, repr::size(size), least);
}

inline void check_window(std::string_view layer, Size2d kernel_size, Size2d stride, Size2d padding,
                         Size2d dilation) {
  check_at_least(layer, "kernel_size", kernel_size, 1);
  check_at_least(layer, "stride", stride, 1);
  check_at_least(layer, "padding", padding, 0);
  check_at_least(layer, "dilation", dilation, 1);
}

inline void check_channels(std::string_view layer, std::string_view setting, int64_t channels,
                           int64_t groups) {
  check_at_least(layer, "groups", groups, 1);
  check_at_least(layer, setting, channels, 1);
  if (channels % groups != 0)
    fail(layer, "{} is {}, but must be a multiple of groups, which is {}", setting, channels, groups);
}

}  // namespace wick::nn
