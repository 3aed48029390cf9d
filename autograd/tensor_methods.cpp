// Tensor's autograd methods.
#include "wick/autograd/engine.h"
#include "wick/autograd/set_data.h"
#include "wick/graph/call.h"
#include "wick/tensor/check.h"
#include "wick/tensor/impl.h"
#include "wick/tensor/layout.h"
#include "wick/tensor/leaves.h"
#include "wick/tensor/modes.h"
#include "wick/tensor/view.h"

namespace wick {
namespace {

autograd::Output& output_of(const Tensor& tensor) {
  const autograd::Edge edge = autograd::edge_of(tensor);
  return edge.node->outputs[edge.output];
}

void check_requires_grad(std::string_view op, const Tensor& tensor) {
  if (!tensor.requires_grad())
    fail(op, "the tensor {} needs no gradient, so it will get none", tensor.shape());
}

/// Adds the hook, and returns the function that removes it.
template <class Hooks>
std::function<void()> add_hook(std::string_view op, const Tensor& tensor, Hooks autograd::Output::* list,
                               typename Hooks::mapped_type hook) {
  static std::atomic<uint64_t> next_id = 0;
  check_requires_grad(op, tensor);
  const uint64_t id = next_id++;
  (output_of(tensor).*list).emplace(id, std::move(hook));
  // Only a leaf's hook outlives the step, and so changes the work of later steps.
  if (tensor.is_leaf()) note_change();
  return [weak = std::weak_ptr(impl(tensor).node), output = impl(tensor).output, list, id] {
    const auto node = weak.lock();
    if (node && (node->outputs[output].*list).erase(id) > 0 && node->is_leaf()) note_change();
  };
}

}  // namespace

bool Tensor::requires_grad() const { return impl(*this).requires_grad; }

bool Tensor::is_leaf() const { return !impl(*this).node || impl(*this).node->is_leaf(); }

Tensor Tensor::requires_grad_(bool requires_grad) const {
  if (!is_leaf()) {
    if (requires_grad) return *this;
    fail("requires_grad_", "the tensor {} is the result of an op, but only a leaf can be frozen: detach() it",
         shape());
  }
  if (requires_grad) check_floating("requires_grad_", {"the tensor", *this});
  if (requires_grad && !impl_->requires_grad) note_leaf(*this);
  if (requires_grad != impl_->requires_grad) note_flip(&impl_->requires_grad);
  impl_->requires_grad = requires_grad;
  if (impl_->node) output_of(*this).keeps_grad = requires_grad;
  return *this;
}

Tensor Tensor::grad() const {
  const TensorImpl& self = impl(*this);
  return self.node ? self.node->outputs[self.output].grad : Tensor();
}

void Tensor::set_grad(const Tensor& grad) const {
  if (grad.defined()) {
    if (grad.shape() != shape())
      fail("set_grad", "the gradient is {}, but the tensor is {}", grad.shape(), shape());
    check_same_dtype("set_grad", {{"the gradient", grad}, {"the tensor", *this}});
    check_same_device("set_grad", {{"the gradient", grad}, {"the tensor", *this}});
  }
  output_of(*this).grad = grad.defined() ? grad.detach() : Tensor();
}

void Tensor::retain_grad() const {
  check_requires_grad("retain_grad", *this);
  output_of(*this).keeps_grad = true;
}

Tensor Tensor::detach() const {
  if (graph::is_watched()) return graph::call("detach", {*this}, {}, [&] { return detach(); });
  return view::alias(*this);
}

void Tensor::backward(const Tensor& gradient, BackwardOptions options) const {
  autograd::Engine::run("backward", *this, gradient, options.retain_graph);
}

HookHandle Tensor::register_hook(std::function<Tensor(const Tensor&)> hook) const {
  if (!hook) fail("register_hook", "the hook is empty, but a function is expected");
  return HookHandle(add_hook("register_hook", *this, &autograd::Output::hooks, std::move(hook)));
}

HookHandle Tensor::register_post_accumulate_grad_hook(std::function<void(const Tensor&)> hook) const {
  constexpr std::string_view op = "register_post_accumulate_grad_hook";
  if (!is_leaf()) fail(op, "the tensor {} is the result of an op, but a leaf is expected", shape());
  if (!hook) fail(op, "the hook is empty, but a function is expected");
  // The leaf owns the hook, so a strong handle here would keep both alive for ever.
  return HookHandle(add_hook(op, *this, &autograd::Output::post_accumulate_hooks,
                             [weak = std::weak_ptr(impl_), hook = std::move(hook)] {
                               if (const auto leaf = weak.lock()) hook(TensorImpl::handle(leaf));
                             }));
}

void autograd::set_data(const Tensor& leaf, const Tensor& data) {
  if (!leaf.is_leaf())
    fail("set_data", "the tensor {} is the result of an op, but a leaf is expected", leaf.shape());
  if (leaf.requires_grad()) check_floating("set_data", {"the data", data});
  TensorImpl& self = impl(leaf);
  if (self.node) {
    Output& output = output_of(leaf);
    if (data.shape() != output.shape || data.dtype() != output.dtype || data.device() != output.device) {
      const bool grad_follows = output.grad.defined() && data.shape() == output.shape;
      output.grad = grad_follows ? copy_as(output.grad, data.dtype(), data.device()) : Tensor();
      ++output.moves;
    }
    output.describe(data);
    output.bucket_view.move_to({});
  }
  note_change();
  const TensorImpl& source = impl(data);
  self.storage = source.storage;
  self.offset = source.offset;
  self.shape = source.shape;
  self.strides = source.strides;
  self.dtype = source.dtype;
}

}  // namespace wick
