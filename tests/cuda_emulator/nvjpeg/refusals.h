// Makes the emulated nvJPEG refuse kinds of file that the real one may refuse.
#pragma once

namespace emulator {

struct RefusedJpegs {
  /// By nvjpegDecodeJpegHost.
  bool progressive = false;
  /// Only by nvjpegDecodeJpegDevice, as the real library does with some subsamplings.
  bool grey = false;
};

void refuse_jpegs(RefusedJpegs kinds);

}  // namespace emulator
