#include "wick/nn/layer_call.h"

#include <algorithm>
#include <map>

#include "wick/autograd/recomputation.h"
#include "wick/nn/dry_run.h"
#include "wick/nn/fusing_layer.h"
#include "wick/nn/repr.h"
#include "wick/nn/unregistered.h"
#include "wick/ops/binary.h"
#include "wick/ops/epilogue.h"
#include "wick/tensor/check.h"
#include "wick/tensor/impl.h"

namespace wick::nn {

struct detail::ForwardHooks {
  using Hook = std::function<Tensor(const Tensor&, const Tensor&)>;

  /// They are keyed by when they were added, which is the order in which they run.
  std::map<uint64_t, std::shared_ptr<Hook>> by_age;
  uint64_t added = 0;
};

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
  if (autograd::is_in_checkpoint()) {
    // The second run is not inside the layers that were round the first.
    follows_eval_mode_ = autograd::as_in_first_run(follows_eval_mode_);
    if (autograd::as_in_first_run(layer.training_) != layer.training_) {
      fail("checkpoint",
           "a {} is in {} mode, but was not in the forward pass: call train() and eval() after backward()",
           repr::type_name(layer), layer.training_ ? "training" : "eval");
    }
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

bool LayerCall::fires_hooks() const {
  // A dry run's input is made up, so a hook would gather nonsense, or be spent on it. But an export needs
  // what a hook makes of the output.
  return (caller_ == nullptr || &caller_->layer_ != &layer_) && layer_.has_forward_hooks() &&
         (!is_dry_run() || is_export());
}

Tensor LayerCall::run_hooks(const Tensor& input, const Tensor& output) const {
  const Tensor changed = autograd::only_once([&] {
    const auto version = [&] { return output.defined() ? impl(output).storage->version.load() : 0; };
    const uint64_t before = version();
    Tensor result;
    // The loop runs over a copy, since a hook may remove itself.
    for (const auto hooks = layer_.forward_hooks_->by_age; const auto& [age, hook] : hooks) {
      const Tensor replacement = (*hook)(input, result.defined() ? result : output);
      if (replacement.defined()) result = replacement;
    }
    return result.defined() || version() == before ? result : output;
  });
  return changed.defined() ? changed : output;
}

HookHandle Layer::register_forward_hook(detail::ForwardHooks::Hook hook) {
  if (!hook) fail("register_forward_hook", "the hook is empty, but a function is expected");
  if (!forward_hooks_) forward_hooks_ = std::make_shared<detail::ForwardHooks>();
  const uint64_t age = forward_hooks_->added++;
  forward_hooks_->by_age.emplace(age, std::make_shared<detail::ForwardHooks::Hook>(std::move(hook)));
  note_change();
  return HookHandle([weak = std::weak_ptr(forward_hooks_), age] {
    if (const auto hooks = weak.lock(); hooks && hooks->by_age.erase(age) > 0) note_change();
  });
}

bool Layer::has_forward_hooks() const {
  // A checkpoint's second run must fuse as its first did, whatever hooks have come or gone since.
  return autograd::as_in_first_run(forward_hooks_ && !forward_hooks_->by_age.empty());
}

bool has_hooks_within(Module& tree) {
  const auto* const layer = dynamic_cast<const Layer*>(&tree);
  return (layer != nullptr && layer->has_forward_hooks()) ||
         std::ranges::any_of(tree.named_children(),
                             [](const NamedModule& child) { return has_hooks_within(child.module); });
}

Tensor Layer::operator()(const Tensor& x) {
  const UnregisteredTensors tensors(*this, x);
  const LayerCall call(*this);
  Tensor y = forward(x);
  tensors.guard_those_used();
  if (call.fires_hooks()) y = call.run_hooks(x, y);
  return y;
}

Tensor FusingLayer::operator()(const Tensor& x, const Tensor& residual, Activation activation) {
  const LayerCall call(*this);
  if (!call.fires_hooks()) return forward_fused(x, residual, activation);
  const Tensor y = call.run_hooks(x, forward_fused(x, {}, Activation::none));
  return activate(activation, residual.defined() ? y + residual : y);
}

}  // namespace wick::nn
