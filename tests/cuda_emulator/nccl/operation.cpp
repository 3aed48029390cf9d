#include "tests/cuda_emulator/nccl/operation.h"

#include <cmath>
#include <cstring>

#include "tests/cuda_emulator/state.h"

namespace emulator::nccl {
namespace {

/// Like NCCL's, a minimum or maximum passes over NaN.
template <class T>
T combine(ncclRedOp_t op, T a, T b) {
  if constexpr (std::is_integral_v<T>) {
    if (op == ncclSum) return static_cast<T>(static_cast<uint64_t>(a) + static_cast<uint64_t>(b));
    return op == ncclMin ? std::min(a, b) : std::max(a, b);
  } else {
    const auto x = static_cast<float>(a);
    const auto y = static_cast<float>(b);
    if (op == ncclSum) return T(x + y);
    return T(op == ncclMin ? std::fmin(x, y) : std::fmax(x, y));
  }
}

/// From the last rank to the first, so that nothing comes to rely on the obvious order.
template <class T>
void reduce(const Operation& operation, const std::vector<std::string>& parts, size_t first) {
  for (size_t i = 0; i < operation.count; ++i) {
    const auto element = [&](const std::string& part) {
      T value;
      std::memcpy(static_cast<void*>(&value), &part[(first + i) * sizeof value], sizeof value);
      return value;
    };
    T total = element(parts.back());
    for (auto part = parts.rbegin() + 1; part != parts.rend(); ++part)
      total = combine(operation.op, total, element(*part));
    static_cast<T*>(operation.output)[i] = total;
  }
}

struct Type {
  const char* name;
  size_t size;
  decltype(&reduce<float>) reduce_parts;
};

Type describe(ncclDataType_t type) {
  switch (type) {
    case ncclUint8: return {"uint8", 1, reduce<uint8_t>};
    case ncclInt64: return {"int64", 8, reduce<int64_t>};
    case ncclBfloat16: return {"bfloat16", 2, reduce<__nv_bfloat16>};
    case ncclFloat32: return {"float32", 4, reduce<float>};
    default: refuse(ncclInvalidArgument, "type {} is not emulated", static_cast<int>(type));
  }
}

const char* name_of(ncclRedOp_t op) {
  switch (op) {
    case ncclSum: return "sum";
    case ncclMin: return "min";
    case ncclMax: return "max";
    default: refuse(ncclInvalidArgument, "reduction {} is not emulated", static_cast<int>(op));
  }
}

}  // namespace

size_t Operation::bytes() const { return count * describe(type).size; }

size_t Operation::input_bytes(int rank, int size) const {
  if (kind == Kind::recv || (kind == Kind::broadcast && rank != peer)) return 0;
  return bytes() * (kind == Kind::reduce_scatter ? size : 1);
}

size_t Operation::output_bytes(int size) const {
  return kind == Kind::send ? 0 : bytes() * (kind == Kind::all_gather ? size : 1);
}

std::string Operation::signature() const {
  std::string call = "a message";
  if (kind == Kind::all_reduce) call = fmt::format("ncclAllReduce ({})", name_of(op));
  if (kind == Kind::reduce_scatter) call = fmt::format("ncclReduceScatter ({})", name_of(op));
  if (kind == Kind::all_gather) call = "ncclAllGather";
  if (kind == Kind::broadcast) call = fmt::format("ncclBroadcast (from {})", peer);
  return fmt::format("{} of {} {}{}", call, count, describe(type).name, is_captured ? " in a graph" : "");
}

Allocations Operation::check(int rank, int size, int device) const {
  if (peer < 0 || peer >= size) refuse(ncclInvalidArgument, "there is no rank {} among {}", peer, size);
  name_of(op);
  Allocations memory;
  const auto add = [&](const char* name, const void* address, size_t length) -> Range {
    if (length == 0) return {};
    char* data = static_cast<char*>(const_cast<void*>(address));
    const auto allocation = find_allocation(data);
    if (!allocation) refuse(ncclInvalidArgument, "{} is null or pageable host memory", name);
    if (allocation->freed || allocation->owner != device || data < allocation->data.begin ||
        static_cast<ptrdiff_t>(length) > allocation->data.end - data) {
      refuse(ncclInvalidArgument, "{} needs {} bytes on device {}, but starts {}", name, length, device,
             allocation->locate(data));
    }
    if (reinterpret_cast<uintptr_t>(data) % describe(type).size != 0)
      refuse(ncclInvalidArgument, "{} is not aligned to its elements", name);
    memory.push_back(allocation);
    return {data, data + length};
  };
  const Range in = add("the input", input, input_bytes(rank, size));
  const Range out = add("the output", output, output_bytes(size));
  // In place, the shorter buffer is this rank's part of the longer.
  ptrdiff_t offset = 0;
  if (kind == Kind::reduce_scatter) offset = static_cast<ptrdiff_t>(rank * bytes());
  if (kind == Kind::all_gather) offset = -static_cast<ptrdiff_t>(rank * bytes());
  if (in.overlaps(out) && out.begin - in.begin != offset)
    refuse(ncclInvalidArgument, "the input and the output overlap, but the call is not in place");
  return memory;
}

std::string Operation::read(int rank, int size) const {
  const size_t length = input_bytes(rank, size);
  return length == 0 ? std::string() : std::string(static_cast<const char*>(input), length);
}

void Operation::write(int rank, const std::vector<std::string>& parts) const {
  if (kind == Kind::all_reduce || kind == Kind::reduce_scatter)
    return describe(type).reduce_parts(*this, parts, kind == Kind::all_reduce ? 0 : rank * count);
  // Of a broadcast's parts only the root's has bytes, and a send gets none.
  char* next = static_cast<char*>(output);
  for (const std::string& part : parts) next = std::copy(part.begin(), part.end(), next);
}

void Operation::spoil(int size) const {
  std::fill_n(static_cast<char*>(output), output_bytes(size), static_cast<char>(nan_byte));
}

}  // namespace emulator::nccl
