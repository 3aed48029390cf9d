// Giving a function its gradient. Wick's own ops are written this way too:
//
//   Tensor cube(const Tensor& x) {
//     const Tensor y = pow(x.detach(), 3);
//     return autograd::record("cube", y, {x}, {x}, [](autograd::Backward& b) {
//       b.set(0, 3 * pow(b.saved(0), 2) * b.grad());
//     });
//   }
#pragma once

#include <functional>
#include <string_view>
#include <vector>

#include "wick/tensor/tensor.h"

namespace wick::autograd {

namespace detail {
struct Call;
}

/// One call of a backward function, which runs under NoGrad.
class Backward {
 public:
  /// The gradient of an output: zeros if the output was not used. Do not change it in place.
  const Tensor& grad(int output = 0) const;
  /// A tensor given to record() to save. Throws if it was changed in place since.
  const Tensor& saved(int index) const;
  /// Whether this input wants a gradient.
  bool needs(int input) const;
  /// Gives an input its gradient, which must have its shape. An input that is given none gets none.
  void set(int input, const Tensor& gradient);

 private:
  friend struct detail::Call;
  explicit Backward(detail::Call& call) : call_(&call) {}

  detail::Call* call_;
};

using BackwardFunction = std::function<void(Backward&)>;

/// Returns `output` as a function of `inputs`, with `backward` to differentiate it. Tensors that `backward`
/// reads belong in `saved`, where they are checked for changes and freed after use. Either list may hold
/// undefined tensors. Nothing is recorded under NoGrad, or when no input needs a gradient.
Tensor record(std::string_view name, const Tensor& output, const std::vector<Tensor>& inputs,
              const std::vector<Tensor>& saved, BackwardFunction backward);

/// The same for a function with several outputs.
std::vector<Tensor> record_many(std::string_view name, const std::vector<Tensor>& outputs,
                                const std::vector<Tensor>& inputs, const std::vector<Tensor>& saved,
                                BackwardFunction backward);

}  // namespace wick::autograd
