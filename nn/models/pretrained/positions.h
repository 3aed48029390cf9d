// Position embeddings for another image size.
#pragma once

#include "wick/nn/models/pretrained/config.h"
#include "wick/tensor/tensor.h"

namespace wick::nn::models::pretrained {

/// `positions`, [1, 1 + patches, width], in the shape `wanted`, resampled as their library does it. Unless
/// both are square grids of one width, they stay as they are.
Tensor resample_positions(const Tensor& positions, const Shape& wanted, Library library);

}  // namespace wick::nn::models::pretrained
