// Tensors of any types, broadcast as one block of bytes.
#pragma once

#include <vector>

#include "wick/dist/world.h"
#include "wick/tensor/state_dict.h"

namespace wick::dist {

/// The size of a tensor's place in a flat buffer. cuDNN and cuBLASLt are slower or wrong on less alignment.
int64_t padded_bytes(const Tensor& tensor);

class CoalescedBroadcast {
 public:
  /// There is a block for each device that the tensors are on.
  explicit CoalescedBroadcast(const StateDict& tensors);

  /// Moves into the blocks each tensor whose memory nothing else sees, so that broadcast() need not copy it.
  void adopt_storage();
  /// Whether every tensor still has its type, device and shape.
  bool fits() const;
  /// Gives every rank the values of `root`. It counts as no change in place, so saved tensors stay usable.
  void broadcast(const World& world, int64_t root) const;

 private:
  struct Item {
    Tensor tensor;
    /// The tensor's row-major place in a block, with a version counter of its own.
    Tensor place;
  };

  std::vector<Tensor> blocks_;
  std::vector<Item> items_;
};

}  // namespace wick::dist
