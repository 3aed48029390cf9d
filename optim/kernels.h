// The contract of the optimisers' kernels: one call updates all the tensors on a device.
#pragma once

#include <array>
#include <span>

#include "wick/optim/update.h"
#include "wick/tensor/backend.h"
#include "wick/tensor/layout.h"

namespace wick::optim::detail {

/// Whether `tensor` is of this type, and otherwise like the dense `model`, so that the two can share a slot.
inline bool is_like(const Tensor& tensor, const Tensor& model, DType dtype) {
  return tensor.defined() && tensor.dtype() == dtype && tensor.device() == model.device() &&
         tensor.shape() == model.shape() && has_strides(tensor, model.strides());
}

/// What an optimiser keeps for one parameter. All of it is undefined until it is first needed.
struct ParamState {
  /// One int64: the number of updates so far. The kernel adds 1 after every element has been updated.
  Tensor step{};
  /// Momentum buffers and running means, in the type that the parameter is computed in.
  std::array<Tensor, 3> moments{};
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
  /// Its row of the settings.
  int64_t group = 0;
};

/// Both tensors are dense, with one order in memory. The average of a floating value has the type that the
/// value is computed in. Any other has the value's own type, and is a plain copy.
struct AverageSlot {
  Tensor average;
  Tensor value;
  /// The share of the way that the average moves towards the value.
  double weight;
};

/// Each row of `settings` holds the bytes of one Hyperparameters as int64, since not every device has float64
/// tensors.
struct OptimKernels : KernelFamily {
  static const OptimKernels& cpu();
  static const OptimKernels& cuda();

  /// A slot's step and moment are neither read nor advanced if they are undefined, or while the momentum is
  /// 0.
  virtual void sgd(std::span<const Slot> slots, const Tensor& settings) const = 0;
  virtual void adam(std::span<const Slot> slots, const Tensor& settings) const = 0;
  /// The moments are the mean square, the momentum buffer and the mean. The last two are read only while the
  /// settings ask for them.
  virtual void rmsprop(std::span<const Slot> slots, const Tensor& settings) const = 0;

  /// The slots are on one device. A value's bfloat16 copy stays up to date.
  virtual void average(std::span<const AverageSlot> slots) const = 0;
};

}  // namespace wick::optim::detail
