// Decoded images, kept in memory under a cap.
#pragma once

#include <mutex>
#include <unordered_map>

#include "wick/tensor/tensor.h"

namespace wick::data {

/// The cache is thread-safe. It keeps what comes first and never evicts: an epoch asks for each image once,
/// so the image that was used longest ago is the likeliest to be wanted next.
class ImageCache {
 public:
  /// What the cap counts for an image besides its pixels: the tensor's handle, and its place in the table.
  static constexpr int64_t bytes_per_entry = 512;

  explicit ImageCache(int64_t cap) : room_(cap) {}

  /// The result is undefined if the image is not here.
  Tensor find(int64_t index) const;
  /// Keeps a copy of the dense uint8 `image`, if it fits.
  void offer(int64_t index, const Tensor& image);

 private:
  mutable std::mutex mutex_;
  std::unordered_map<int64_t, Tensor> images_;
  int64_t room_;
};

}  // namespace wick::data
