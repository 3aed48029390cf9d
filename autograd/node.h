// The tape: one node for each recorded call, and one for each leaf.
#pragma once

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "wick/autograd/bucket_view.h"
#include "wick/autograd/function.h"

namespace wick::autograd {

struct Node;
class Recomputation;

/// One output of a node. A null node stands for an input that needs no gradient.
struct Edge {
  std::shared_ptr<Node> node;
  int output = 0;
  /// The value of Output::moves when the edge was made.
  int moves = 0;
};

/// What the tape knows of a tensor. It does not own the tensor, whose memory can thus go early.
struct Output {
  explicit Output(const Tensor& tensor) { describe(tensor); }
  void describe(const Tensor& tensor);

  Shape shape;
  Shape order;
  DType dtype = DType::float32;
  Device device;
  /// How often a leaf has taken another type, device or shape, which outdates the graphs that use it.
  int moves = 0;

  bool keeps_grad = false;
  Tensor grad;
  BucketView bucket_view;
  /// Hooks are keyed by when they were added, which is the order in which they run.
  std::map<uint64_t, std::function<Tensor(const Tensor&)>> hooks;
  std::map<uint64_t, std::function<void()>> post_accumulate_hooks;
};

struct SavedTensor {
  Tensor tensor;
  uint64_t version = 0;
};

struct Node {
  /// A new node. Its deleter destroys a chain of any length without recursion.
  static std::shared_ptr<Node> make();

  bool is_leaf() const { return !backward; }
  /// Throws if the saved tensor has changed since.
  const Tensor& checked_saved(size_t index) const;

  std::string name;
  /// The layer that made the call, if there is a trace.
  std::string layer;
  /// Later calls have larger numbers.
  uint64_t sequence = 0;
  std::vector<Edge> inputs;
  std::vector<Output> outputs;
  std::vector<SavedTensor> saved;
  bool saved_were_freed = false;
  /// If a checkpoint has dropped the saved tensors, this brings them back.
  std::shared_ptr<Recomputation> recomputation;
  BackwardFunction backward;
  /// If `backward` calls a collective, this address identifies its layer from step to step.
  const void* collective = nullptr;
};

/// Where the gradient of `tensor` goes. A leaf gets its node here.
Edge edge_of(const Tensor& tensor);

}  // namespace wick::autograd
