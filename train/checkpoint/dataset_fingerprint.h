// Which samples a run trains on. With others, a resumed run could be scored on what it has already seen.
#pragma once

#include <vector>

#include "wick/data/image_source.h"
#include "wick/data/loader.h"
#include "wick/tensor/state_dict.h"

namespace wick::training {

/// The images under any number of Subsets, or null for a set of another kind.
const data::ImageDataset* images_of(const data::Dataset& dataset);
/// The sample's file, or such a text as "image 7".
std::string name_of_sample(const data::Dataset& dataset, int64_t index);

/// A loader of the same data set, which it keeps alive.
data::Loader with_options(const data::Loader& loader, const data::LoaderOptions& options);
/// Whether the names are just "0", "1" and so on.
bool are_numbers(const std::vector<std::string>& classes);

struct DatasetFingerprint {
  static DatasetFingerprint of(const data::Dataset& dataset);

  /// Throws, naming what has changed, unless `now`, the fingerprint of `dataset`, is the same as this one.
  void check_unchanged(const DatasetFingerprint& now, const data::Dataset& dataset) const;

  /// The size of the set under any Subsets.
  int64_t size = 0;
  /// One for each sample of that set, if it is one of images.
  std::vector<int64_t> fingerprints{};
  /// The indices into it that are trained on, if the run has a Subset.
  std::vector<int64_t> subset{};
  /// For each sample of the whole set, a checksum of its file alone, if it has one. By these `wick eval`
  /// knows a photo under any name.
  std::vector<int64_t> contents{};
};

}  // namespace wick::training
