// Broadcasting and type promotion for element-wise ops.
#pragma once

#include <initializer_list>
#include <string_view>

#include "wick/tensor/tensor.h"

namespace wick {

/// PyTorch's rule: numbers and tensors without dimensions only count if they are of a higher category.
DType result_type(const Operand& a, const Operand& b);

/// For an op whose result is one of its operands: refuses a number that the result's type cannot hold.
void check_selectable(std::string_view op, const Operand& a, const Operand& b);
/// Refuses bool tensors, as PyTorch does.
void check_subtractable(std::string_view op, const Operand& a, const Operand& b);

/// The uninitialised result of an element-wise op, after checking shapes and devices. It lies in memory as
/// its largest operand does.
Tensor broadcast_result(std::string_view op, std::initializer_list<Operand> operands, DType dtype);

/// The operand with the shape of `result`, outside the graph.
Operand expanded(const Operand& operand, const Tensor& result);

/// Undoes broadcasting in a gradient.
Tensor sum_to(const Tensor& grad, const Shape& shape);

}  // namespace wick
