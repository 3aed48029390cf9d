// Going on with the photos of a run from checkpoint format 1, which does not list them.
#pragma once

#include "wick/data/split_indices.h"
#include "wick/train/checkpoint/dataset_fingerprint.h"
#include "wick/train/flags.h"

namespace wick::training {

/// Format 1 split without regard to the classes, and stored nothing of it but the size of each evaluation.
/// Throws if the photos show a sign of having changed.
data::SplitIndices format_1_split(const data::ImageDataset& photos, double fraction, const Flags& flags);

/// Format 1's folders had only the files that torchvision takes. Throws if a split set has any other, since a
/// split by position would then put other photos on each side.
void check_format_1_split(const DatasetFingerprint& now, const data::Dataset& dataset);

}  // namespace wick::training
