// Images whose labels are in CSV or TSV files.
#pragma once

#include "wick/data/labels/find_images.h"

namespace wick::data {

struct LabelFiles {
  /// They are empty if no file lists images with their labels.
  std::vector<FoundSplit> splits{};
  /// Why the first file that seemed to be for that did not serve.
  std::string doubt{};
};

/// Reads `named`, or else the label files that lie in `root` and in its folders. Those for val and test are
/// sought in either case. `classes` are the ones that the caller expects, if any.
LabelFiles read_label_files(const Folder& root, const std::filesystem::path& named,
                            const std::vector<std::string>& classes);

/// The splits of these `roles`, for a set that has class folders to train on but not to score on.
std::vector<FoundSplit> read_held_out_labels(const Folder& root, const std::vector<Role>& roles);

bool has_table_name(std::string_view name);

}  // namespace wick::data
