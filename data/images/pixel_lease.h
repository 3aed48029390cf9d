// Threads take turns with huge images, so that memory does not grow with the number of a loader's workers.
#pragma once

#include <cstdint>

namespace wick::data {

/// What a thread claims stays its own until its outermost lease ends. So whoever decodes an image and then
/// shrinks it opens a lease around both.
class PixelLease {
 public:
  PixelLease();
  ~PixelLease();
  PixelLease(const PixelLease&) = delete;
  PixelLease& operator=(const PixelLease&) = delete;

  /// Waits until the claims of all threads come to no more than the largest image. An image of the usual
  /// size claims nothing, and neither does a thread's second, which might wait for the first.
  void claim(int64_t pixels) const;
};

}  // namespace wick::data
