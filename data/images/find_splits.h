// Which folders of a data set are splits, which are classes, and which only wrap others.
#pragma once

#include <set>

#include "wick/data/images/folder_tree.h"

namespace wick::data {

/// The end of a message about images that lie in no class folders.
inline constexpr std::string_view other_labels_hint =
    "open_images can also take labels from a CSV file (--labels), or from names such as cat.12.jpg "
    "(--labels-from-names)";

struct Layout {
  /// The root, or what it wraps.
  const Folder* top;
  /// Each split holds class folders, or is null. `train` is `top` if the classes lie at the top.
  const Folder* train;
  const Folder* val = nullptr;
  const Folder* test = nullptr;
  /// The splits, labelled or not, that lie in `train` beside its classes.
  std::vector<const Folder*> beside{};
};

/// Throws if the folders can be read in two ways.
Layout find_layout(const Folder& root);

/// Goes down from `folder` through lone folders, to the first that holds one of `classes` with images in it.
/// It returns null if there is none.
const Folder* holder_of(const Folder& folder, const std::set<std::string>& classes);

}  // namespace wick::data
