// What activation checkpointing stands on. A function's first run records its graph as usual, and then drops
// the tensors that the graph saved. When a backward pass needs them, a second run makes them again.
#pragma once

#include <functional>
#include <memory>
#include <vector>

#include "wick/tensor/tensor.h"

namespace wick::autograd {

struct Node;

using RecomputedFunction = std::function<std::vector<Tensor>(const std::vector<Tensor>&)>;

/// Returns function(inputs). Under NoGrad, and inside another checkpoint, that is all that it does.
std::vector<Tensor> run_checkpointed(const RecomputedFunction& function, const std::vector<Tensor>& inputs);

/// Whether this thread is in either run.
bool is_in_checkpoint();
/// Whether it is in the second, which must leave no trace.
bool is_recomputing();

/// Returns `choice`, except in a second run, which gets what the first run gave at the same point.
bool as_in_first_run(bool choice);
/// Calls `action`, outside any checkpoint. A second run gets the first run's result instead, which may be
/// undefined.
Tensor only_once(const std::function<Tensor()>& action);

// The tape calls these with each op's inputs, and with each new node.
void tell_checkpoint(const std::vector<Tensor>& inputs);
void tell_checkpoint(const std::shared_ptr<Node>& node);
// The engine calls these, for a node that has a recomputation.
void restore_saved(Node& node);
void drop_saved(Node& node);

}  // namespace wick::autograd
