// MixUp and CutMix, which mix each image of a batch with the one before it, as torchvision's do. Give one to
// a loader as its `batch_transform`.
//
// A batch is images [N, C, H, W] and labels, on any device. The labels are int64 classes [N], or a value for
// each class [N, num_classes]. They come back as [N, num_classes], in float32 unless they were floating.
#pragma once

#include <optional>

#include "wick/data/batch.h"

namespace wick::data {

struct MixOptions {
  /// An image's own share is drawn from Beta(alpha, alpha), once for the whole batch.
  double alpha = 1;
  /// Labels [N] need it.
  std::optional<int64_t> num_classes{};
};

/// Blends two floating images.
class MixUp {
 public:
  explicit MixUp(const MixOptions& options);
  Batch operator()(const Batch& batch) const;

 private:
  MixOptions options_;
};

/// Pastes a box of one image into another. The labels are mixed by area.
class CutMix {
 public:
  explicit CutMix(const MixOptions& options);
  Batch operator()(const Batch& batch) const;

 private:
  MixOptions options_;
};

}  // namespace wick::data
