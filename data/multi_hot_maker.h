// Batches of images that have several labels.
#pragma once

#include "wick/data/batch_maker.h"

namespace wick::data {

/// Gives the batches of `images` multi-hot targets, if `dataset` has several labels for an image.
std::unique_ptr<BatchMaker> with_multi_hot_targets(std::unique_ptr<BatchMaker> images,
                                                   const ImageDataset& dataset, Device device);

}  // namespace wick::data
