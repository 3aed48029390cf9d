#include "wick/ops/matmul.h"

#include "wick/autograd/engine.h"
#include "wick/autograd/remake.h"
#include "wick/graph/call.h"
#include "wick/ops/bias.h"
#include "wick/ops/binary.h"
#include "wick/ops/epilogue.h"
#include "wick/ops/inference.h"
#include "wick/ops/kernels/matmul.h"
#include "wick/ops/precision.h"
#include "wick/tensor/check.h"
#include "wick/tensor/layout.h"
#include "wick/tensor/view.h"

namespace wick {
namespace {

using autograd::Backward;
using autograd::saved_for;

/// The leading dimension of `x` if it can be seen as transposed, or as not; otherwise 0.
int64_t leading_if(const Tensor& x, bool is_transposed) {
  const int64_t along = x.dim() - (is_transposed ? 2 : 1);
  const int64_t across = x.dim() - (is_transposed ? 1 : 2);
  const int64_t length = x.shape()[along];
  const int64_t leading = x.shape()[across] > 1 ? x.strides()[across] : length;
  return (length == 1 || x.strides()[along] == 1) && leading >= length ? leading : 0;
}

Tensor as_batch(const Tensor& x) { return x.dim() == 2 ? view::unsqueeze(x, 0) : x; }

Tensor transposed(const Tensor& x) { return view::transpose(x, -1, -2); }

Tensor with_matrix_layout(const Tensor& x) {
  return has_matrix_layout(x) ? x : in_format(x, MemoryFormat::contiguous);
}

/// For matrices, or batches of them.
void multiply(const Tensor& a, const Tensor& b, const GradOut& out, Epilogue epilogue = {}) {
  if (epilogue.keeps_input()) epilogue.saved = as_batch(epilogue.saved);
  kernels<MatmulKernels>(a.device())
      .multiply(as_batch(with_matrix_layout(a)), as_batch(with_matrix_layout(b)), epilogue,
                {as_batch(out.tensor), out.accumulate});
}

Tensor product(const Tensor& a, const Tensor& b) {
  Shape shape = a.shape();
  shape[a.dim() - 1] = b.size(-1);
  const Tensor y = allocate(shape, a.dtype(), a.device());
  multiply(a, b, {y});
  return autograd::record("matmul", y, {a, b}, {saved_for(b, a), saved_for(a, b)}, [](Backward& call) {
    const Tensor grad = with_matrix_layout(call.grad());
    if (call.needs(0)) multiply(grad, transposed(call.saved(1)), autograd::gradient_out(call, 0));
    if (call.needs(1)) multiply(transposed(call.saved(0)), grad, autograd::gradient_out(call, 1));
  });
}

Shape without_last(Shape shape, int count) {
  for (int i = 0; i < count; ++i) shape.erase(shape.size() - 1);
  return shape;
}

Shape extended(Shape shape, std::initializer_list<int64_t> sizes) {
  for (const int64_t size : sizes) shape.push_back(size);
  return shape;
}

Tensor as_rows(const Tensor& x) {
  return x.dim() == 2 ? x : x.reshape({without_last(x.shape(), 1).numel(), x.size(-1)});
}

/// Gives rows of results the leading dimensions of `x` again.
Tensor like_rows_of(const Tensor& y, const Tensor& x) {
  return x.dim() == 2 ? y : y.reshape(extended(without_last(x.shape(), 1), {y.size(1)}));
}

Tensor broadcast_product(const Tensor& a, const Tensor& b) {
  const Shape batch = broadcast_shapes("matmul", without_last(a.shape(), 2), without_last(b.shape(), 2));
  const auto expanded = [&](const Tensor& x) { return x.expand(extended(batch, {x.size(-2), x.size(-1)})); };
  if (kernels<MatmulKernels>(a.device()).takes_nested_batches()) return product(expanded(a), expanded(b));
  const auto stacked = [&](const Tensor& x) {
    return expanded(x).reshape({batch.numel(), x.size(-2), x.size(-1)});
  };
  return product(stacked(a), stacked(b)).reshape(extended(batch, {a.size(-2), b.size(-1)}));
}

void linear_backward(Activation activation, Backward& b) {
  const Tensor grad = gradient_before(b, activation, b.saved(2), {0, 1});
  b.set(3, grad);
  if (b.needs(0)) multiply(grad, b.saved(1), autograd::gradient_out(b, 0));
  if (b.needs(1)) multiply(transposed(grad), b.saved(0), autograd::gradient_out(b, 1));
  bias_gradient(grad, autograd::gradient_out(b, 2));
}

}  // namespace

bool has_matrix_layout(const Tensor& x) {
  return x.numel() == 0 || leading_if(x, false) > 0 || leading_if(x, true) > 0;
}

MatrixLayout matrix_layout(const Tensor& x) {
  const bool is_transposed = leading_if(x, false) == 0;
  return {is_transposed, leading_if(x, is_transposed)};
}

Tensor matmul(const Tensor& a, const Tensor& b) {
  if (graph::is_watched()) return graph::call("matmul", {a, b}, {}, [&] { return matmul(a, b); });
  check_floating("matmul", {"operand", a});
  check_floating("matmul", {"operand", b});
  check_same_device("matmul", {{"operand", a}, {"operand", b}});
  if (a.dim() == 0 || b.dim() == 0)
    fail("matmul", "got {} and {}, but expects at least 1 dimension in each", a.shape(), b.shape());
  const int64_t rows_of_b = b.size(b.dim() == 1 ? 0 : -2);
  if (a.size(-1) != rows_of_b) {
    fail("matmul", "{} has {} columns, but {} has {} rows", a.shape(), a.size(-1), b.shape(), rows_of_b);
  }
  const AutocastRounding rounded({a, b});
  const Tensor left = rounded(a);
  const Tensor right = rounded(b);
  check_same_dtype("matmul", {{"operand", left}, {"operand", right}});

  if (b.dim() == 1) return like_rows_of(product(as_rows(left), right.unsqueeze(1)), a).squeeze(-1);
  if (b.dim() == 2) return like_rows_of(product(as_rows(left), right), a);
  return a.dim() == 1 ? broadcast_product(left.unsqueeze(0), right).squeeze(-2)
                      : broadcast_product(left, right);
}

Tensor linear(const Tensor& x, const Tensor& weight, const Tensor& bias, Activation activation,
              const Tensor& residual) {
  if (graph::is_watched())
    return graph::call("linear", {x, weight, bias, residual}, with_activation(activation),
                       [&] { return linear(x, weight, bias, activation, residual); });
  check_floating("linear", {"input", x});
  check_defined("linear", {"weight", weight});
  check_same_device("linear", {{"input", x}, {"weight", weight}, {"bias", bias}});
  if (weight.dim() != 2)
    fail("linear", "weight {} has {} dimensions, but [out, in] is expected", weight.shape(), weight.dim());
  if (x.dim() == 0 || x.size(-1) != weight.size(1)) {
    fail("linear", "input {} has {} features, but weight {} expects {}", x.shape(),
         x.dim() == 0 ? 0 : x.size(-1), weight.shape(), weight.size(1));
  }
  if (bias.defined() && bias.shape() != Shape{weight.size(0)}) {
    fail("linear", "bias is {}, but weight {} expects [{}]", bias.shape(), weight.shape(), weight.size(0));
  }
  const AutocastRounding rounded({x, weight, bias});
  const Tensor input = rounded(x);
  const Tensor w = rounded(weight);
  const Tensor offset = rounded(bias);
  check_same_dtype("linear", {{"input", input}, {"weight", w}, {"bias", offset}});

  if (residual.defined() && !can_fuse(residual, extended(without_last(x.shape(), 1), {w.size(0)}), input))
    return activate(activation, linear(input, w, offset) + residual);

  const Tensor rows = as_rows(input);
  if (const Tensor y = inference::linear(rows, w, offset); y.defined())
    return inference::add_and_activate(like_rows_of(y, x), residual, activation);
  const Tensor added = residual.defined() ? as_rows(residual) : Tensor();
  const Tensor y = allocate({rows.size(0), w.size(0)}, w.dtype(), w.device());
  const Epilogue epilogue = with_saved(
      {in_format(offset, MemoryFormat::contiguous), in_format(added, MemoryFormat::contiguous), activation},
      y, {rows, w, offset, added});
  multiply(rows, transposed(w), {y}, epilogue);
  const Tensor result = autograd::record("linear", y, {rows, w, offset, added},
                                         {saved_for(w, rows), saved_for(rows, w), epilogue.saved},
                                         [activation](Backward& b) { linear_backward(activation, b); });
  autograd::accept_remake(result, 0);
  if (epilogue.keeps_input())
    autograd::offer_remake(result, {2},
                           [activation](const auto& saved) { return activate(activation, saved[0]); });
  return like_rows_of(result, x);
}

}  // namespace wick
