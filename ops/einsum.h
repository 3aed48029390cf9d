// Sums of products in Einstein's notation.
#pragma once

#include <string_view>
#include <vector>

#include "wick/tensor/tensor.h"

namespace wick {

/// For one or two operands, as in `einsum("bhqd,bhkd->bhqk", {q, k})`. A letter that the result lacks is
/// summed over, one that an operand repeats takes a diagonal, and "..." stands for dimensions that are
/// broadcast. Without "->" the result has "..." and then the letters that occur once, in alphabetical order.
Tensor einsum(std::string_view equation, const std::vector<Tensor>& operands);

}  // namespace wick
