// Swin's shifted windows: a map is rolled up and to the left by half a window before it is cut.
#pragma once

#include <mutex>

#include "wick/nn/models/transformer_blocks.h"

namespace wick::nn::models {

/// The roll and the cut together are one permutation of the tokens, and so one copy.
class WindowShift {
 public:
  /// The mask gets the type and the device of `like`.
  WindowShift(const Windows& windows, const Tensor& like);

  bool serves(const Windows& windows, const Tensor& like) const;
  // As those of Windows.
  Tensor split(const Tensor& tokens) const;
  Tensor join(const Tensor& groups) const;
  /// The roll wraps tokens round into the last row and column of windows. This bias [windows, 1, L, L] keeps
  /// them apart from the tokens that were not their neighbours.
  const Tensor& mask() const { return mask_; }

 private:
  Windows windows_;
  Tensor mask_;
  /// For each token of the windows its place in the map, and the reverse.
  Tensor in_map_;
  Tensor in_windows_;
};

/// A model's blocks share their shifts, and so may several threads.
class WindowShifts {
 public:
  WindowShift get(const Windows& windows, const Tensor& like);

 private:
  std::mutex mutex_;
  std::vector<WindowShift> kept_;
};

}  // namespace wick::nn::models
