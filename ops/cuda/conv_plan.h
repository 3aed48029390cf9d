// Asking cuDNN's graph API for ways to run one convolution.
#pragma once

#include <vector>

#include "wick/ops/cuda/cudnn.h"
#include "wick/ops/kernels/conv.h"

namespace wick::cuda {

/// All that a plan depends on, apart from the device.
struct ConvProblem {
  ConvPass pass;
  ConvShape shape;
  DType dtype;
  /// Of all three tensors, in bytes.
  int64_t alignment;
  /// cuDNN fixes beta in the plan.
  bool accumulate;
  bool allow_tf32;
  bool deterministic;

  auto operator<=>(const ConvProblem&) const = default;
};

/// The input, filters and output of the forward pass, or their gradients. The pass writes one of them.
struct ConvTensors {
  Tensor x;
  Tensor weight;
  Tensor y;
};

class ConvPlan {
 public:
  /// Up to `most` plans in the heuristic's order, from the position `first` on. Its fallbacks come only where
  /// it has no other plan left. `refusal` gets the reason of the last engine that turned the problem down.
  static std::vector<ConvPlan> candidates(const Cudnn& cudnn, const ConvProblem& problem, size_t most,
                                          int64_t first = 0, std::string* refusal = nullptr);
  /// The first candidate. It is an error if there is none.
  static ConvPlan first_choice(const Cudnn& cudnn, const ConvProblem& problem);

  /// Among all that the heuristic names, which are the same for the same card and release of cuDNN.
  int64_t position() const { return position_; }
  int64_t workspace_bytes() const { return workspace_bytes_; }
  [[nodiscard]] cudnnStatus_t run(const Cudnn& cudnn, const ConvTensors& tensors,
                                  const Tensor& workspace) const;

 private:
  ConvPlan(Descriptor plan, int64_t position);

  Descriptor plan_;
  int64_t position_;
  int64_t workspace_bytes_ = 0;
};

}  // namespace wick::cuda
