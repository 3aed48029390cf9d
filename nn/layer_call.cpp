#include "wick/nn/layer_call.h"

#include "wick/nn/fusing_layer.h"
#include "wick/nn/repr.h"
#include "wick/nn/unregistered.h"

namespace wick::nn {
namespace {

thread_local const LayerCall* running = nullptr;

std::string joined(const std::string& outer, const std::string& inner) {
  return outer.empty() || inner.empty() ? outer + inner : outer + "." + inner;
}

}  // namespace

LayerCall::LayerCall(const Layer& layer)
    : layer_(layer), root_(layer.tree_root()), caller_(running), follows_eval_mode_(follows_eval_mode()) {
  if (caller_ == nullptr) {
    Unregistered::on_outermost_call(layer);
  } else if (&caller_->root_ != &root_) {
    follows_eval_mode_ = Unregistered::takes_callers_mode(root_) && !caller_->layer_.is_training();
    Unregistered::on_foreign_call(caller_->layer_, layer);
  }
  running = this;
}

LayerCall::~LayerCall() { running = caller_; }

bool LayerCall::follows_eval_mode() { return running != nullptr && running->follows_eval_mode_; }

std::string LayerCall::path() const {
  const LayerCall* outer = caller_;
  while (outer != nullptr && &outer->root_ == &root_) outer = outer->caller_;
  if (outer == nullptr) return layer_.path();
  // A tree that its caller has not registered has no name but its type.
  return joined(joined(outer->path(), repr::type_name(root_)), layer_.path());
}

Tensor Layer::operator()(const Tensor& x) {
  const UnregisteredTensors tensors(*this, x);
  const LayerCall call(*this);
  Tensor y = forward(x);
  tensors.guard_those_used();
  return y;
}

Tensor FusingLayer::operator()(const Tensor& x, const Tensor& residual, Activation activation) {
  const LayerCall call(*this);
  return forward_fused(x, residual, activation);
}

}  // namespace wick::nn
