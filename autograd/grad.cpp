#include "wick/autograd/grad.h"

#include "wick/autograd/engine.h"
#include "wick/tensor/check.h"

namespace wick::autograd {

std::vector<Tensor> grad(const Tensor& output, const std::vector<Tensor>& inputs,
                         const GradOptions& options) {
  if (inputs.empty()) fail("grad", "got no inputs, but expects at least 1");
  std::vector<Edge> captures;
  for (const Tensor& input : inputs) {
    if (!input.requires_grad()) {
      fail("grad", "input {} {} needs no gradient: call requires_grad_() on it first", captures.size(),
           input.shape());
    }
    captures.push_back(edge_of(input));
  }
  std::vector<Tensor> grads =
      Engine::run("grad", output, options.grad_output, options.retain_graph, captures);
  for (size_t i = 0; i < grads.size(); ++i) {
    if (!grads[i].defined() && !options.allow_unused) {
      fail("grad", "the output does not depend on input {} {}: pass allow_unused if that is meant", i,
           inputs[i].shape());
    }
  }
  return grads;
}

}  // namespace wick::autograd
