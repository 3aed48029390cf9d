// Which classes a model mistakes for which.
#pragma once

#include <string>
#include <vector>

#include "wick/tensor/tensor.h"

namespace wick::training::report {

/// Two cards: the matrix or, where that is too large to read, the weakest classes; and the commonest
/// mistakes. Nothing unless `counts` is a square matrix. A class without a name goes by its number.
std::string confusion_cards(const Tensor& counts, const std::vector<std::string>& classes);

}  // namespace wick::training::report
