#include "wick/optim/group.h"

#include "wick/tensor/check.h"
#include "wick/tensor/creation.h"
#include "wick/tensor/element_types.h"
#include "wick/tensor/impl.h"
#include "wick/tensor/layout.h"
#include "wick/tensor/modes.h"
#include "wick/tensor/rounded_copy.h"

namespace wick::optim::detail {
namespace {

constexpr int64_t settings_words = sizeof(Hyperparameters) / sizeof(int64_t);

/// Whether `tensor` is of this type, and otherwise like the dense `model`.
bool is_like(const Tensor& tensor, const Tensor& model, DType dtype) {
  return tensor.defined() && tensor.dtype() == dtype && tensor.device() == model.device() &&
         tensor.shape() == model.shape() && has_strides(tensor, model.strides());
}

Tensor upload(const Hyperparameters& settings, const Tensor& target) {
  const Tensor host = empty({settings_words}, {.dtype = DType::int64});
  std::memcpy(host.data_ptr(), &settings, sizeof settings);
  return target.copy_(host);
}

}  // namespace

FusedGroup::FusedGroup(const Method& method, const std::vector<Tensor>& params,
                       const Hyperparameters& settings)
    : states(params.size()), method_(&method), params_(params), scratch_(params.size()) {
  set_settings(settings);
}

void FusedGroup::set_settings(const Hyperparameters& settings) {
  method_->check(method_->name, settings);
  if (device_settings_.defined()) upload(settings, device_settings_);
  // SGD's first step with momentum has buffers to make.
  if (settings_.momentum == 0 && settings.momentum != 0) note_change();
  settings_ = settings;
}

void FusedGroup::prepare() {
  std::optional<Device> device;
  for (size_t i = 0; i < params_.size(); ++i) {
    if (!params_[i].grad().defined()) continue;
    if (device && params_[i].device() != *device) {
      fail(method_->name, "a group has parameters on {} and on {}, but each device needs its own group",
           *device, params_[i].device());
    }
    device = params_[i].device();
    prepare_param(i);
  }
  if (device && (!device_settings_.defined() || device_settings_.device() != *device)) {
    device_settings_ = upload(settings_, allocate({settings_words}, DType::int64, *device));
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
  if (!state.step.defined()) {
    if (!method_->always_has_state && settings_.momentum == 0) return;
    ParamState fresh{.step = zeros({}, {.dtype = DType::int64, .device = param.device()}),
                     .remainder = state.remainder};
    for (size_t i = 0; i < method_->moments.size(); ++i) {
      fresh.moments.at(i) = allocate_like(dense, compute_dtype(dtype)).zero_();
    }
    state = fresh;
  }
  if (state.step.device() != param.device()) state.step = copy_as(state.step, DType::int64, param.device());
  for (Tensor& moment : state.moments) fit(moment);
}

void FusedGroup::update() {
  const auto staged = [](const Tensor& tensor, const Tensor& scratch) {
    return scratch.defined() ? scratch.copy_(tensor) : tensor;
  };
  std::vector<Slot> slots;
  slots.reserve(params_.size());
  for (size_t i = 0; i < params_.size(); ++i) {
    const Tensor grad = params_[i].grad();
    if (!grad.defined()) continue;
    const Tensor param = staged(params_[i], scratch_[i].param);
    slots.push_back({param, staged(grad, scratch_[i].grad), states[i], begin_rounded_copy(param)});
  }
  if (slots.empty()) return;

  (kernels<OptimKernels>(device_settings_.device()).*method_->kernel)(slots, device_settings_);
  for (const Slot& slot : slots) {
    if (slot.rounded.defined()) finish_rounded_copy(slot.param);
  }

  for (size_t i = 0; i < params_.size(); ++i) {
    if (scratch_[i].param.defined() && params_[i].grad().defined()) params_[i].copy_(scratch_[i].param);
  }
}

}  // namespace wick::optim::detail
