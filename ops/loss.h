// Loss functions.
#pragma once

#include "wick/tensor/tensor.h"

namespace wick {

enum class Reduction : uint8_t { none, mean, sum };

struct CrossEntropyOptions {
  /// One weight for each class.
  Tensor weight{};
  int64_t ignore_index = -100;
  Reduction reduction = Reduction::mean;
  double label_smoothing = 0;
};

/// Softmax and loss in one kernel. `logits` is [N, C, ...] or [C]. `target` holds either int64 classes, in
/// that shape without C, or probabilities in that very shape.
Tensor cross_entropy(const Tensor& logits, const Tensor& target, const CrossEntropyOptions& options = {});

struct NllLossOptions {
  Tensor weight{};
  int64_t ignore_index = -100;
  Reduction reduction = Reduction::mean;
};

/// Minus the entry of each target class. Shapes are as for cross_entropy with int64 classes.
Tensor nll_loss(const Tensor& log_probabilities, const Tensor& target, const NllLossOptions& options = {});

struct MseLossOptions {
  Reduction reduction = Reduction::mean;
};

/// The shapes must be equal, here and in the losses below: broadcasting is nearly always a mistake.
Tensor mse_loss(const Tensor& input, const Tensor& target, MseLossOptions options = {});

struct L1LossOptions {
  Reduction reduction = Reduction::mean;
};

Tensor l1_loss(const Tensor& input, const Tensor& target, L1LossOptions options = {});

struct SmoothL1LossOptions {
  Reduction reduction = Reduction::mean;
  /// The difference below which the loss is quadratic.
  double beta = 1;
};

Tensor smooth_l1_loss(const Tensor& input, const Tensor& target, SmoothL1LossOptions options = {});

struct BinaryCrossEntropyOptions {
  /// Both weights broadcast to the input's shape.
  Tensor weight{};
  Reduction reduction = Reduction::mean;
  Tensor pos_weight{};
};

Tensor binary_cross_entropy_with_logits(const Tensor& logits, const Tensor& target,
                                        const BinaryCrossEntropyOptions& options = {});

}  // namespace wick
