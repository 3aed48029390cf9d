// The two small kernels that cuDNN's convolutions need around them.
#pragma once

#include "wick/tensor/tensor.h"

namespace wick::cuda {

/// Copies dense, channels-last images into such images of 4 or 8 channels, with zeros in the new ones.
void pad_channels(const Tensor& images, const Tensor& padded);

/// Keeps the current stream busy for about 0.3 ms. The host can queue a few calls meanwhile, which then run
/// with no gap between them.
void delay_stream(Device device);

}  // namespace wick::cuda
