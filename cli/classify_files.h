// Classifying any number of image files in bounded memory.
#pragma once

#include <functional>
#include <span>
#include <string>
#include <vector>

#include "wick/train/classifier.h"

namespace wick::cli {

struct Classified {
  std::string image;
  /// One for each class.
  std::vector<double> probabilities{};
  /// Why there are none, without the image's name.
  std::string error{};
};

/// Calls `take` for each of `images`, in their order. They are decoded on all threads, and neighbours of one
/// size share a batch of about `batch_elements` numbers.
void classify_files(const training::Classifier& classifier, std::span<const std::string> images,
                    int64_t batch_elements, const std::function<void(const Classified&)>& take);

}  // namespace wick::cli
