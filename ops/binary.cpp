#include "wick/ops/binary.h"

#include "wick/autograd/engine.h"
#include "wick/graph/call.h"
#include "wick/ops/broadcast.h"
#include "wick/ops/compare.h"
#include "wick/ops/inference.h"
#include "wick/ops/kernels/elementwise.h"
#include "wick/ops/scale.h"
#include "wick/ops/unary.h"
#include "wick/tensor/check.h"
#include "wick/tensor/creation.h"

namespace wick {
namespace {

using autograd::Backward;

Tensor compute(std::string_view name, BinaryOp op, const Operand& a, const Operand& b) {
  DType dtype = result_type(a, b);
  if (op == BinaryOp::div && !is_floating(dtype)) dtype = DType::float32;
  Tensor out = broadcast_result(name, {a, b}, dtype);
  kernels<ElementwiseKernels>(out.device()).binary(op, expanded(a, out), expanded(b, out), out);
  return out;
}

Shape shape_of(const Operand& operand) { return operand.is_tensor() ? operand.tensor().shape() : Shape(); }

/// A gradient at the result's shape, from the result's gradient and the operands.
using Derivative = Tensor (*)(const Tensor& grad, const Operand& a, const Operand& b);

/// Which operands a derivative reads. The others are not saved, so their memory can go.
struct Reads {
  bool a = false;
  bool b = false;
};

struct Partial {
  Derivative derivative;
  Reads reads{};
};

Tensor record(std::string_view name, const Tensor& out, const Operand& a, const Operand& b, Partial by_a,
              Partial by_b) {
  const Reads for_a = autograd::is_tracked(a.tensor()) ? by_a.reads : Reads();
  const Reads for_b = autograd::is_tracked(b.tensor()) ? by_b.reads : Reads();
  const Reads reads{for_a.a || for_b.a, for_a.b || for_b.b};
  std::vector<Tensor> saved;
  if (reads.a || reads.b) saved = {reads.a ? a.tensor() : Tensor(), reads.b ? b.tensor() : Tensor()};

  const auto backward = [=, numbers = std::array{a.number(), b.number()},
                         shapes = std::array{shape_of(a), shape_of(b)}](Backward& call) {
    const auto operand = [&](int i, bool is_read) {
      return is_read && call.saved(i).defined() ? Operand(call.saved(i)) : Operand(numbers[i]);
    };
    const Operand left = operand(0, reads.a);
    const Operand right = operand(1, reads.b);
    if (call.needs(0)) call.set(0, sum_to(by_a.derivative(call.grad(), left, right), shapes[0]));
    if (call.needs(1)) call.set(1, sum_to(by_b.derivative(call.grad(), left, right), shapes[1]));
  };
  return autograd::record(name, out, {a.tensor(), b.tensor()}, saved, backward);
}

Tensor apply(std::string_view name, BinaryOp op, const Operand& a, const Operand& b, Partial by_a,
             Partial by_b) {
  if (graph::is_watched())
    return graph::call(name, {a, b}, {}, [&] { return apply(name, op, a, b, by_a, by_b); });
  if (op == BinaryOp::add || op == BinaryOp::mul) {
    const auto fuse = op == BinaryOp::add ? inference::add : inference::multiply;
    if (Tensor y = fuse(a.tensor(), b.tensor()); y.defined()) return y;
  }
  if (op == BinaryOp::mul) {
    if (Tensor y = try_scale(a.tensor(), b.tensor()); y.defined()) return y;
    if (Tensor y = try_scale(b.tensor(), a.tensor()); y.defined()) return y;
  }
  return record(name, compute(name, op, a, b), a, b, by_a, by_b);
}

constexpr Reads both{true, true};
constexpr Partial unchanged{[](const Tensor& grad, const Operand&, const Operand&) { return grad; }};

Tensor as_tensor(const Operand& operand, const Tensor& like) {
  return operand.is_tensor() ? operand.tensor().to(like.dtype())
                             : full({}, operand.number(), {like.dtype(), like.device()});
}

Tensor pow_by_base(const Tensor& grad, const Operand& base, const Operand& exponent) {
  if (exponent.is_tensor()) {
    const Tensor power = as_tensor(exponent, grad);
    return where(power == 0, 0, grad * (power * pow(base, power - 1)));
  }
  const auto power = exponent.number().to<double>();
  if (power == 0) return zeros_like(grad);
  return grad * (power * (power == 2 ? base : Operand(pow(base, power - 1))));
}

Tensor pow_by_exponent(const Tensor& grad, const Operand& base, const Operand& exponent) {
  const Tensor real_base = as_tensor(base, grad);
  return grad * where((real_base == 0) & (exponent >= 0), 0, pow(real_base, exponent) * log(real_base));
}

/// All of the gradient, half of it at a tie, or none.
Tensor share_if_first_is_larger(const Tensor& grad, const Operand& a, const Operand& b) {
  return where(a < b, 0, where(a == b, grad / 2, grad));
}

Tensor share_if_second_is_larger(const Tensor& grad, const Operand& a, const Operand& b) {
  return share_if_first_is_larger(grad, b, a);
}

}  // namespace

Tensor operator+(const Operand& a, const Operand& b) {
  return apply("add", BinaryOp::add, a, b, unchanged, unchanged);
}

Tensor operator-(const Operand& a, const Operand& b) {
  check_subtractable("sub", a, b);
  return apply("sub", BinaryOp::sub, a, b, unchanged,
               {[](const Tensor& grad, const Operand&, const Operand&) { return -grad; }});
}

Tensor operator*(const Operand& a, const Operand& b) {
  return apply(
      "mul", BinaryOp::mul, a, b,
      {[](const Tensor& grad, const Operand&, const Operand& right) { return grad * right; }, {.b = true}},
      {[](const Tensor& grad, const Operand& left, const Operand&) { return grad * left; }, {.a = true}});
}

Tensor operator/(const Operand& a, const Operand& b) {
  return apply(
      "div", BinaryOp::div, a, b,
      {[](const Tensor& grad, const Operand&, const Operand& right) { return grad / right; }, {.b = true}},
      {[](const Tensor& grad, const Operand& left, const Operand& right) {
         return -grad * (left / right / right);
       },
       both});
}

Tensor pow(const Operand& base, const Operand& exponent) {
  if (graph::is_watched())
    return graph::call("pow", {base, exponent}, {}, [&] { return pow(base, exponent); });
  const auto power = exponent.number().to<double>();
  const DType dtype = result_type(base, exponent);
  if (power < 0 && !is_floating(dtype)) {
    fail("pow", "the exponent is {}, but the {} base {} expects 0 or more", power, dtype, shape_of(base));
  }
  const bool is_square = power == 2 && base.is_tensor() && base.tensor().dtype() == dtype;
  const Tensor out =
      is_square ? compute("pow", BinaryOp::mul, base, base) : compute("pow", BinaryOp::pow, base, exponent);
  return record("pow", out, base, exponent, {pow_by_base, both}, {pow_by_exponent, both});
}

Tensor maximum(const Operand& a, const Operand& b) {
  check_selectable("maximum", a, b);
  return apply("maximum", BinaryOp::maximum, a, b, {share_if_first_is_larger, both},
               {share_if_second_is_larger, both});
}

Tensor minimum(const Operand& a, const Operand& b) {
  check_selectable("minimum", a, b);
  return apply("minimum", BinaryOp::minimum, a, b, {share_if_second_is_larger, both},
               {share_if_first_is_larger, both});
}

Tensor where(const Tensor& condition, const Operand& a, const Operand& b) {
  if (graph::is_watched())
    return graph::call("where", {condition, a, b}, {}, [&] { return where(condition, a, b); });
  check_defined("where", {"condition", condition});
  if (condition.dtype() != DType::boolean) {
    fail("where", "condition {} is {}, but bool is expected", condition.shape(), condition.dtype());
  }
  check_selectable("where", a, b);
  const Tensor out = broadcast_result("where", {condition, a, b}, result_type(a, b));
  kernels<ElementwiseKernels>(out.device())
      .where(expanded(condition, out).tensor(), expanded(a, out), expanded(b, out), out);
  return autograd::record("where", out, {a.tensor(), b.tensor()}, {condition},
                          [shape_a = shape_of(a), shape_b = shape_of(b)](Backward& call) {
                            if (call.needs(0))
                              call.set(0, sum_to(where(call.saved(0), call.grad(), 0), shape_a));
                            if (call.needs(1))
                              call.set(1, sum_to(where(call.saved(0), 0, call.grad()), shape_b));
                          });
}

}  // namespace wick
