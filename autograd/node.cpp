#include "wick/autograd/node.h"

#include <mutex>

#include "wick/tensor/check.h"
#include "wick/tensor/impl.h"
#include "wick/tensor/layout.h"

namespace wick::autograd {
namespace {

/// Deleting a node deletes its inputs. They wait in a list, since recursion could overflow the stack.
void delete_node(Node* node) {
  thread_local std::vector<Node*>* waiting = nullptr;
  if (waiting != nullptr) return waiting->push_back(node);
  std::vector<Node*> list;
  waiting = &list;
  delete node;
  while (!list.empty()) {
    const Node* next = list.back();
    list.pop_back();
    delete next;
  }
  waiting = nullptr;
}

}  // namespace

void Output::describe(const Tensor& tensor) {
  shape = tensor.shape();
  order = dim_order(tensor);
  dtype = tensor.dtype();
  device = tensor.device();
}

std::shared_ptr<Node> Node::make() {
  static std::atomic<uint64_t> next_sequence = 0;
  std::shared_ptr<Node> node(new Node, delete_node);
  node->sequence = next_sequence++;
  return node;
}

const Tensor& Node::checked_saved(size_t index) const {
  const auto& [tensor, version] = saved[index];
  if (tensor.defined() && impl(tensor).storage->version != version) {
    fail(
        "backward",
        "{} saved a tensor {} for its gradient, but it was changed in place afterwards: change a clone(), or "
        "change it after backward()",
        name, tensor.shape());
  }
  return tensor;
}

Edge edge_of(const Tensor& tensor) {
  TensorImpl& self = impl(tensor);
  // Threads may run forward passes over the same parameters.
  static std::mutex mutex;
  const std::lock_guard lock(mutex);
  if (!self.node) {
    self.node = Node::make();
    self.node->outputs.emplace_back(tensor).keeps_grad = self.requires_grad;
  }
  return {self.node, self.output, self.node->outputs[self.output].moves};
}

}  // namespace wick::autograd
