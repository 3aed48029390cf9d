#include "wick/optim/group.h"

#include "wick/tensor/check.h"
#include "wick/tensor/creation.h"
#include "wick/tensor/element_types.h"
#include "wick/tensor/impl.h"
#include "wick/tensor/layout.h"
#include "wick/tensor/modes.h"
#include "wick/tensor/rounded_copy.h"

namespace wick::optim::detail {

FusedGroup::FusedGroup(const Method& method, const std::vector<Tensor>& params,
                       const Hyperparameters& settings, double lr_scale)
    : states(params.size()),
      method_(&method),
      params_(params),
      scratch_(params.size()),
      settings_(settings),
      lr_scale_(lr_scale) {}

void FusedGroup::set_settings(const Hyperparameters& settings) {
  // The first step with momentum has buffers to make.
  if (settings_.momentum == 0 && settings.momentum != 0) note_change();
  settings_ = settings;
}

Hyperparameters FusedGroup::scaled(Hyperparameters settings) const {
  settings.lr *= lr_scale_;
  return settings;
}

void FusedGroup::prepare() {
  device_.reset();
  for (size_t i = 0; i < params_.size(); ++i) {
    if (!params_[i].grad().defined()) continue;
    if (device_ && params_[i].device() != *device_) {
      fail(method_->name, "a group has parameters on {} and on {}, but each device needs its own group",
           *device_, params_[i].device());
    }
    device_ = params_[i].device();
    prepare_param(i);
  }
}

void FusedGroup::prepare_param(size_t index) {
  const Tensor& param = params_[index];
  const DType dtype = param.dtype();
  begin_in_place(method_->name, param);

  Scratch& scratch = scratch_[index];
  if (is_dense(param)) {
    scratch.param = {};
  } else if (!scratch.param.defined() || scratch.param.shape() != param.shape() ||
             scratch.param.dtype() != dtype || scratch.param.device() != param.device()) {
    scratch.param = allocate_like(param, dtype);
  }
  const Tensor& dense = scratch.param.defined() ? scratch.param : param;
  if (is_like(param.grad(), dense, dtype)) {
    scratch.grad = {};
  } else if (!is_like(scratch.grad, dense, dtype)) {
    scratch.grad = allocate_like(dense, dtype);
  }

  ParamState& state = states[index];
  const auto fit = [&](Tensor& kept) {
    if (!kept.defined() || is_like(kept, dense, compute_dtype(dtype))) return;
    if (kept.shape() != param.shape()) {
      fail(method_->name, "a parameter is now {}, but its state is {}", param.shape(), kept.shape());
    }
    kept = allocate_like(dense, compute_dtype(dtype)).copy_(kept);
  };
  if (dtype != DType::bfloat16) {
    state.remainder = {};
  } else if (!state.remainder.defined()) {
    state.remainder = allocate_like(dense, DType::float32).zero_();
  }
  fit(state.remainder);
  if (!state.step.defined() && !method_->moments.front().is_used(settings_)) return;
  for (size_t i = 0; i < method_->moments.size(); ++i) {
    if (!state.moments.at(i).defined() && method_->moments[i].is_used(settings_))
      state.moments.at(i) = allocate_like(dense, compute_dtype(dtype)).zero_();
  }
  if (!state.step.defined()) state.step = zeros({}, {.dtype = DType::int64, .device = param.device()});
  if (state.step.device() != param.device()) state.step = copy_as(state.step, DType::int64, param.device());
  for (Tensor& moment : state.moments) fit(moment);
}

void FusedGroup::add_slots(int64_t number, std::vector<Slot>& slots) const {
  const auto staged = [](const Tensor& tensor, const Tensor& scratch) {
    return scratch.defined() ? scratch.copy_(tensor) : tensor;
  };
  for (size_t i = 0; i < params_.size(); ++i) {
    const Tensor grad = params_[i].grad();
    if (!grad.defined()) continue;
    const Tensor param = staged(params_[i], scratch_[i].param);
    slots.push_back({param, staged(grad, scratch_[i].grad), states[i], begin_rounded_copy(param), number});
    if (method_->precondition != nullptr) method_->precondition(slots.back(), settings_);
  }
}

void FusedGroup::unstage() const {
  for (size_t i = 0; i < params_.size(); ++i) {
    if (scratch_[i].param.defined() && params_[i].grad().defined()) params_[i].copy_(scratch_[i].param);
  }
}

}  // namespace wick::optim::detail
