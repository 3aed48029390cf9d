// An op of your own, with its gradient: the running product of a vector, as loops over the elements.
#include <wick/wick.h>

#include <iostream>

using namespace wick;

namespace {

/// y[i] = x[0] * ... * x[i]. to_vector() reads any type, strides and device.
Tensor cumprod(const Tensor& x) {
  std::vector<double> products = x.to_vector<double>();
  for (size_t i = 1; i < products.size(); ++i) products[i] *= products[i - 1];
  const Tensor y = tensor(products, {.dtype = x.dtype(), .device = x.device()}).reshape(x.shape());

  // The lists are the inputs, and the tensors to save for the backward function.
  return autograd::record("cumprod", y, {x}, {x, y}, [](autograd::Backward& b) {
    const Tensor& input = b.saved(0);
    const std::vector<double> xs = input.to_vector<double>();
    const std::vector<double> ys = b.saved(1).to_vector<double>();
    std::vector<double> grads = b.grad().to_vector<double>();
    // y[i] = y[i - 1] * x[i], so y[i] passes its gradient on to both.
    for (int64_t i = input.numel() - 1; i > 0; --i) {
      grads[i - 1] += grads[i] * xs[i];
      grads[i] *= ys[i - 1];
    }
    b.set(0, tensor(grads, {.dtype = input.dtype(), .device = input.device()}).reshape(input.shape()));
  });
}

}  // namespace

int main() {
  const Tensor x = tensor({1.0, 2.0, 3.0, 4.0}, {.requires_grad = true});
  const Tensor y = cumprod(x);
  y.sum().backward();
  std::cout << "products: " << y.detach() << "\ngradient of their sum: " << x.grad() << '\n';

  // This throws at the first entry of the Jacobian that differs from finite differences.
  const Tensor point = randn({6}, {.dtype = DType::float64, .requires_grad = true});
  autograd::gradcheck([](const std::vector<Tensor>& inputs) { return cumprod(inputs[0]); }, {point});
  std::cout << "the gradient check passed\n";
}
