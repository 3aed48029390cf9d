// The three convolutions, as products with a matrix of image patches.
#pragma once

#include "tests/cuda_emulator/libraries/maths.h"

namespace emulator {

struct Convolution {
  /// The operand that is written: y in the forward pass, and x or w for their gradients.
  enum Operand : uint8_t { x, w, y } result = y;
  /// x is [N, H, W, C], w is [K, R, S, C / groups] and y is [N, P, Q, K].
  std::array<View, 3> operands{};
  Window window;
  Blend blend;
  bool tf32 = false;
  /// The engine goes through a Winograd transform, which is quick but loses digits.
  bool is_transformed = false;

  /// The multiplications, weighted as a GPU's engines may be slow or quick.
  int64_t effort() const;
  void run() const;
};

}  // namespace emulator
