// What every form of convolution asks of its operands and their shape.
#pragma once

#include <string>
#include <string_view>

#include "wick/ops/conv.h"
#include "wick/ops/kernels/conv.h"

namespace wick {

enum class ConvForm : uint8_t { one_dimensional, two_dimensional, transposed };

/// Checks that `weight`, `bias` and `groups` fit the checked input `x`, and returns the result's channels.
int64_t check_filters(std::string_view op, ConvForm form, const Tensor& x, const Tensor& weight,
                      const Tensor& bias, int64_t groups);

/// What tells convolutions apart in a profile, such as "3x224x224 to 64, 7x7 by 2".
std::string describe_shape(const ConvShape& shape);
/// Gives that to the trace's open span, if there is one.
void trace_shape(const ConvShape& shape);

/// Whether each element of the input is multiplied so often that making it again adds little to the time.
bool dwarfs_a_pass(const ConvShape& shape);

/// All of conv2d's checks but that of the types.
ConvShape conv2d_shape(const Tensor& x, const Tensor& weight, const Tensor& bias,
                       const Conv2dFuncOptions& options);

}  // namespace wick
