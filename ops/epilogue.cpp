#include "wick/ops/epilogue.h"

#include <algorithm>

#include "wick/autograd/engine.h"
#include "wick/graph/call.h"
#include "wick/ops/binary.h"
#include "wick/ops/inference.h"
#include "wick/ops/relu.h"
#include "wick/tensor/check.h"
#include "wick/tensor/creation.h"
#include "wick/tensor/layout.h"

namespace wick {

Saves saves_of(Activation activation) {
  Saves saves = Saves::nothing;
  visit_activation(activation, [&]<class Formula>(Formula) { saves = Formula::saves; });
  return saves;
}

std::string_view name_of(Activation activation) {
  std::string_view name;
  visit_activation(activation, [&]<class Formula>(Formula) { name = Formula::name; });
  return name;
}

std::optional<Activation> activation_named(std::string_view name) {
  for (uint8_t number = 0; !name_of(Activation{number}).empty(); ++number) {
    if (name_of(Activation{number}) == name) return Activation{number};
  }
  return std::nullopt;
}

bool can_fuse(const Tensor& residual, const Shape& shape, const Tensor& like) {
  return !residual.defined() || (residual.shape() == shape && residual.dtype() == like.dtype() &&
                                 residual.device() == like.device());
}

Epilogue with_saved(Epilogue epilogue, const Tensor& y,
                    std::initializer_list<std::reference_wrapper<const Tensor>> inputs) {
  if (epilogue.activation == Activation::none || std::ranges::none_of(inputs, autograd::is_tracked))
    return epilogue;
  switch (epilogue.saves()) {
    case Saves::nothing: break;
    case Saves::mask:
      epilogue.saved =
          allocate({ceil_div(y.numel(), mask_block) * (mask_block / 8)}, DType::uint8, y.device());
      break;
    case Saves::output: epilogue.saved = y; break;
    case Saves::input: epilogue.saved = empty_like(y); break;
  }
  return epilogue;
}

Tensor gradient_before(autograd::Backward& backward, Activation activation, const Tensor& saved,
                       const Shape& order) {
  Tensor grad = autograd::take_gradient(backward, order);
  if (activation == Activation::none) return grad;
  Tensor out = autograd::reuse_or_allocate(grad);
  kernels<EpilogueKernels>(grad.device()).backward(grad, {.activation = activation, .saved = saved}, out);
  return out;
}

graph::Attributes with_activation(Activation activation, graph::Attributes attributes) {
  if (activation != Activation::none) attributes["activation"] = std::string(name_of(activation));
  return attributes;
}

Tensor activate(Activation activation, const Tensor& x) {
  if (activation == Activation::none) return x;
  const std::string_view op = name_of(activation);
  if (graph::is_watched()) return graph::call(op, {x}, {}, [&] { return activate(activation, x); });
  check_defined(op, {"input", x});
  if (Tensor y = inference::activate(activation, x); y.defined()) return y;
  const Saves saves = saves_of(activation);
  if (saves == Saves::mask && !is_floating(x.dtype())) {
    if (x.dtype() == DType::boolean) fail(op, "input {} is bool, but a number type is expected", x.shape());
    return activation == Activation::relu6 ? minimum(maximum(x, 0), 6) : maximum(x, 0);
  }
  check_floating(op, {"input", x});
  const Shape order = dim_order(x);
  const Tensor input = in_order(x, order);
  const Tensor y = empty_like(x);
  const Epilogue epilogue = saves == Saves::input ? Epilogue{.activation = activation, .saved = input}
                                                  : with_saved({.activation = activation}, y, {x});
  kernels<EpilogueKernels>(x.device()).forward(input, epilogue, y);
  return autograd::record(op, y, {x}, {epilogue.saved}, [activation, order](autograd::Backward& b) {
    b.set(0, gradient_before(b, activation, b.saved(0), order));
  });
}

Tensor relu(const Tensor& x) { return activate(Activation::relu, x); }
Tensor relu6(const Tensor& x) { return activate(Activation::relu6, x); }

}  // namespace wick
