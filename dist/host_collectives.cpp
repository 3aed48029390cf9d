#include "wick/dist/host_collectives.h"

#include <fmt/format.h>

#include <sstream>

#include "wick/tensor/creation.h"
#include "wick/tensor/layout.h"

namespace wick::dist {
namespace {

/// The bytes of a row-major CPU tensor, which must outlive the result.
Tensor bytes_of(const Tensor& tensor) {
  return from_blob(tensor.data_ptr(), {tensor.numel() * element_size(tensor.dtype())},
                   {.dtype = DType::uint8});
}

/// Fills a row-major CPU tensor with the values of rank `root`.
void broadcast(const World& world, const Tensor& tensor, int64_t root) {
  if (tensor.numel() == 0) return;
  const Tensor bytes = bytes_of(tensor);
  const Tensor travelling = bytes.to(world.device());
  world.broadcast(travelling, root);
  if (world.device().is_cuda()) bytes.copy_(travelling);
}

}  // namespace

std::vector<int64_t> reduce_over_ranks(const World& world, const std::vector<int64_t>& values, ReduceOp op) {
  const Tensor joined = tensor(values, {.device = world.device()});
  world.all_reduce(joined, {.op = op});
  return joined.to_vector<int64_t>();
}

Tensor gather_from_ranks(const World& world, const Tensor& values) {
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

std::string broadcast_text(const World& world, std::string text, int64_t root) {
  if (world.size() == 1) return text;
  text.resize(reduce_over_ranks(world, {world.rank() == root ? std::ssize(text) : 0}, ReduceOp::max).front());
  broadcast(world, from_blob(text.data(), {std::ssize(text)}, {.dtype = DType::uint8}), root);
  return text;
}

StateDict broadcast_state(const World& world, const StateDict& state, int64_t root) {
  if (world.size() == 1) return state;
  std::string outline;
  for (const auto& [name, tensor] : state) {
    outline += fmt::format("{} {}", static_cast<int>(tensor.dtype()), tensor.dim());
    for (const int64_t size : tensor.shape()) outline += fmt::format(" {}", size);
    outline += ' ' + name + '\0';
  }
  StateDict shared;
  std::istringstream entries(broadcast_text(world, outline, root));
  for (int dtype = 0, rank = 0; entries >> dtype >> rank;) {
    Shape shape;
    for (int64_t size = 0; shape.size() < rank && entries >> size;) shape.push_back(size);
    std::string name;
    std::getline(entries.ignore(), name, '\0');
    shared.set(name, empty(shape, {.dtype = static_cast<DType>(dtype)}));
    if (world.rank() == root) copy_into(shared.at(name), state.at(name));
    broadcast(world, shared.at(name), root);
  }
  return shared;
}

}  // namespace wick::dist
