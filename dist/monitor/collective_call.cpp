#include "wick/dist/monitor/collective_call.h"

#include <algorithm>
#include <bit>

#include "wick/tensor/check.h"

namespace wick::dist {
namespace {

static_assert(std::has_unique_object_representations_v<CollectiveCall>);

std::string describe_tensor(const CollectiveCall& call) {
  Shape shape;
  Shape order;
  for (size_t d = 0; d < call.dims; ++d) {
    shape.push_back(call.sizes.at(d));
    order.push_back(call.order.at(d));
  }
  std::string text = fmt::format("{} {}{}", call.dtype, shape, call.is_on_gpu != 0 ? " on the GPU" : "");
  if (!std::ranges::is_sorted(order)) text += fmt::format(" that lies in memory in the order {}", order);
  return text;
}

std::string_view name(ReduceOp op) {
  constexpr std::array names{"sum", "avg", "min", "max"};
  return names.at(static_cast<size_t>(op));
}

}  // namespace

void CollectiveCall::set_tensor(const Tensor& tensor, const Shape& memory_order) {
  dtype = tensor.dtype();
  is_on_gpu = tensor.device().is_cuda() ? 1 : 0;
  dims = static_cast<uint16_t>(tensor.dim());
  for (uint16_t d = 0; d < dims; ++d) {
    sizes.at(d) = tensor.shape()[d];
    order.at(d) = static_cast<uint8_t>(memory_order[d]);
  }
}

uint64_t CollectiveCall::hash(uint64_t seed) const {
  for (const uint64_t word :
       std::bit_cast<std::array<uint64_t, sizeof(CollectiveCall) / sizeof(uint64_t)>>(*this)) {
    seed = ((seed ^ word) + 1) * 0x9e3779b97f4a7c15U;
    seed ^= seed >> 32U;
  }
  return seed;
}

std::string describe(const CollectiveCall& call, int64_t rank) {
  const std::string tensor = describe_tensor(call);
  switch (call.kind) {
    using enum CollectiveCall::Kind;
    case all_reduce:
      return fmt::format("all_reduce({}, {}, {})", tensor, name(call.op),
                         call.algorithm == Algorithm::ring ? "ring" : "engine");
    case broadcast: return fmt::format("broadcast({}, from rank {})", tensor, call.source);
    case all_gather: return fmt::format("all_gather(input {})", tensor);
    case reduce_scatter: return fmt::format("reduce_scatter(output {}, {})", tensor, name(call.op));
    case transfer:
      return rank == call.source ? fmt::format("send({}, to rank {})", tensor, call.destination)
                                 : fmt::format("recv({}, from rank {})", tensor, call.source);
    case barrier: return "barrier()";
    case rank_zero_first: break;
  }
  return "RankZeroFirst";
}

}  // namespace wick::dist
