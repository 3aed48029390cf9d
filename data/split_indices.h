// The two sides of a set of images, one of which is held out.
#pragma once

#include <cstdint>
#include <vector>

namespace wick::data {

class ImageDataset;

struct SplitIndices {
  std::vector<int64_t> train;
  std::vector<int64_t> held_out;
};

/// The parts of stratified_split(), of which the second may be empty here. The images `to_train` are never
/// held out.
SplitIndices stratified_indices(const ImageDataset& dataset, double fraction, uint64_t seed,
                                const std::vector<int64_t>& to_train = {});

}  // namespace wick::data
