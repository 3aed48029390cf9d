// The labelled images on which a run can be scored fairly, which are those that it did not train on.
#pragma once

#include <filesystem>
#include <memory>
#include <string>
#include <vector>

#include "wick/data/dataset.h"
#include "wick/train/classifier.h"

namespace wick::cli {

struct DataFlags {
  /// If it is empty, it is the run's own.
  std::filesystem::path data{};
  std::filesystem::path labels{};
  bool labels_from_names = false;
  bool skip_bad_images = false;
};

struct UnseenImages {
  /// They are read and prepared as the classifier's were, and have its labels.
  std::shared_ptr<const data::Dataset> images{};
  /// Sentences on which images these are, and which were left out.
  std::vector<std::string> notes{};
};

/// `classifier` is that of `run`. If the run cannot tell what it trained on, a note says so.
UnseenImages open_unseen(const std::filesystem::path& run, const training::Classifier& classifier,
                         DataFlags flags);

}  // namespace wick::cli
