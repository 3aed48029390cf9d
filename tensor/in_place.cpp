// Changing a tensor in place, and the rules for when that is allowed.
#include "wick/tensor/check.h"
#include "wick/tensor/deferred.h"
#include "wick/tensor/element_types.h"
#include "wick/tensor/grad_mode.h"
#include "wick/tensor/impl.h"
#include "wick/tensor/kernels.h"
#include "wick/tensor/layout.h"
#include "wick/tensor/view.h"
#include "wick/tensor/watcher.h"

namespace wick {
namespace {

/// The addresses from a tensor's first element to just past its last.
std::pair<uintptr_t, uintptr_t> extent(const Tensor& tensor) {
  int64_t last = 0;
  for (int64_t d = 0; d < tensor.dim(); ++d) last += (tensor.shape()[d] - 1) * tensor.strides()[d];
  const auto first = reinterpret_cast<uintptr_t>(borrow_address(tensor));
  return {first, first + (last + 1) * element_size(tensor.dtype())};
}

/// Whether writing `target` may change `source` before it is read. Identical views are safe.
bool may_clobber(const Tensor& target, const Tensor& source) {
  if (target.numel() == 0 || target.device() != source.device()) return false;
  if (borrow_address(target) == borrow_address(source) && target.dtype() == source.dtype() &&
      has_strides(target, source.strides())) {
    return false;
  }
  const auto [target_begin, target_end] = extent(target);
  const auto [source_begin, source_end] = extent(source);
  return target_begin < source_end && source_begin < target_end;
}

}  // namespace

void begin_in_place(std::string_view op, const Tensor& target) {
  if (is_grad_enabled() && impl(target).requires_grad) {
    fail(op, "the tensor {} needs a gradient, but such a tensor may only be changed in place under NoGrad",
         target.shape());
  }
  for (int64_t d = 0; d < target.dim() && target.numel() > 0; ++d) {
    if (target.shape()[d] > 1 && target.strides()[d] == 0) {
      fail(op,
           "the tensor {} is expanded along dimension {}, but each element needs memory of its own: clone() "
           "it",
           target.shape(), d);
    }
  }
  TensorWatcher::note(TensorWatcher::Access::write_in_place, op, target);
  finish_readers_of(target);
  mark_changed(target);
}

Operand in_place_source(std::string_view op, const Tensor& target, const Operand& source) {
  if (!source.is_tensor()) return source;
  const Tensor& other = source.tensor();
  TensorWatcher::note(TensorWatcher::Access::read_in_place, op, other);
  if (is_grad_enabled() && impl(other).requires_grad) {
    fail(op, "the source {} needs a gradient, but a change in place would lose it: detach() it or use NoGrad",
         other.shape());
  }
  if (!broadcasts_to(other.shape(), target.shape())) {
    fail(op, "the source {} does not broadcast to the tensor {}", other.shape(), target.shape());
  }
  const Tensor expanded = view::expand(other, target.shape());
  return may_clobber(target, expanded) ? view::expand(copy_of(other), target.shape()) : expanded;
}

Operand in_place_operand(std::string_view op, const Tensor& target, const Operand& operand) {
  check_same_device(op, {{"the tensor", target}, {"the operand", operand.tensor()}});
  const DType dtype = operand.is_tensor() ? operand.tensor().dtype() : operand.number().dtype();
  if (category(dtype) > category(target.dtype())) {
    fail(op, "the operand is {}, but the result must fit the {} tensor {}", dtype, target.dtype(),
         target.shape());
  }
  return in_place_source(op, target, operand);
}

Tensor Tensor::copy_(const Tensor& other) const {
  check_defined("copy_", {"the source", other});
  const Operand source = in_place_source("copy_", *this, other);
  begin_in_place("copy_", *this);
  copy_into(*this, source.tensor());
  return *this;
}

Tensor Tensor::fill_(Scalar value) const {
  check_fits("fill_", value, dtype());
  begin_in_place("fill_", *this);
  kernels<CopyKernels>(device()).fill(*this, value);
  return *this;
}

Tensor Tensor::add_(const Operand& other, Scalar alpha) const {
  const Operand source = in_place_operand("add_", *this, other);
  if (is_floating(alpha.dtype()) && !is_floating(dtype())) {
    fail("add_", "alpha is the real {}, but the {} tensor {} expects an integer", alpha.to<double>(), dtype(),
         shape());
  }
  begin_in_place("add_", *this);
  kernels<CopyKernels>(device()).add(*this, source, alpha);
  return *this;
}

}  // namespace wick
