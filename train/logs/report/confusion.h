// Which classes a model mistakes for which.
#pragma once

#include <string>
#include <vector>

#include "wick/tensor/tensor.h"

namespace wick::training::report {

struct ConfusionCards {
  /// It is empty where it would be too large to read.
  std::string matrix{};
  std::string commonest_pairs{};
};

/// `counts` is a square matrix. If it is undefined, the cards are empty.
ConfusionCards confusion_cards(const Tensor& counts, const std::vector<std::string>& classes);

}  // namespace wick::training::report
