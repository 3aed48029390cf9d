// Decoding JPEG files on a GPU, with nvJPEG. The Huffman codes are read on the calling thread.
#pragma once

#include <functional>
#include <memory>
#include <string>

#include "wick/ops/size2d.h"
#include "wick/tensor/tensor.h"

namespace wick::data {

/// Any number of threads may use one at once.
class JpegDecoder {
 public:
  /// Queues the decoding of a file's bytes to uint8 [H, W, 3], as stored. The result is undefined if nvJPEG
  /// refuses the file, or finds another size in it.
  using Decode = std::function<Tensor(std::string file, Size2d size)>;

  /// The decoder that all loaders on the device share, which frees its buffers when the last lets go of it.
  /// It is null if nvJPEG cannot be loaded or started, and the first such call says why.
  static std::shared_ptr<JpegDecoder> of(Device device);
  /// The files that nvJPEG has taken in this process.
  static int64_t files_decoded();

  JpegDecoder() = default;
  virtual ~JpegDecoder() = default;
  JpegDecoder(const JpegDecoder&) = delete;
  JpegDecoder& operator=(const JpegDecoder&) = delete;

  /// Calls `body` with a current stream that no other thread is using, and then waits for that stream alone.
  virtual void on_own_stream(const std::function<void(const Decode&)>& body) = 0;
};

}  // namespace wick::data
