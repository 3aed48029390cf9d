#include "wick/data/images/folder_index.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <map>

#include "wick/data/images/find_splits.h"
#include "wick/tensor/check.h"

namespace wick::data {

namespace {

class Indexer {
 public:
  Indexer(const Folder& root, const std::vector<std::string>& classes)
      : root_(root),
        has_given_classes_(!classes.empty()),
        index_{.op = std::string(root.op()), .classes = classes, .paths = PathList(root.packed())} {
    for (const std::string& name : classes) {
      if (!labels_.emplace(name, std::ssize(labels_)).second)
        fail(index_.op, "the option classes has \"{}\" twice", name);
    }
  }

  ImageIndex run() && {
    const Folder& top = find_classes(root_);
    index_.root = top.path();
    ignore(top.contents().others, top.contents().other_example, top);
    const std::vector<std::string_view> loose = top.images();
    if (!loose.empty()) ignore(std::ssize(loose), loose[0], top);
    for (const Folder& folder : top.contents().folders) {
      if (std::ranges::count(index_.left_out, folder.name()) == 0) add_class(folder);
    }
    if (!has_images_ && !loose.empty()) {
      fail(index_.op,
           "{}: the path is one level off: it holds images, such as {}, but no class folders of them; give "
           "its parent, or put the images in one folder for each class; {}",
           index_.root, loose[0], other_labels_hint);
    }
    check_classes();
    index_.paths.shrink_to_fit();
    return std::move(index_);
  }

 private:
  bool is_given(const Folder* folder) const { return labels_.contains(folder->name()); }

  const Folder& find_classes(const Folder& root) {
    // A folder that is among the classes given is one, whatever it looks like.
    const Folder* named = holder_of(root, {index_.classes.begin(), index_.classes.end()});
    if (named != nullptr &&
        std::ranges::all_of(named->filled(), [&](auto* folder) { return is_given(folder); }))
      return *named;

    const Layout layout = find_layout(named != nullptr ? *named : root);
    if (layout.train != layout.top) {
      fail(
          index_.op,
          "{}: the path is one level off: its folders ({}) are parts of a data set, not classes; give one of "
          "them, such as {}, or if they are the classes, name them in the option classes",
          layout.top->path(), listed(names_of(layout.top->filled())), layout.train->path());
    }
    if (named != nullptr && layout.top != named) return *named;
    for (const Folder* split : layout.beside) {
      if (!is_given(split)) index_.left_out.push_back(split->name());
    }
    return *layout.top;
  }

  void ignore(int64_t count, std::string_view example, const Folder& folder) {
    index_.ignored += count;
    if (example.empty()) return;
    std::string path = folder.path_of(example);
    if (index_.ignored_example.empty() || path < index_.ignored_example)
      index_.ignored_example = std::move(path);
  }

  void walk(const Folder& folder, std::vector<const Folder*>& with_images) {
    const Folder::Contents& contents = folder.contents();
    ignore(contents.others, contents.other_example, folder);
    for (const Folder& inner : contents.folders) walk(inner, with_images);
    if (contents.image_count > 0) with_images.push_back(&folder);
  }

  void add_class(const Folder& folder) {
    const std::string& name = folder.name();
    std::vector<const Folder*> with_images;
    walk(folder, with_images);
    if (with_images.empty()) return empty_.push_back(name);
    has_images_ = true;
    if (!has_given_classes_) {
      labels_.emplace(name, std::ssize(labels_));
      index_.classes.push_back(name);
    }
    if (!labels_.contains(name)) return unknown_.push_back(name);

    // Whole paths are sorted, so "a b" comes between "a" and "a/c".
    std::ranges::sort(with_images, before_in_python, &Folder::path);
    for (const Folder* inner : with_images) {
      index_.paths.enter(inner->path());
      for (const std::string_view image : inner->images()) index_.paths.add(image);
    }
    index_.labels.resize(index_.paths.size(), labels_.at(name));
  }

  void check_classes() const {
    const std::string& example = index_.ignored_example;
    std::string sought;
    if (!root_.extensions().empty()) {
      sought = fmt::format("; an image's name ends in one of {}", fmt::join(root_.extensions(), " "));
      if (!example.empty()) sought += ", unlike " + example;
    } else if (!example.empty()) {
      sought = fmt::format("; {} is no image", example);
    }
    if (!has_images_) fail(index_.op, "{}: it has no class folders with images{}", index_.root, sought);
    if (!empty_.empty() && !has_given_classes_) {
      fail(index_.op,
           "{}: some class folders have no images ({}); fill or remove them, or name the classes in the "
           "option classes{}",
           index_.root, listed(empty_), sought);
    }
    if (!unknown_.empty()) {
      fail(index_.op, "{}: some folders ({}) are not among the classes given ({}); rename or remove them",
           index_.root, listed(unknown_), listed(index_.classes));
    }
  }

  const Folder& root_;
  bool has_given_classes_;
  bool has_images_ = false;
  std::map<std::string, int64_t> labels_;
  /// The class folders that have no images, and those that have images but no label.
  std::vector<std::string> empty_, unknown_;
  ImageIndex index_;
};

}  // namespace

ImageIndex index_folder(const Folder& root, const std::vector<std::string>& classes) {
  return Indexer(root, classes).run();
}

std::vector<std::string> torchvision_extensions() {
  return {".jpg", ".jpeg", ".png", ".ppm", ".bmp", ".pgm", ".tif", ".tiff", ".webp"};
}

}  // namespace wick::data
