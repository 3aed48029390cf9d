// Element-wise arithmetic, with PyTorch's broadcasting and type promotion. Any operand may be a plain number,
// as long as one is a tensor.
#pragma once

#include "wick/tensor/tensor.h"

namespace wick {

Tensor operator+(const Operand& a, const Operand& b);
Tensor operator-(const Operand& a, const Operand& b);
Tensor operator*(const Operand& a, const Operand& b);
/// True division: integers give float32.
Tensor operator/(const Operand& a, const Operand& b);
Tensor pow(const Operand& base, const Operand& exponent);
/// NaN wins, and a tie shares the gradient equally.
Tensor maximum(const Operand& a, const Operand& b);
Tensor minimum(const Operand& a, const Operand& b);

// `target` keeps its shape and type, and every handle on it sees the change. Where a gradient is recorded, it
// must be no leaf that needs one, and must share its memory with no other tensor.
Tensor operator+=(const Tensor& target, const Operand& other);
Tensor operator-=(const Tensor& target, const Operand& other);
Tensor operator*=(const Tensor& target, const Operand& other);
Tensor operator/=(const Tensor& target, const Operand& other);
// A temporary must be a view, as `x[0]` is. Changing a copy such as `x[mask]` would do nothing, so it throws.
Tensor operator+=(Tensor&& view, const Operand& other);
Tensor operator-=(Tensor&& view, const Operand& other);
Tensor operator*=(Tensor&& view, const Operand& other);
Tensor operator/=(Tensor&& view, const Operand& other);

/// `a` where the bool `condition` holds, `b` elsewhere. Both may be numbers.
Tensor where(const Tensor& condition, const Operand& a, const Operand& b);

}  // namespace wick
