#include "wick/train/share.h"

#include <algorithm>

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

/// For a list whose length the other ranks do not know.
Tensor broadcast_list(const dist::World& world, const Tensor& list) {
  const Tensor length = full({}, list.numel());
  broadcast(world, length);
  Tensor result = world.rank() == 0 ? list : empty({length.item<int64_t>()}, {list.dtype()});
  broadcast(world, result);
  return result;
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
  std::vector<std::string> names;
  // For each tensor its type, its rank and its sizes.
  std::vector<int64_t> forms;
  for (const auto& [name, tensor] : state) {
    names.push_back(name);
    forms.insert(forms.end(), {static_cast<int64_t>(tensor.dtype()), tensor.dim()});
    forms.insert(forms.end(), tensor.shape().begin(), tensor.shape().end());
  }
  names = unpack_texts(broadcast_list(world, pack_texts(names)));
  forms = broadcast_list(world, tensor(forms)).to_vector<int64_t>();

  StateDict shared;
  auto form = forms.begin();
  for (const std::string& name : names) {
    const auto dtype = static_cast<DType>(*form++);
    Shape shape;
    for (int64_t left = *form++; left > 0; --left) shape.push_back(*form++);
    shared.set(name, world.rank() == 0 ? state.at(name).contiguous() : empty(shape, {dtype}));
    broadcast(world, shared.at(name));
  }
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

}  // namespace wick::training
