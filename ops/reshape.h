// Flattening, joining and shuffling tensors. The other views are methods of Tensor.
#pragma once

#include <vector>

#include "wick/tensor/tensor.h"

namespace wick {

/// Merges dimensions `start_dim` to `end_dim`, in row-major order whatever the order in memory.
Tensor flatten(const Tensor& x, int64_t start_dim = 0, int64_t end_dim = -1);
/// Joins along an existing dimension.
Tensor cat(const std::vector<Tensor>& tensors, int64_t dim = 0);
/// Joins along a new dimension.
Tensor stack(const std::vector<Tensor>& tensors, int64_t dim = 0);

/// [..., C * r * r, H, W] to [..., C, H * r, W * r].
Tensor pixel_shuffle(const Tensor& x, int64_t upscale_factor);
/// The reverse of pixel_shuffle.
Tensor pixel_unshuffle(const Tensor& x, int64_t downscale_factor);
/// Cuts the channels of [N, C, ...] into `groups`, and takes one from each group in turn.
Tensor channel_shuffle(const Tensor& x, int64_t groups);

}  // namespace wick
