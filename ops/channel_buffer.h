// A concatenation along the channels that grows in place, as the features of a DenseNet's block do.
#pragma once

#include "wick/ops/kernels/batch_norm.h"

namespace wick {

/// The joined images are the leading channels of one buffer, so appending copies only what is new. Their
/// gradients likewise add up in one buffer. While it lives, batch norms on this thread that are given the
/// joined images find each channel's statistics only once.
class ChannelBuffer {
 public:
  /// Starts with the images `x`, and leaves `room` for that many more channels.
  ChannelBuffer(const Tensor& x, int64_t room);
  ~ChannelBuffer();
  ChannelBuffer(const ChannelBuffer&) = delete;
  ChannelBuffer& operator=(const ChannelBuffer&) = delete;

  const Tensor& joined() const { return joined_; }
  /// joined() becomes cat({joined(), more}, 1), and is computed just so from the first piece that does not
  /// fit.
  void append(const Tensor& more);

  /// If `x` is joined() of this thread's newest buffer, does kernel.statistics() into memory of that
  /// buffer's, to which it points `norm`. Otherwise it returns false.
  static bool find_statistics(const BatchNormKernels& kernel, const Tensor& x, Normalization& norm,
                              const RunningStatistics& running);

 private:
  Tensor extend(const Tensor& more);
  bool fits(const Tensor& more) const;

  ChannelBuffer* outer_;
  /// Undefined once joined() is elsewhere.
  Tensor buffer_;
  Tensor joined_;
  /// [2, channels]: the means and variances, of which the first `known_` are filled.
  Tensor statistics_;
  int64_t known_ = 0;
};

}  // namespace wick
