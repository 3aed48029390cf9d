// One way to run a convolution: a plan of cuDNN's, for the problem itself or for one that suits its engines
// better, with the copies between the two.
#pragma once

#include "wick/ops/cuda/conv_plan.h"

namespace wick::cuda {

class ConvAlgorithm {
 public:
  /// The problem itself, and then others that give its result. Those overwrite, since the fastest engines may
  /// not add, and some have their few input channels padded with zeros for the tensor cores.
  static std::vector<ConvProblem> forms_of(const ConvProblem& problem);

  /// `plan` is for `form`, which is one of the problem's.
  ConvAlgorithm(const ConvProblem& problem, const ConvProblem& form, ConvPlan plan);

  /// The memory for one run.
  struct Scratch {
    /// What the plan works on.
    ConvTensors tensors;
    Tensor workspace;
  };
  Scratch allocate_scratch(const ConvTensors& tensors) const;
  [[nodiscard]] cudnnStatus_t run(const Cudnn& cudnn, const ConvTensors& tensors,
                                  const Scratch& scratch) const;

  const ConvPlan& plan() const { return plan_; }

 private:
  ConvProblem problem_;
  ConvProblem form_;
  ConvPlan plan_;
};

/// The tensor that `pass` writes.
Tensor ConvTensors::* result_of(ConvPass pass);

}  // namespace wick::cuda
