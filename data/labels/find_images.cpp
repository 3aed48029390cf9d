#include "wick/data/labels/find_images.h"

#include "wick/data/images/find_splits.h"
#include "wick/data/images/folder_index.h"

namespace wick::data {

FoundImages find_images(const std::filesystem::path& path, const OpenImagesOptions& options) {
  if (!options.labels.empty() || options.labels_from_names)
    fail("open_images", "only class folders can be read");
  FoundImages found{std::make_shared<Folder>("open_images", path, options.images.extensions)};
  const Folder& root = *found.tree;
  const auto add = [&](Role role, const Folder* folder, const std::vector<std::string>& own = {}) {
    if (folder == nullptr) return;
    found.splits.push_back({role, folder, [=](const std::vector<std::string>& classes) {
                              return index_folder(*folder, classes.empty() ? own : classes);
                            }});
  };
  if (options.no_splits) {
    add(Role::train, &root, names_of(root.filled()));
    return found;
  }
  const Layout layout = find_layout(root);
  add(Role::train, layout.train);
  add(Role::val, layout.val);
  add(Role::test, layout.test);
  return found;
}

}  // namespace wick::data
