#include "wick/autograd/remake.h"

#include "wick/autograd/engine.h"
#include "wick/autograd/recomputation.h"
#include "wick/tensor/impl.h"
#include "wick/tensor/view.h"

namespace wick::autograd {
namespace {

constexpr int64_t least_remade_bytes = 1 << 20;

/// It keeps no memory alive.
struct Offer {
  std::weak_ptr<Node> maker;
  uint64_t storage_serial = 0;
  uint64_t version = 0;
  std::vector<int> sources;
  Remake remake;
};

thread_local Offer latest_offer;

/// Whether the edge leads to `maker` through views alone. After detach(), the backward pass no longer needs
/// what the maker saved, so a program may change that.
bool leads_to(const Edge& edge, const Node& maker) {
  const Node* node = edge.node.get();
  while (node != nullptr && node != &maker && node->inputs.size() == 1) node = node->inputs[0].node.get();
  return node == &maker;
}

}  // namespace

void offer_remake(const Tensor& result, std::vector<int> sources, Remake remake) {
  const TensorImpl& made = impl(result);
  if (!made.node || !result.device().is_cpu() || is_in_checkpoint() ||
      result.numel() * element_size(result.dtype()) < least_remade_bytes)
    return;
  latest_offer = {made.node, made.storage->serial, made.storage->version, std::move(sources),
                  std::move(remake)};
}

void accept_remake(const Tensor& result, int index) {
  Node* const node = impl(result).node.get();
  const std::shared_ptr<Node> maker = latest_offer.maker.lock();
  if (node == nullptr || !maker || maker->saved_were_freed || is_in_checkpoint()) return;
  const Tensor dropped = node->saved[index].tensor;
  if (!dropped.defined()) return;
  const Storage& storage = *impl(dropped).storage;
  // A program that has taken the address may have written there.
  if (storage.serial != latest_offer.storage_serial || storage.version != latest_offer.version ||
      storage.is_exposed || !leads_to(node->inputs[index], *maker))
    return;

  // As saved tensors of this op, the sources are checked for changes and freed in the usual way.
  const auto first_source = static_cast<int>(node->saved.size());
  for (const int source : latest_offer.sources) {
    // Each is a handle of its own, since `+=` counts them.
    const auto& [tensor, version] = maker->saved[source];
    node->saved.push_back({tensor.defined() ? view::alias(tensor) : tensor, version});
  }
  node->saved[index] = {};
  node->backward = [backward = std::move(node->backward), remake = latest_offer.remake, index, first_source,
                    shape = dropped.shape(), strides = dropped.strides(),
                    offset = impl(dropped).offset](Backward& b) {
    std::vector<SavedTensor>& saved = detail::Call::of(b).node.saved;
    std::vector<Tensor> sources;
    for (int i = first_source; i < std::ssize(saved); ++i) sources.push_back(b.saved(i));
    saved[index].tensor = view::strided(remake(sources), shape, strides, offset);
    saved[index].version = impl(saved[index].tensor).storage->version;
    backward(b);
    saved[index] = {};
  };
}

}  // namespace wick::autograd
