// The contract of the optimisers' kernels: one call updates a whole group of parameters.
#pragma once

#include <array>
#include <span>

#include "wick/optim/update.h"
#include "wick/tensor/backend.h"

namespace wick::optim::detail {

/// What an optimiser keeps for one parameter. All of it is undefined until it is first needed.
struct ParamState {
  /// One int64: the number of updates so far. The kernel adds 1 after every element has been updated.
  Tensor step{};
  /// SGD's momentum buffer, or Adam's two running means, in the type that the parameter is computed in.
  std::array<Tensor, 2> moments{};
  /// For a bfloat16 parameter, what rounding it lost, in float32. Without it, small updates would be lost.
  Tensor remainder{};
};

/// The parameter, its gradient and its state are dense, with one order in memory, so a kernel treats them
/// as flat arrays. The gradient has the parameter's type, which may differ from that of the next slot.
struct Slot {
  Tensor param;
  Tensor grad;
  ParamState state;
  /// If this is defined, it gets the new float32 parameter rounded to bfloat16. Only a GPU has one.
  Tensor rounded{};
};

/// `settings` holds the bytes of one Hyperparameters as int64, since not every device has float64 tensors.
struct OptimKernels : KernelFamily {
  static const OptimKernels& cpu();
  static const OptimKernels& cuda();

  /// A slot's step and moment are neither read nor advanced if they are undefined, or while the momentum is
  /// 0.
  virtual void sgd(std::span<const Slot> slots, const Tensor& settings) const = 0;
  virtual void adam(std::span<const Slot> slots, const Tensor& settings) const = 0;
};

}  // namespace wick::optim::detail
