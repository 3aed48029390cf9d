// The two passes of squeeze and excitation, for inference. Images are dense, channels-last and float32.
#pragma once

#include "wick/tensor/tensor.h"

namespace wick::cpu {

/// The mean of each channel of each image, as [N, C, 1, 1].
Tensor channel_means(const Tensor& x);

/// x times the dense `gates` [N, C, 1, 1].
Tensor gate_channels(const Tensor& x, const Tensor& gates);

}  // namespace wick::cpu
