// The two passes of squeeze and excitation, for inference. Images are dense, channels-last and float32.
#pragma once

#include "wick/ops/kernels/window.h"
#include "wick/tensor/tensor.h"

namespace wick::cpu {

/// The mean of each channel of each image, as [N, C, 1, 1].
Tensor channel_means(const Tensor& x);

/// The steps of channel_means(), for a kernel that takes the first as it writes the images. Each line is
/// summed alone, so that the means do not depend on the tasks. `sums` is [lines of all the images, channels].
void sum_lines(const float* x, int64_t width, int64_t channels, Span lines, Span own_channels, float* sums);
Tensor means_of_lines(const Tensor& x, const Tensor& sums);

/// x times the dense `gates` [N, C, 1, 1].
Tensor gate_channels(const Tensor& x, const Tensor& gates);

/// The same for some pixels and channels of images of `area` pixels. `to` is where the first of those pixels
/// goes.
void gate_pixels(const float* x, const float* gates, int64_t area, int64_t channels, Span pixels,
                 Span own_channels, float* to);

}  // namespace wick::cpu
