// Copying between tensors of one shape and type on the CPU, whatever their strides.
#pragma once

#include "wick/tensor/tensor.h"

namespace wick::cpu {

void strided_copy(const Tensor& target, const Tensor& source);

}  // namespace wick::cpu
