#include "wick/autograd/gradcheck.h"

#include <cmath>

#include "wick/autograd/grad.h"
#include "wick/tensor/check.h"
#include "wick/tensor/creation.h"

namespace wick::autograd {
namespace {

/// The row-major element `position` of `tensor`, as indices.
Shape unravel(const Tensor& tensor, int64_t position) {
  Shape index = tensor.shape();
  for (int64_t d = tensor.dim() - 1; d >= 0; --d) {
    index[d] = position % tensor.shape()[d];
    position /= tensor.shape()[d];
  }
  return index;
}

double& element(const Tensor& tensor, int64_t position) {
  const Shape index = unravel(tensor, position);
  double* address = tensor.data<double>();
  for (int64_t d = 0; d < tensor.dim(); ++d) address += index[d] * tensor.strides()[d];
  return *address;
}

/// For each input, the gradient of every element of `output` in turn.
using Jacobians = std::vector<std::vector<std::vector<double>>>;

Jacobians analytical_jacobians(const Tensor& output, const std::vector<Tensor>& inputs) {
  Jacobians jacobians(inputs.size());
  for (int64_t row = 0; row < output.numel(); ++row) {
    const Tensor one_hot = zeros(output.shape(), {.dtype = DType::float64});
    element(one_hot, row) = 1;
    const std::vector<Tensor> grads =
        output.requires_grad()
            ? grad(output, inputs, {.grad_output = one_hot, .retain_graph = true, .allow_unused = true})
            : std::vector<Tensor>(inputs.size());
    for (size_t i = 0; i < inputs.size(); ++i) {
      jacobians[i].push_back(grads[i].defined() ? grads[i].to_vector<double>()
                                                : std::vector<double>(inputs[i].numel()));
    }
  }
  return jacobians;
}

/// Holds a value at an offset, and puts it back even if the function throws.
class Nudge {
 public:
  Nudge(double& value, double offset) : value_(value), original_(value) { value += offset; }
  ~Nudge() { value_ = original_; }
  Nudge(const Nudge&) = delete;
  Nudge& operator=(const Nudge&) = delete;

 private:
  double& value_;
  double original_;
};

void check_float64(std::string_view name, const Tensor& tensor) {
  if (tensor.dtype() != DType::float64 || !tensor.device().is_cpu()) {
    fail("gradcheck", "{} {} is {} on {}, but finite differences need float64 on cpu", name, tensor.shape(),
         tensor.dtype(), tensor.device());
  }
}

}  // namespace

void gradcheck(const std::function<Tensor(const std::vector<Tensor>&)>& function,
               const std::vector<Tensor>& inputs, const GradcheckOptions& options) {
  std::vector<Tensor> checked;
  std::vector<size_t> positions;
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (!inputs[i].defined() || !inputs[i].requires_grad()) continue;
    check_float64(fmt::format("input {}", i), inputs[i]);
    checked.push_back(inputs[i]);
    positions.push_back(i);
  }
  if (checked.empty())
    fail("gradcheck", "none of the {} inputs needs a gradient, but at least 1 must", inputs.size());

  const EnableGrad recording;
  const Tensor output = function(inputs);
  check_float64("the output", output);
  const Jacobians jacobians = analytical_jacobians(output, checked);

  const auto evaluate = [&](double& value, double offset) {
    const Nudge nudge(value, offset);
    return function(inputs).to_vector<double>();
  };
  for (size_t i = 0; i < checked.size(); ++i) {
    for (int64_t column = 0; column < checked[i].numel(); ++column) {
      const std::vector<double> above = evaluate(element(checked[i], column), options.eps);
      const std::vector<double> below = evaluate(element(checked[i], column), -options.eps);
      for (int64_t row = 0; row < output.numel(); ++row) {
        const double numerical = (above.at(row) - below.at(row)) / (2 * options.eps);
        const double analytical = jacobians[i][row][column];
        if (std::abs(analytical - numerical) <= options.atol + options.rtol * std::abs(numerical)) continue;
        fail("gradcheck",
             "for output element {} and element {} of input {}, backward gives {}, but finite differences "
             "give {}",
             unravel(output, row), unravel(checked[i], column), positions[i], analytical, numerical);
      }
    }
  }
}

}  // namespace wick::autograd
