// What `inspect` and `convert` both need to know of a file of tensors.
#pragma once

#include "wick/tensor/io/contents.h"

namespace wick::cli {

struct WeightFile {
  /// A run's folder stands for its checkpoint.
  explicit WeightFile(const std::filesystem::path& given);

  /// Throws if a checkpoint is damaged, or of a later version.
  void verify() const;

  std::filesystem::path path;
  std::vector<TensorInfo> tensors;
  /// Whether it is one of Wick's.
  bool is_checkpoint = false;
};

inline constexpr const char* checkpoint_version_key = "wick_checkpoint_version";

/// A text such as "2 tensors, 7,850 values".
std::string summary(const std::vector<TensorInfo>& tensors);
/// What comes before the first dot of each name, once for each, in order.
std::vector<std::string> top_keys(const std::vector<TensorInfo>& tensors);

}  // namespace wick::cli
