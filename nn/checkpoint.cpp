#include "wick/nn/checkpoint.h"

#include "wick/autograd/recomputation.h"
#include "wick/tensor/check.h"

namespace wick::nn {
namespace {

using Tensors = std::vector<Tensor>;

void check_callable(bool is_callable) {
  if (!is_callable) fail("checkpoint", "the function is empty, but must be callable");
}

}  // namespace

Tensor checkpoint(Layer& layer, const Tensor& x) {
  return checkpoint([&layer](const Tensor& input) { return layer(input); }, x);
}

Tensor checkpoint(const std::function<Tensor(const Tensor&)>& function, const Tensor& x) {
  check_callable(function != nullptr);
  return autograd::run_checkpointed([function](const Tensors& in) { return Tensors{function(in[0])}; },
                                    {x})[0];
}

Tensors checkpoint(const std::function<Tensors(const Tensors&)>& function, const Tensors& inputs) {
  check_callable(function != nullptr);
  return autograd::run_checkpointed(function, inputs);
}

}  // namespace wick::nn
