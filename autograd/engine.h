// The backward pass, and what it offers Wick's own ops beyond function.h.
#pragma once

#include <unordered_map>
#include <vector>

#include "wick/autograd/node.h"
#include "wick/tensor/backend.h"

namespace wick::autograd {

/// One backward pass, run on the calling thread.
class Engine {
 public:
  /// Adds gradients to the leaves or, if there are `captures`, returns those tensors' gradients instead.
  static std::vector<Tensor> run(std::string_view op, const Tensor& root, const Tensor& gradient,
                                 bool retain_graph, const std::vector<Edge>& captures = {});

  bool needs(const Edge& edge) const;
  /// A buffer in `order` that already holds part of this edge's gradient and can be added to, if any.
  Tensor buffer_to_add_to(const Edge& edge, const Shape& order);
  /// The parts of this edge's gradient that this pass has added up, if any.
  const Tensor& sum_so_far(const Edge& edge) const { return tasks_.at(edge.node.get()).grads[edge.output]; }
  /// Memory in `order` for a part of this edge's gradient: a leaf's bucket view if it is free, or else new.
  Tensor new_buffer(const Edge& edge, const Shape& order);

 private:
  struct Task {
    /// Uses of the node's outputs that have yet to send their gradient.
    int64_t waiting_for = 0;
    std::vector<Tensor> grads;
    /// A node is needed if it or an earlier node gets a wanted gradient, and runs if an earlier one does.
    bool is_needed = false;
    bool runs = false;
    bool leaf_was_added_to = false;
    bool bucket_view_was_claimed = false;
  };

  Engine(bool retain_graph, const std::vector<Edge>& captures);
  void plan(Node* root);
  std::vector<Node*> schedule(Node* root);
  void execute(const std::vector<Node*>& order);
  /// Whether this pass adds straight to the grad() of the edge's leaf.
  bool writes_to_leaf(const Edge& edge) const;
  void finish_gradients(Node& node, Task& task);
  void call_backward(Node& node, Task& task);

  bool retain_graph_;
  std::vector<Edge> captures_;
  std::vector<Tensor> captured_;
  std::unordered_map<Node*, Task> tasks_;
};

/// What a Backward refers to.
struct detail::Call {
  static Call& of(Backward& backward) { return *backward.call_; }
  Backward handle() { return Backward(*this); }

  Engine& engine;
  Node& node;
  std::vector<Tensor> grads;
  std::vector<Tensor> results;
};

/// Where a kernel should write an input's gradient, in place of Backward::set: into the sum so far, or into a
/// new tensor. It has the input's shape and type, and is not wanted if the input needs no gradient.
GradOut gradient_out(Backward& backward, int input, MemoryFormat format = MemoryFormat::contiguous);

/// The sum so far of the gradient of an input that needs one, if nothing else can see it. It may have any
/// strides. An op that can add to it does so in place of Backward::set.
Tensor exclusive_sum(Backward& backward, int input);

/// The gradient of an op's only output, dense in `order`. Call this once, in place of Backward::grad. The
/// engine drops its own handle, so the op may overwrite the result if that is_exclusive().
Tensor take_gradient(Backward& backward, const Shape& order);

/// Memory for an element-wise function of `grad`. It is `grad` itself if nothing else can see that.
Tensor reuse_or_allocate(const Tensor& grad);

/// Whether record() would record a call with this input. Ops ask before saving what only its gradient needs.
bool is_tracked(const Tensor& input);

/// `tensor` if `input` is tracked; otherwise nothing, so that it can be freed or changed.
inline Tensor saved_for(const Tensor& input, const Tensor& tensor) {
  return is_tracked(input) ? tensor : Tensor();
}

}  // namespace wick::autograd
