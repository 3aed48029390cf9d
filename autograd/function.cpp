#include "wick/autograd/function.h"

#include <algorithm>
#include <utility>

#include "wick/autograd/engine.h"
#include "wick/autograd/recomputation.h"
#include "wick/base/scope.h"
#include "wick/base/trace.h"
#include "wick/graph/call.h"
#include "wick/tensor/check.h"
#include "wick/tensor/grad_mode.h"
#include "wick/tensor/impl.h"
#include "wick/tensor/layout.h"
#include "wick/tensor/leaves.h"
#include "wick/tensor/view.h"

namespace wick::autograd {
namespace {

void check_index(const Node& node, std::string_view what, int index, size_t count) {
  if (index < 0 || static_cast<size_t>(index) >= count) {
    fail(node.name, "its backward function asked for {} {}, but there are {}", what, index, count);
  }
}

/// Whether this is the first use of a leaf that no module or optimiser has. The result of such an op, as of
/// `randn(shape, options) * 0.01`, is often mistaken for a leaf.
bool is_passing_leaf(const Tensor& input) {
  return is_tracked(input) && !impl(input).node && is_loose(input);
}

/// The `results` become new handles, so that an output that is also an input leaves that input as it was.
void add_node(std::string_view name, std::span<Tensor> results, const std::vector<Tensor>& inputs,
              const std::vector<Tensor>& saved, BackwardFunction&& backward) {
  for (Tensor& result : results) {
    check_defined(name, {"an output", result});
    result = view::alias(result);
  }
  graph::add_finished_call(name, inputs, results);
  tell_checkpoint(inputs);
  if (std::ranges::none_of(inputs, is_tracked)) return;
  if (!backward) fail(name, "the backward function is empty, but an input needs a gradient");

  const bool stands_for_leaf = std::ranges::any_of(inputs, is_passing_leaf);
  std::vector<Edge> edges;
  edges.reserve(inputs.size());
  for (const Tensor& input : inputs) edges.push_back(is_tracked(input) ? edge_of(input) : Edge{});

  const auto node = Node::make();
  node->name = name;
  if (trace::is_on()) node->layer = Scope::current_path();
  node->inputs = std::move(edges);
  node->backward = std::move(backward);
  node->saved.reserve(saved.size());
  for (const Tensor& tensor : saved) {
    node->saved.push_back(tensor.defined() ? SavedTensor{view::alias(tensor), impl(tensor).storage->version}
                                           : SavedTensor{});
  }
  for (const Tensor& result : results) {
    if (is_floating(result.dtype())) {
      impl(result).requires_grad = true;
      impl(result).node = node;
      impl(result).output = static_cast<int>(node->outputs.size());
      if (stands_for_leaf) note_leaf(result);
    }
    node->outputs.emplace_back(result);
  }
  tell_checkpoint(node);
}

}  // namespace

const Tensor& Backward::grad(int output) const {
  check_index(call_->node, "output", output, call_->grads.size());
  Tensor& grad = call_->grads[output];
  if (!grad.defined()) {
    const Output& unused = call_->node.outputs[output];
    grad = allocate(unused.shape, unused.order, unused.dtype, unused.device).zero_();
  }
  return grad;
}

const Tensor& Backward::saved(int index) const {
  check_index(call_->node, "saved tensor", index, call_->node.saved.size());
  return call_->node.checked_saved(index);
}

bool Backward::needs(int input) const {
  check_index(call_->node, "input", input, call_->node.inputs.size());
  return call_->engine.needs(call_->node.inputs[input]);
}

void Backward::set(int input, const Tensor& gradient) {
  if (!needs(input) || !gradient.defined()) return;
  const Edge& edge = call_->node.inputs[input];
  const Output& wanted = edge.node->outputs[edge.output];
  if (gradient.shape() != wanted.shape || gradient.device() != wanted.device) {
    fail(call_->node.name,
         "its backward function gave input {} a gradient {} on {}, but the input is {} on {}", input,
         gradient.shape(), gradient.device(), wanted.shape, wanted.device);
  }
  if (gradient.dtype() == wanted.dtype) {
    call_->results[input] = view::alias(gradient);
  } else {
    call_->results[input] = call_->engine.new_buffer(edge, dim_order(gradient));
    copy_into(call_->results[input], gradient);
  }
}

GradOut gradient_out(Backward& backward, int input, MemoryFormat format) {
  if (!backward.needs(input)) return {};
  detail::Call& call = detail::Call::of(backward);
  const Edge& edge = call.node.inputs[input];
  const Shape order = dim_order(format, edge.node->outputs[edge.output].shape.size());
  if (const Tensor sum = call.engine.buffer_to_add_to(edge, order); sum.defined()) return {sum, true};
  call.results[input] = call.engine.new_buffer(edge, order);
  return {call.results[input], false};
}

Tensor exclusive_sum(Backward& backward, int input) {
  const detail::Call& call = detail::Call::of(backward);
  const Tensor& sum = call.engine.sum_so_far(call.node.inputs[input]);
  return sum.defined() && is_exclusive(sum) ? sum : Tensor();
}

Tensor take_gradient(Backward& backward, const Shape& order) {
  return in_order(std::exchange(detail::Call::of(backward).grads.front(), {}), order);
}

Tensor reuse_or_allocate(const Tensor& grad) { return is_exclusive(grad) ? grad : empty_like(grad); }

bool is_tracked(const Tensor& input) { return is_grad_enabled() && input.defined() && input.requires_grad(); }

std::vector<Tensor> record_many(std::string_view name, const std::vector<Tensor>& outputs,
                                const std::vector<Tensor>& inputs, const std::vector<Tensor>& saved,
                                BackwardFunction backward) {
  std::vector<Tensor> results = outputs;
  add_node(name, results, inputs, saved, std::move(backward));
  return results;
}

Tensor record(std::string_view name, const Tensor& output, const std::vector<Tensor>& inputs,
              const std::vector<Tensor>& saved, BackwardFunction backward) {
  Tensor result = output;
  add_node(name, {&result, 1}, inputs, saved, std::move(backward));
  return result;
}

}  // namespace wick::autograd
