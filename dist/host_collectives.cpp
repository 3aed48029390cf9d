#include "wick/dist/host_collectives.h"

#include <algorithm>

#include "wick/dist/data_parallel/replica_checks.h"
#include "wick/tensor/creation.h"

namespace wick::training {
namespace {

/// Of a row-major CPU tensor, which must outlive the result.
Tensor bytes_of(const Tensor& tensor) {
  return from_blob(tensor.data_ptr(), {tensor.numel() * element_size(tensor.dtype())},
                   {.dtype = DType::uint8});
}

/// Fills a row-major CPU tensor with rank 0's values.
void broadcast(const dist::World& world, const Tensor& tensor) {
  if (tensor.numel() == 0) return;
  const Tensor bytes = bytes_of(tensor);
  const Tensor travelling = bytes.to(world.device());
  world.broadcast(travelling);
  if (world.device().is_cuda()) bytes.copy_(travelling);
}

}  // namespace

Tensor gather(const dist::World& world, const Tensor& values) {
  if (world.size() == 1) return values.unsqueeze(0);
  const Tensor own = values.contiguous();
  Shape shape = own.unsqueeze(0).shape();
  shape[0] = world.size();
  Tensor all = empty(shape, {own.dtype()});
  if (all.numel() == 0) return all;
  const Tensor arrived = empty(bytes_of(all).shape(), {DType::uint8, world.device()});
  world.all_gather(arrived, bytes_of(own).to(world.device()));
  bytes_of(all).copy_(arrived);
  return all;
}

StateDict from_rank_zero(const dist::World& world, const StateDict& state) {
  if (world.size() == 1) return state;
  StateDict shared = dist::blank_like_root(world, state, 0);
  if (world.rank() == 0) {
    for (const auto& [name, tensor] : state) shared.set(name, tensor.contiguous());
  }
  for (const auto& [name, tensor] : shared) broadcast(world, tensor);
  return shared;
}

Tensor pack_texts(const std::vector<std::string>& texts) {
  std::vector<uint8_t> bytes;
  for (const std::string& text : texts) {
    bytes.insert(bytes.end(), text.begin(), text.end());
    bytes.push_back(0);
  }
  return tensor(bytes);
}

std::vector<std::string> unpack_texts(const Tensor& bytes) {
  const std::vector<uint8_t> all = bytes.to_vector<uint8_t>();
  std::vector<std::string> texts;
  for (auto start = all.begin(), stop = start; (stop = std::find(start, all.end(), 0)) != all.end();
       start = stop + 1)
    texts.emplace_back(start, stop);
  return texts;
}

std::string only_text(const Tensor& bytes) {
  const std::vector<std::string> texts = unpack_texts(bytes);
  return texts.empty() ? "" : texts.front();
}

}  // namespace wick::training
