#include "wick/tensor/leaves.h"

#include <mutex>
#include <thread>
#include <unordered_map>

#include "wick/tensor/impl.h"

namespace wick {
namespace {

struct Leaf {
  std::weak_ptr<TensorImpl> tensor;
  uint64_t birth = 0;
  bool is_parameter = false;
  bool is_optimised = false;
};

struct Leaves {
  /// The record of `tensor`, which is made if there is none.
  Leaf& of(const Tensor& tensor) {
    if (by_address.size() >= sweep_at) {
      std::erase_if(by_address, [](const auto& entry) { return entry.second.tensor.expired(); });
      sweep_at = 2 * by_address.size() + 64;
    }
    Leaf& leaf = by_address[reinterpret_cast<uintptr_t>(&impl(tensor))];
    if (leaf.tensor.expired()) leaf = {TensorImpl::of(tensor), next_birth()};
    return leaf;
  }

  std::mutex mutex;
  std::unordered_map<uintptr_t, Leaf> by_address;
  size_t sweep_at = 0;
};

struct Optimisers {
  std::mutex mutex;
  std::unordered_map<const void*, std::pair<std::thread::id, std::function<void()>>> by_address;
};

Optimisers& optimisers() {
  static Optimisers& all = *new Optimisers;
  return all;
}

/// It is never destroyed, since static objects may use it as the program ends.
Leaves& leaves() {
  static Leaves& all = *new Leaves;
  return all;
}

}  // namespace

uint64_t next_birth() {
  static std::atomic<uint64_t> births = 0;
  return ++births;
}

void note_leaf(const Tensor& leaf) {
  const std::lock_guard lock(leaves().mutex);
  leaves().of(leaf);
}

void note_parameter(const Tensor& leaf) {
  const std::lock_guard lock(leaves().mutex);
  leaves().of(leaf).is_parameter = true;
}

void note_optimised(const Tensor& leaf) {
  const std::lock_guard lock(leaves().mutex);
  leaves().of(leaf).is_optimised = true;
}

bool is_optimised(const Tensor& leaf) {
  const std::lock_guard lock(leaves().mutex);
  return leaves().of(leaf).is_optimised;
}

void add_optimiser(const void* optimiser, std::function<void()> note_its_leaves) {
  const std::lock_guard lock(optimisers().mutex);
  optimisers().by_address[optimiser] = {std::this_thread::get_id(), std::move(note_its_leaves)};
}

void remove_optimiser(const void* optimiser) {
  const std::lock_guard lock(optimisers().mutex);
  optimisers().by_address.erase(optimiser);
}

void ask_optimisers() {
  const std::lock_guard lock(optimisers().mutex);
  for (const auto& [address, optimiser] : optimisers().by_address) {
    if (optimiser.first == std::this_thread::get_id()) optimiser.second();
  }
}

bool is_loose(const Tensor& leaf) {
  const std::lock_guard lock(leaves().mutex);
  const Leaf& record = leaves().of(leaf);
  return !record.is_parameter && !record.is_optimised;
}

std::vector<Tensor> loose_leaves(uint64_t after, uint64_t before) {
  const std::lock_guard lock(leaves().mutex);
  std::vector<Tensor> found;
  for (const auto& [address, leaf] : leaves().by_address) {
    if (leaf.is_parameter || leaf.is_optimised || leaf.birth < after || leaf.birth > before) continue;
    if (auto alive = leaf.tensor.lock()) found.push_back(TensorImpl::handle(std::move(alive)));
  }
  return found;
}

}  // namespace wick
