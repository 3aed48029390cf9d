// Precision and recall by class.
#pragma once

#include <string>
#include <vector>

#include "wick/train/metrics.h"

namespace wick::training::report {

/// One card, or nothing if the evaluation has no such scores. Of many classes, the weakest come first.
std::string class_table(const Evaluation& evaluation, const std::vector<std::string>& classes);

}  // namespace wick::training::report
