// What `inspect` and `convert` both need to know of a file of tensors.
#pragma once

#include "wick/tensor/io/contents.h"

namespace wick::cli {

struct WeightFile {
  explicit WeightFile(std::filesystem::path file);

  /// Throws if a checkpoint is damaged, or of a later version.
  void verify() const;
  bool is_of_a_run() const;

  std::filesystem::path path;
  std::vector<TensorInfo> tensors;
  /// Whether it is one of Wick's.
  bool is_checkpoint = false;
};

/// The checkpoint in a run's folder, or else what the folder serves. Any other path is returned as it is.
std::filesystem::path checkpoint_of(const std::filesystem::path& run);

/// A text such as "2 tensors, 7,850 values".
std::string summary(const std::vector<TensorInfo>& tensors);
/// What comes before the first dot of each name, once for each, in order.
std::vector<std::string> top_keys(const std::vector<TensorInfo>& tensors);

}  // namespace wick::cli
