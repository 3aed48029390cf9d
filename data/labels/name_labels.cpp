#include "wick/data/labels/name_labels.h"

#include <algorithm>

#include "wick/base/text.h"
#include "wick/data/labels/composed.h"
#include "wick/data/labels/image_lookup.h"
#include "wick/data/labels/labelled_splits.h"

namespace wick::data {
namespace {

/// What is left of the name without its ending and its number, which may also stand in front.
std::string label_in_name(std::string_view name) {
  constexpr std::string_view digits = "0123456789";
  constexpr std::string_view marks = " ._-(";
  std::string_view stem = image_stem(name);
  // Windows numbers its files as "cat (12)".
  const std::string_view bare = stem.substr(0, stem.size() - (stem.ends_with(')') ? 1 : 0));
  const size_t number = bare.find_last_not_of(digits) + 1;
  if (number < bare.size()) return std::string(io::trimmed(bare.substr(0, number), marks));
  const size_t after_number = stem.find_first_not_of(digits);
  if (after_number == 0 || after_number == std::string_view::npos) return "";
  return std::string(io::trimmed(stem.substr(after_number), marks));
}

}  // namespace

std::vector<FoundSplit> read_name_labels(const Folder& root) {
  LabelledSplits splits(root.path(), root.packed());
  for (const auto& [folder, role] : image_places(root)) {
    for (const std::string_view name : folder->images()) {
      const std::string path = folder->path_of(name);
      const std::string label = label_in_name(composed(name));
      // An unlabelled split has names such as "12.jpg", "test_12.jpg" or "img_12.jpg".
      const bool is_held_out = role == Role::val || role == Role::test;
      if (label.empty() || (is_held_out && names_no_class(label) && split_name(label).role != Role::train)) {
        splits.add_unlabelled(
            role, path,
            path + ": its name is not a label and a number, as cat.12.jpg is; rename or remove it");
      } else {
        splits.add(role, path, label, "their names");
      }
    }
  }
  const CellLabels labels = split_cells(splits.cells());
  std::vector<FoundSplit> found = std::move(splits).finish(labels);
  if (found.empty()) fail(root.op(), "{}: it has no images with labels in their names", root.path());
  return found;
}

}  // namespace wick::data
