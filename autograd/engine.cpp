#include "wick/autograd/engine.h"

#include <algorithm>
#include <queue>
#include <utility>

#include "wick/autograd/recomputation.h"
#include "wick/base/trace.h"
#include "wick/tensor/check.h"
#include "wick/tensor/grad_mode.h"
#include "wick/tensor/impl.h"
#include "wick/tensor/layout.h"
#include "wick/tensor/modes.h"
#include "wick/tensor/view.h"

namespace wick::autograd {
namespace {

bool is_in_order(const Tensor& tensor, const Shape& order) {
  return has_strides(tensor, dense_strides(tensor.shape(), order));
}

bool is_reusable(const Tensor& grad, const BucketView& bucket_view) {
  return bucket_view.holds(grad) || (is_exclusive(grad) && is_dense(grad));
}

/// sum += part, in the memory of either one if nothing else can see it.
void add_gradient(Tensor& sum, Tensor part, const BucketView& bucket_view) {
  if (!sum.defined()) {
    sum = std::move(part);
    return;
  }
  if (bucket_view.holds(part) || !is_reusable(sum, bucket_view)) std::swap(sum, part);
  if (!is_reusable(sum, bucket_view)) sum = copy_of(sum);
  sum.add_(part);
}

/// A kept gradient lies in memory as its tensor does, so that optimisers walk both together.
void keep_gradient(Output& output, const Tensor& grad, bool may_take) {
  if (output.grad.defined()) {
    output.grad.add_(grad);
  } else if (may_take && is_reusable(grad, output.bucket_view) && is_in_order(grad, output.order)) {
    output.grad = grad;
  } else {
    output.grad = output.bucket_view.exists()
                      ? output.bucket_view.claim()
                      : allocate(output.shape, output.order, output.dtype, output.device);
    copy_into(output.grad, grad);
  }
}

/// The key is the serial number, so the oldest comes first.
using Reducers = std::map<uint64_t, std::shared_ptr<Reducer>>;

Reducers reducers_of(const std::vector<Node*>& nodes) {
  Reducers reducers;
  for (const Node* node : nodes) {
    if (!node->is_leaf() || !node->outputs.front().keeps_grad) continue;
    if (const auto reducer = node->outputs.front().bucket_view.reducer.lock())
      reducers.try_emplace(reducer->serial, reducer);
  }
  return reducers;
}

void run_hooks(const Output& output, Tensor& grad) {
  // The loop runs over a copy, since a hook may remove itself.
  for (const auto hooks = output.hooks; const auto& [id, hook] : hooks) {
    const bool is_shared = !is_exclusive(grad);
    const uint64_t version = impl(grad).storage->version;
    const Tensor replacement = hook(grad);
    if (is_shared && impl(grad).storage->version != version) {
      fail("backward",
           "a hook changed the gradient {} in place, but other tensors share it: return a new one",
           grad.shape());
    }
    if (!replacement.defined()) continue;
    if (replacement.shape() != grad.shape()) {
      fail("backward", "a hook returned {}, but the gradient is {}", replacement.shape(), grad.shape());
    }
    check_same_dtype("backward", {{"a hook's result", replacement}, {"the gradient", grad}});
    check_same_device("backward", {{"a hook's result", replacement}, {"the gradient", grad}});
    grad = view::alias(replacement);
  }
}

Tensor root_gradient(std::string_view op, const Tensor& root, const Tensor& gradient) {
  if (!root.requires_grad()) {
    fail(op,
         "the tensor {} has no graph: it needs an input with requires_grad, and must be made outside NoGrad",
         root.shape());
  }
  if (!gradient.defined()) {
    if (root.numel() != 1) {
      fail(op, "the tensor {} has {} elements, but without a gradient it needs exactly 1", root.shape(),
           root.numel());
    }
    return ones_like(root);
  }
  if (gradient.shape() != root.shape()) {
    fail(op, "the gradient is {}, but the tensor is {}", gradient.shape(), root.shape());
  }
  check_same_device(op, {{"the gradient", gradient}, {"the tensor", root}});
  return view::alias(in_dtype(gradient, root.dtype()));
}

}  // namespace

Engine::Engine(bool retain_graph, const std::vector<Edge>& captures)
    : retain_graph_(retain_graph), captures_(captures), captured_(captures.size()) {}

std::vector<Tensor> Engine::run(std::string_view op, const Tensor& root, const Tensor& gradient,
                                bool retain_graph, const std::vector<Edge>& captures) {
  const NoGrad no_grad;
  const AutocastPhase precision(AutocastMode::forward_only);
  Tensor seed = root_gradient(op, root, gradient);
  const Edge start = edge_of(root);
  Engine engine(retain_graph, captures);
  engine.plan(start.node.get());
  engine.tasks_.at(start.node.get()).grads[start.output] = std::move(seed);
  engine.execute(engine.schedule(start.node.get()));
  return std::move(engine.captured_);
}

/// Finds the nodes to run and checks them all, so that a graph that cannot be run changes no gradient.
void Engine::plan(Node* root) {
  std::vector<Node*> nodes{root};
  tasks_.try_emplace(root);
  for (size_t i = 0; i < nodes.size(); ++i) {
    for (const Edge& input : nodes[i]->inputs) {
      if (input.node && tasks_.try_emplace(input.node.get()).second) nodes.push_back(input.node.get());
    }
  }
  for (const Edge& capture : captures_) {
    if (const auto task = tasks_.find(capture.node.get()); task != tasks_.end())
      task->second.is_needed = true;
  }

  // A node is made after its inputs, so this order visits inputs first.
  std::ranges::sort(nodes, {}, &Node::sequence);
  for (Node* node : nodes) {
    Task& task = tasks_.at(node);
    task.grads.resize(node->outputs.size());
    for (const Edge& input : node->inputs) {
      if (!needs(input)) continue;
      if (const Output& now = input.node->outputs[input.output]; now.moves != input.moves) {
        fail("backward", "an input of {} became {} {} on {} after the forward pass: run that pass again",
             node->name, now.dtype, now.shape, now.device);
      }
      task.runs = true;
      ++tasks_.at(input.node.get()).waiting_for;
    }
    task.is_needed = task.is_needed || task.runs || captures_.empty();
    if (!task.runs) continue;
    if (node->saved_were_freed) {
      fail("backward",
           "the tensors that {} saved were freed by an earlier backward(): run the forward pass again, or "
           "give the earlier call {{.retain_graph = true}}",
           node->name);
    }
    for (size_t i = 0; i < node->saved.size(); ++i) node->checked_saved(i);
  }
}

bool Engine::needs(const Edge& edge) const { return edge.node && tasks_.at(edge.node.get()).is_needed; }

/// The order depends on the graph alone, so it is known before anything runs.
std::vector<Node*> Engine::schedule(Node* root) {
  // Leaves go first, so that their hooks fire as early as they can. Otherwise the latest call does.
  const auto comes_later = [](const Node* a, const Node* b) {
    return std::pair(a->is_leaf(), a->sequence) < std::pair(b->is_leaf(), b->sequence);
  };
  std::priority_queue<Node*, std::vector<Node*>, decltype(comes_later)> ready(comes_later);
  std::vector<Node*> order;
  ready.push(root);
  while (!ready.empty()) {
    const Node& node = *order.emplace_back(ready.top());
    ready.pop();
    for (const Edge& input : node.inputs) {
      if (needs(input) && --tasks_.at(input.node.get()).waiting_for == 0) ready.push(input.node.get());
    }
  }
  return order;
}

void Engine::execute(const std::vector<Node*>& order) {
  const trace::Span span("backward");
  const Reducers reducers = captures_.empty() ? reducers_of(order) : Reducers();
  std::vector<std::unique_ptr<BackwardObserver>> observers;
  for (const auto& [serial, reducer] : reducers) {
    if (auto observer = reducer->begin(order, observers.empty())) observers.push_back(std::move(observer));
  }
  for (int64_t done = 0; Node * node : order) {
    for (const auto& observer : observers) observer->advance(done);
    Task& task = tasks_.at(node);
    finish_gradients(*node, task);
    if (task.runs) call_backward(*node, task);
    task.grads.clear();
    ++done;
  }
  for (const auto& observer : observers) observer->end();
}

/// The gradients of this node's outputs are now whole: hooks see them, and then they are kept or captured.
void Engine::finish_gradients(Node& node, Task& task) {
  for (size_t i = 0; i < node.outputs.size(); ++i) {
    Output& output = node.outputs[i];
    Tensor& grad = task.grads[i];
    if (grad.defined()) run_hooks(output, grad);
    for (size_t c = 0; c < captures_.size(); ++c) {
      if (captures_[c].node.get() == &node && captures_[c].output == static_cast<int>(i)) captured_[c] = grad;
    }
    if (!captures_.empty() || !output.keeps_grad || !(grad.defined() || task.leaf_was_added_to)) continue;
    if (grad.defined()) keep_gradient(output, grad, node.is_leaf());
    output.bucket_view.was_added_to = true;
    for (const auto hooks = output.post_accumulate_hooks; const auto& [id, hook] : hooks) hook();
  }
}

void Engine::call_backward(Node& node, Task& task) {
  const bool has_gradient = std::ranges::any_of(task.grads, &Tensor::defined);
  if (has_gradient && node.recomputation) restore_saved(node);
  const trace::Span span(node.name, node.layer);
  detail::Call call{*this, node, std::move(task.grads), std::vector<Tensor>(node.inputs.size())};
  if (has_gradient) {
    Backward backward = call.handle();
    node.backward(backward);
  }
  // The gradients are dropped first, so that a result can be the only handle on its memory and be reused.
  call.grads.clear();
  if (!retain_graph_ && !node.saved.empty()) {
    node.saved.clear();
    node.saved_were_freed = true;
    node.recomputation.reset();
  } else if (node.recomputation) {
    drop_saved(node);
  }
  for (size_t i = 0; i < node.inputs.size(); ++i) {
    if (!call.results[i].defined()) continue;
    const Edge& input = node.inputs[i];
    add_gradient(tasks_.at(input.node.get()).grads[input.output], std::move(call.results[i]),
                 input.node->outputs[input.output].bucket_view);
  }
}

bool Engine::writes_to_leaf(const Edge& edge) const {
  const Output& output = edge.node->outputs[edge.output];
  // A hook must see this pass's gradient alone, and may keep it.
  return edge.node->is_leaf() && captures_.empty() && output.keeps_grad && output.hooks.empty();
}

Tensor Engine::buffer_to_add_to(const Edge& edge, const Shape& order) {
  Task& task = tasks_.at(edge.node.get());
  const Output& output = edge.node->outputs[edge.output];
  if (writes_to_leaf(edge) && output.grad.defined() && is_in_order(output.grad, order)) {
    task.leaf_was_added_to = true;
    mark_changed(output.grad);
    return output.grad;
  }
  const Tensor& sum = task.grads[edge.output];
  return sum.defined() && is_reusable(sum, output.bucket_view) && is_in_order(sum, order) ? sum : Tensor();
}

Tensor Engine::new_buffer(const Edge& edge, const Shape& order) {
  Output& output = edge.node->outputs[edge.output];
  if (output.bucket_view.is_in_order(order) && writes_to_leaf(edge) && !output.grad.defined() &&
      !std::exchange(tasks_.at(edge.node.get()).bucket_view_was_claimed, true)) {
    return output.bucket_view.claim();
  }
  return allocate(output.shape, order, output.dtype, output.device);
}

}  // namespace wick::autograd
