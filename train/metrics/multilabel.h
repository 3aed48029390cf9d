// Scoring images that have any number of classes each.
#pragma once

#include "wick/train/metrics.h"

namespace wick::training {

/// All of an Evaluation but its loss. `rows` is float32 [samples, 2 * classes] on the CPU: the logits of each
/// of this rank's samples, and then its targets. Every rank must call it.
Evaluation score_multilabel(const dist::World& world, const Tensor& rows, int64_t most_mistakes);

}  // namespace wick::training
