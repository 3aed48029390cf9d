#include "wick/ops/unary.h"

#include "wick/autograd/function.h"
#include "wick/graph/call.h"
#include "wick/ops/binary.h"
#include "wick/ops/broadcast.h"
#include "wick/ops/epilogue.h"
#include "wick/ops/kernels/elementwise.h"
#include "wick/tensor/check.h"
#include "wick/tensor/creation.h"
#include "wick/tensor/layout.h"

namespace wick {
namespace {

Tensor map(std::string_view name, Unary function, const Tensor& x) {
  check_defined(name, {"input", x});
  const Tensor y = allocate_like(x, is_floating(x.dtype()) ? x.dtype() : DType::float32);
  kernels<ElementwiseKernels>(x.device()).unary(function, x, y);
  return autograd::record(
      name, y, {x}, {gradient_uses_result(function.op) ? y : x}, [function](autograd::Backward& b) {
        const Tensor out = empty_like(b.saved(0));
        kernels<ElementwiseKernels>(out.device()).unary_gradient(function, b.grad(), b.saved(0), out);
        b.set(0, out);
      });
}

/// For an op that is one kernel, and has no options.
Tensor apply(std::string_view name, Unary function, const Tensor& x) {
  if (graph::is_watched()) return graph::call(name, {x}, {}, [&] { return apply(name, function, x); });
  return map(name, function, x);
}

Tensor as_real(std::string_view name, const Tensor& x) {
  check_defined(name, {"input", x});
  return is_floating(x.dtype()) ? x : x.to(DType::float32);
}

Tensor to_whole(std::string_view name, UnaryOp op, const Tensor& x) {
  check_defined(name, {"input", x});
  return is_floating(x.dtype()) ? apply(name, {op}, x) : x.clone();
}

graph::Input bound(const std::optional<Scalar>& value) {
  return value ? graph::Input(Operand(*value)) : Tensor();
}

}  // namespace

Tensor operator-(const Tensor& x) {
  if (graph::is_watched()) return graph::call("neg", {x}, {}, [&] { return -x; });
  check_defined("neg", {"input", x});
  if (x.dtype() == DType::boolean)
    fail("neg", "input {} is bool, but a number type is expected: use ~", x.shape());
  return x * -1;
}

Tensor abs(const Tensor& x) {
  if (graph::is_watched()) return graph::call("abs", {x}, {}, [&] { return abs(x); });
  check_defined("abs", {"input", x});
  return is_floating(x.dtype()) ? map("abs", {UnaryOp::abs}, x) : x * sign(x);
}

Tensor sign(const Tensor& x) { return apply("sign", {UnaryOp::sign}, x).to(x.dtype()); }
Tensor floor(const Tensor& x) { return to_whole("floor", UnaryOp::floor, x); }
Tensor ceil(const Tensor& x) { return to_whole("ceil", UnaryOp::ceil, x); }
Tensor round(const Tensor& x) { return to_whole("round", UnaryOp::round, x); }

Tensor exp(const Tensor& x) { return apply("exp", {UnaryOp::exp}, x); }
Tensor log(const Tensor& x) { return apply("log", {UnaryOp::log}, x); }
Tensor log1p(const Tensor& x) { return apply("log1p", {UnaryOp::log1p}, x); }
Tensor sqrt(const Tensor& x) { return apply("sqrt", {UnaryOp::sqrt}, x); }
Tensor rsqrt(const Tensor& x) { return apply("rsqrt", {UnaryOp::rsqrt}, x); }
Tensor sin(const Tensor& x) { return apply("sin", {UnaryOp::sin}, x); }
Tensor cos(const Tensor& x) { return apply("cos", {UnaryOp::cos}, x); }
Tensor erf(const Tensor& x) { return apply("erf", {UnaryOp::erf}, x); }

Tensor log_sigmoid(const Tensor& x) {
  check_floating("log_sigmoid", {"input", x});
  return apply("log_sigmoid", {UnaryOp::log_sigmoid}, x);
}

Tensor leaky_relu(const Tensor& x, double negative_slope) {
  if (graph::is_watched())
    return graph::call("leaky_relu", {x}, {{"negative_slope", negative_slope}},
                       [&] { return leaky_relu(x, negative_slope); });
  check_floating("leaky_relu", {"input", x});
  return map("leaky_relu", {UnaryOp::leaky_relu, negative_slope}, x);
}

Tensor tanh(const Tensor& x) { return activate(Activation::tanh, as_real("tanh", x)); }
Tensor sigmoid(const Tensor& x) { return activate(Activation::sigmoid, as_real("sigmoid", x)); }
Tensor silu(const Tensor& x) { return activate(Activation::silu, x); }
Tensor hardsigmoid(const Tensor& x) { return activate(Activation::hardsigmoid, x); }
Tensor hardswish(const Tensor& x) { return activate(Activation::hardswish, x); }

Tensor gelu(const Tensor& x, GeluOptions options) {
  return activate(options.approximate == GeluApproximation::tanh ? Activation::gelu_tanh : Activation::gelu,
                  x);
}

Tensor clamp(const Tensor& x, std::optional<Scalar> min, std::optional<Scalar> max) {
  if (graph::is_watched())
    return graph::call("clamp", {x, bound(min), bound(max)}, {}, [&] { return clamp(x, min, max); });
  check_defined("clamp", {"input", x});
  if (!min && !max) fail("clamp", "got no bounds, but expects at least one");
  const double low = min ? min->to<double>() : -HUGE_VAL;
  const double high = max ? max->to<double>() : HUGE_VAL;
  if (std::isnan(low) || std::isnan(high))
    fail("clamp", "got the bounds {} and {}, but neither may be NaN", low, high);
  if (x.dtype() == DType::bfloat16) {
    // An element that equals the rounded bound, as a clamped one does, is inside it and gets its gradient.
    return map("clamp", {UnaryOp::clamp, convert<BFloat16>(low), convert<BFloat16>(high)}, x);
  }
  if (is_floating(x.dtype())) return map("clamp", {UnaryOp::clamp, low, high}, x);
  check_selectable("clamp", x, min.value_or(0));
  check_selectable("clamp", x, max.value_or(0));
  const Tensor raised = min ? maximum(x, *min) : x;
  return max ? minimum(raised, *max) : raised;
}

}  // namespace wick
