#include "wick/dist/data_parallel/coalesced_broadcast.h"

#include <algorithm>

#include "wick/autograd/set_data.h"
#include "wick/tensor/allocator.h"
#include "wick/tensor/impl.h"
#include "wick/tensor/layout.h"

namespace wick::dist {

int64_t padded_bytes(const Tensor& tensor) {
  constexpr int64_t alignment = CachingAllocator::alignment;
  return (tensor.numel() * element_size(tensor.dtype()) + alignment - 1) / alignment * alignment;
}

CoalescedBroadcast::CoalescedBroadcast(const StateDict& tensors) {
  std::vector<std::vector<Tensor>> by_device;
  for (const auto& [name, tensor] : tensors) {
    auto group =
        std::ranges::find(by_device, tensor.device(), [](const auto& each) { return each.front().device(); });
    if (group == by_device.end()) group = by_device.emplace(group);
    group->push_back(tensor);
  }
  for (const std::vector<Tensor>& here : by_device) {
    const Device device = here.front().device();
    int64_t bytes = 0;
    for (const Tensor& tensor : here) bytes += padded_bytes(tensor);
    const Tensor block = blocks_.emplace_back(zeros({bytes}, {.dtype = DType::uint8, .device = device}));
    auto* next = block.data<uint8_t>();
    for (const Tensor& tensor : here) {
      const BlobOptions options{.dtype = tensor.dtype(), .device = device, .deleter = [block](void*) {}};
      items_.push_back({tensor, from_blob(next, tensor.shape(), options)});
      next += padded_bytes(tensor);
    }
  }
}

void CoalescedBroadcast::adopt_storage() {
  for (const auto& [tensor, place] : items_) {
    const auto& storage = impl(tensor).storage;
    if (storage.use_count() > 1 || storage->is_external || !tensor.is_contiguous()) continue;
    copy_into(place, tensor);
    autograd::set_data(tensor, place);
  }
}

bool CoalescedBroadcast::fits() const {
  return std::ranges::all_of(items_, [](const Item& item) {
    const auto& [tensor, place] = item;
    return tensor.dtype() == place.dtype() && tensor.device() == place.device() &&
           tensor.shape() == place.shape();
  });
}

void CoalescedBroadcast::broadcast(const World& world, int64_t root) const {
  const bool is_root = world.rank() == root;
  for (const auto& [tensor, place] : items_) {
    if (is_root && impl(tensor).storage != impl(place).storage) copy_into(place, tensor);
  }
  for (const Tensor& block : blocks_) {
    // A block travels on the world's device, since a build for GPUs may have no backend for the CPU.
    const bool is_staged = block.device() != world.device();
    const Tensor sent = is_staged ? copy_as(block, DType::uint8, world.device()) : block;
    world.broadcast(sent, root);
    if (is_staged) copy_into(block, sent);
  }
  for (const auto& [tensor, place] : items_) {
    if (!is_root && impl(tensor).storage != impl(place).storage) copy_into(tensor, place);
  }
}

}  // namespace wick::dist
