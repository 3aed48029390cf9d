#include "wick/data/image_list.h"

#include <algorithm>
#include <map>

#include "wick/data/images/image_files.h"
#include "wick/tensor/check.h"

namespace wick::data {
namespace {

/// The deepest folder that holds all the files, so that a set's fingerprint survives a move.
std::string common_folder(const std::vector<std::filesystem::path>& files) {
  std::string_view common = files.front().native();
  for (const std::filesystem::path& file : files)
    common = common.substr(0, std::ranges::mismatch(common, file.native()).in1 - common.begin());
  const size_t slash = common.rfind('/');
  return slash == std::string_view::npos ? "" : std::string(common.substr(0, std::max<size_t>(slash, 1)));
}

void take_multi_hot(const Tensor& targets, ImageIndex& index) {
  std::map<std::vector<int64_t>, int64_t> places;
  for (int64_t i = 0; i < targets.size(0); ++i) {
    std::vector<int64_t> set;
    for (int64_t label = 0; const double value : targets.select(0, i).to_vector<double>()) {
      if (value != 0 && value != 1)
        fail(index.op, "image {} has the target {}, but each must be 0 or 1", i, value);
      if (value == 1) set.push_back(label);
      ++label;
    }
    const auto [place, is_new] = places.emplace(set, std::ssize(places));
    if (is_new) index.label_sets.push_back(set);
    index.labels.push_back(place->second);
  }
}

ImageIndex index_list(const std::vector<std::filesystem::path>& files, const Tensor& targets,
                      const std::vector<std::string>& classes) {
  constexpr char op[] = "ImageList";
  check_defined(op, {"targets", targets});
  if (files.empty()) fail(op, "got no files, but needs at least one");
  const bool has_one_each = targets.dim() == 1 && targets.dtype() == DType::int64;
  if ((!has_one_each && targets.dim() != 2) || targets.size(0) != std::ssize(files)) {
    fail(op, "the targets are {} {}, but must be int64 [{}], or [{}, classes] for several labels",
         targets.dtype(), targets.shape(), files.size(), files.size());
  }
  ImageIndex index{.op = op, .root = common_folder(files), .labelled_by = "a list"};
  for (const std::filesystem::path& file : files) index.paths.add_path(file.native(), index.root);
  index.paths.shrink_to_fit();
  if (has_one_each) {
    index.labels = targets.to_vector<int64_t>();
    index.classes = classes_for_labels(op, index.labels, classes);
    return index;
  }
  if (targets.size(1) == 0 || (!classes.empty() && std::ssize(classes) != targets.size(1)))
    fail(op, "the targets are {}, but {} classes are named", targets.shape(), classes.size());
  take_multi_hot(targets, index);
  index.classes = classes_for_labels(op, {targets.size(1) - 1}, classes);
  return index;
}

}  // namespace

ImageList::ImageList(const std::vector<std::filesystem::path>& files, const Tensor& targets,
                     const ImageFolderOptions& options)
    : ImageDataset(open_index(index_list(files, targets, options.classes), options), options.transform) {}

}  // namespace wick::data
