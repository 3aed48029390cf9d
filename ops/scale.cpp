#include "wick/ops/scale.h"

#include <optional>

#include "wick/autograd/engine.h"
#include "wick/base/trace.h"
#include "wick/ops/binary.h"
#include "wick/ops/broadcast.h"
#include "wick/ops/kernels/scale.h"
#include "wick/tensor/layout.h"
#include "wick/tensor/view.h"

namespace wick {
namespace {

/// Both must be dense in the order of `x`, in which the dimensions that are broadcast must be neighbours.
std::optional<Folded> fold_product(const Tensor& x, const Tensor& factors) {
  if (factors.numel() >= x.numel() || !broadcasts_to(factors.shape(), x.shape()) || !is_dense(x))
    return std::nullopt;
  const Walk walk = collapse(view::expand(factors, x.shape()), dim_order(x));
  Folded folded(1, 1, 1);
  int64_t d = walk.shape.size() - 1;
  if (walk.strides[d] == 1) folded.inner = walk.shape[d--];
  if (d >= 0 && walk.strides[d] == 0) folded.n = walk.shape[d--];
  if (d >= 0 && walk.strides[d] == folded.inner) folded.outer = walk.shape[d--];
  return d < 0 && folded.outer * folded.inner == factors.numel() ? std::optional(folded) : std::nullopt;
}

/// The shape for the kernels, if they take x * factors.
std::optional<Folded> scalable(const Tensor& x, const Tensor& factors) {
  if (!x.defined() || !factors.defined() || x.device() != factors.device() || !is_floating(x.dtype()))
    return std::nullopt;
  const bool widens = x.dtype() == DType::bfloat16 && result_type(x, factors) == DType::float32;
  if (x.dtype() != factors.dtype() && !widens) return std::nullopt;
  const std::optional<Folded> shape = fold_product(x, factors);
  return shape && kernels<ScaleKernels>(x.device()).takes(*shape) ? shape : std::nullopt;
}

Tensor scale(std::string_view name, const Folded& shape, const Tensor& x, const Tensor& factors,
             const Tensor& addend) {
  const Tensor y = allocate_like(x, factors.dtype());
  kernels<ScaleKernels>(x.device()).forward(shape, x, factors, addend, y);
  const auto backward = [shape, order = dim_order(x), of_x = x.dtype(), sizes = factors.shape(),
                         strides = factors.strides()](autograd::Backward& b) {
    const Tensor grad = autograd::take_gradient(b, order);
    // The addend's handle keeps the gradient from being overwritten.
    b.set(2, grad);
    if (!b.needs(0) && !b.needs(1)) return;
    Tensor x_grad;
    if (b.needs(0))
      x_grad = of_x == grad.dtype() ? autograd::reuse_or_allocate(grad) : allocate_like(grad, of_x);
    Tensor factors_grad;
    if (b.needs(1)) factors_grad = allocate(sizes, dim_order(sizes, strides), grad.dtype(), grad.device());
    kernels<ScaleKernels>(grad.device()).backward(shape, grad, b.saved(0), b.saved(1), x_grad, factors_grad);
    b.set(0, x_grad);
    b.set(1, factors_grad);
  };
  return autograd::record(name, y, {x, factors, addend},
                          {autograd::saved_for(factors, x), autograd::saved_for(x, factors)}, backward);
}

}  // namespace

Tensor try_scale(const Tensor& x, const Tensor& factors) {
  const std::optional<Folded> shape = scalable(x, factors);
  return shape ? scale("mul", *shape, x, factors, {}) : Tensor();
}

Tensor add_scaled(const Tensor& addend, const Tensor& x, const Tensor& factors) {
  const bool fits = autograd::is_tracked(x) && addend.shape() == x.shape() &&
                    has_strides(addend, x.strides()) && addend.device() == x.device() &&
                    addend.dtype() == factors.dtype();
  const std::optional<Folded> shape = fits ? scalable(x, factors) : std::nullopt;
  if (!shape) return addend + x * factors;
  const trace::Span span("add_scaled");
  return scale("add_scaled", *shape, x, factors, addend);
}

}  // namespace wick
