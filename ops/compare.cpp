#include "wick/ops/compare.h"

#include "wick/graph/call.h"
#include "wick/ops/binary.h"
#include "wick/ops/broadcast.h"
#include "wick/ops/kernels/elementwise.h"
#include "wick/ops/unary.h"
#include "wick/tensor/check.h"
#include "wick/tensor/grad_mode.h"
#include "wick/tensor/layout.h"

namespace wick {
namespace {

/// bfloat16 is compared as float32, so the other operand must first lose the digits that it cannot have.
Operand rounded(const Operand& operand, DType common) {
  if (common != DType::bfloat16) return operand;
  if (operand.is_tensor()) return in_dtype(operand.tensor(), common);
  return static_cast<float>(convert<BFloat16>(operand.number()));
}

/// `swapped` makes "greater" out of "less".
Tensor compare(std::string_view name, CompareOp op, const Operand& a, const Operand& b,
               bool swapped = false) {
  if (graph::is_watched())
    return graph::call(name, {a, b}, {}, [&] { return compare(name, op, a, b, swapped); });
  const DType common = result_type(a, b);
  Tensor out = broadcast_result(name, {a, b}, DType::boolean);
  const Operand left = expanded(rounded(swapped ? b : a, common), out);
  const Operand right = expanded(rounded(swapped ? a : b, common), out);
  kernels<ElementwiseKernels>(out.device()).compare(op, common, left, right, out);
  return out;
}

void check_bool(std::string_view op, const Tensor& x) {
  check_defined(op, {"operand", x});
  if (x.dtype() != DType::boolean) fail(op, "operand {} is {}, but bool is expected", x.shape(), x.dtype());
}

Tensor logic(std::string_view name, BinaryOp op, const Tensor& a, const Tensor& b) {
  if (graph::is_watched()) return graph::call(name, {a, b}, {}, [&] { return logic(name, op, a, b); });
  check_bool(name, a);
  check_bool(name, b);
  Tensor out = broadcast_result(name, {a, b}, DType::boolean);
  kernels<ElementwiseKernels>(out.device()).binary(op, expanded(a, out), expanded(b, out), out);
  return out;
}

bool all(const Tensor& x) { return x.sum().item<int64_t>() == x.numel(); }

}  // namespace

Tensor operator==(const Operand& a, const Operand& b) { return compare("eq", CompareOp::equal, a, b); }
Tensor operator!=(const Operand& a, const Operand& b) { return compare("ne", CompareOp::not_equal, a, b); }
Tensor operator<(const Operand& a, const Operand& b) { return compare("lt", CompareOp::less, a, b); }
Tensor operator<=(const Operand& a, const Operand& b) { return compare("le", CompareOp::less_equal, a, b); }
Tensor operator>(const Operand& a, const Operand& b) { return compare("gt", CompareOp::less, a, b, true); }
Tensor operator>=(const Operand& a, const Operand& b) {
  return compare("ge", CompareOp::less_equal, a, b, true);
}

Tensor isnan(const Tensor& x) {
  if (graph::is_watched()) return graph::call("isnan", {x}, {}, [&] { return wick::isnan(x); });
  return compare("isnan", CompareOp::not_equal, x, x);
}

Tensor isfinite(const Tensor& x) {
  if (graph::is_watched()) return graph::call("isfinite", {x}, {}, [&] { return wick::isfinite(x); });
  return abs(x.detach()) < HUGE_VAL;
}

Tensor operator&(const Tensor& a, const Tensor& b) { return logic("logical_and", BinaryOp::minimum, a, b); }
Tensor operator|(const Tensor& a, const Tensor& b) { return logic("logical_or", BinaryOp::maximum, a, b); }

Tensor operator~(const Tensor& x) {
  if (graph::is_watched()) return graph::call("logical_not", {x}, {}, [&] { return ~x; });
  check_bool("logical_not", x);
  return x == 0;
}

bool equal(const Tensor& a, const Tensor& b) {
  check_defined("equal", {"operand", b});
  check_same_device("equal", {{"operand", a}, {"operand", b}});
  return a.shape() == b.shape() && all(a == b);
}

bool allclose(const Tensor& a, const Tensor& b, AllcloseOptions options) {
  check_defined("allclose", {"operand", b});
  check_same_dtype("allclose", {{"operand", a}, {"operand", b}});
  const NoGrad no_grad;
  const Tensor same = compare("allclose", CompareOp::equal, a, b);
  const DType real = is_floating(a.dtype()) ? compute_dtype(a.dtype()) : DType::float32;
  const Tensor distance = abs(a.to(real) - b.to(real));
  const Tensor close =
      same | (isfinite(distance) & (distance <= options.atol + options.rtol * abs(b.to(real))));
  return all(options.equal_nan ? close | (isnan(a) & isnan(b)) : close);
}

}  // namespace wick
