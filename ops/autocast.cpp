#include "wick/ops/autocast.h"

#include <algorithm>
#include <utility>

#include "wick/autograd/engine.h"
#include "wick/ops/precision.h"
#include "wick/tensor/modes.h"
#include "wick/tensor/rounded_copy.h"

namespace wick {
namespace {

bool is_of_a_forward_pass(const Tensor& x) {
  return autograd::is_tracked(x) || (x.defined() && x.dtype() == DType::bfloat16);
}

}  // namespace

bool is_autocast_enabled() { return autocast_mode() == AutocastMode::on; }

Autocast::Autocast(bool enabled)
    : outer_(std::exchange(autocast_mode(), enabled ? AutocastMode::on : AutocastMode::off)) {}

Autocast::~Autocast() { autocast_mode() = outer_; }

AutocastRounding::AutocastRounding(std::initializer_list<std::reference_wrapper<const Tensor>> operands)
    : rounds_(is_autocast_enabled() || (autocast_mode() == AutocastMode::forward_only &&
                                        std::ranges::any_of(operands, is_of_a_forward_pass))) {}

Tensor AutocastRounding::operator()(const Tensor& x) const {
  if (!rounds_ || !x.defined() || x.dtype() != DType::float32) return x;
  const Tensor copy = find_rounded_copy(x);
  if (!copy.defined()) return x.to(DType::bfloat16);
  return autograd::record("to", copy, {x}, {}, [](autograd::Backward& b) { b.set(0, b.grad()); });
}

}  // namespace wick
