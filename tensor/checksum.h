// The checksum by which checkpoints and ranks compare tensors.
#pragma once

#include "wick/base/checksum.h"
#include "wick/tensor/element_types.h"

namespace wick {

/// The CRC-32 of a tensor's elements in row-major order, which follow bytes whose CRC is `before`.
inline uint32_t checksum(const Tensor& tensor, uint32_t before = 0) {
  const Tensor dense = tensor.detach().to(Device::cpu()).contiguous();
  const auto bytes = static_cast<size_t>(dense.numel() * element_size(dense.dtype()));
  return bytes == 0 ? before : io::crc32_of({static_cast<const char*>(borrow_address(dense)), bytes}, before);
}

}  // namespace wick
