// The checks that every form of convolution makes of its operands.
#pragma once

#include <string_view>

#include "wick/tensor/tensor.h"

namespace wick {

enum class ConvForm : uint8_t { one_dimensional, two_dimensional, transposed };

/// Checks that `weight`, `bias` and `groups` fit the checked input `x`, and returns the result's channels.
int64_t check_filters(std::string_view op, ConvForm form, const Tensor& x, const Tensor& weight,
                      const Tensor& bias, int64_t groups);

}  // namespace wick
