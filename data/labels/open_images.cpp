#include "wick/data/open_images.h"

#include "wick/data/images/image_files.h"
#include "wick/data/labels/find_images.h"

namespace wick::data {
namespace {

ImageDataset open_split(ImageIndex index, const ImageFolderOptions& options, bool multilabel) {
  if (multilabel) index.make_multilabel();
  return ImageSource::as_dataset(open_index(std::move(index), options), options.transform);
}

/// Opens a split with the classes and the white level of the one that was opened `first`.
ImageDataset open_beside(const ImageDataset& first, const FoundSplit& split, ImageFolderOptions options) {
  const ImageIndex index = split.index(first.classes());
  ImageDataset images = open_split(index, options, first.is_multilabel());
  if (images.is_multilabel() && !first.is_multilabel())
    fail(index.op, "the images in {} have several labels, but those for training have one each", index.root);
  const int64_t level = first.white_level().value_or(0);
  const int64_t own_level = images.white_level().value_or(level);
  if (level == 0 || own_level == level) return images;
  if (own_level > level) {
    fail(index.op,
         "the 16-bit images in {} need a white of {}, but those for training only {}; set white_level to "
         "scale "
         "all alike (--white-level {}), or to {} to clip",
         index.root, own_level, level, own_level, level);
  }
  options.white_level = level;
  return open_split(index, options, first.is_multilabel());
}

/// Leaves `val` and `test`, or the whole set as `test` if it has neither.
void keep_scored(std::vector<FoundSplit>& splits) {
  if (splits.front().role != Role::train) return;
  if (splits.size() == 1) {
    splits.front().role = Role::test;
  } else {
    splits.erase(splits.begin());
  }
}

}  // namespace

ImageSplits open_images(const std::filesystem::path& path, const OpenImagesOptions& options) {
  FoundImages found = find_images(path, options);
  std::vector<FoundSplit>& splits = found.splits;
  if (options.splits == WhichSplits::scored) {
    keep_scored(splits);
  } else if (splits.front().role != Role::train) {
    if (splits.size() > 1)
      fail("open_images", "{}: it has labelled splits to score on, but none to train on", path.string());
    splits.front().role = Role::train;
  }

  ImageSplits opened;
  const auto place_of = [&](Role role) -> std::optional<ImageDataset>& {
    return role == Role::train ? opened.train : role == Role::val ? opened.val : opened.test;
  };
  const ImageDataset& first = place_of(splits.front().role)
                                  .emplace(open_split(splits.front().index(options.images.classes),
                                                      options.images, options.multilabel));
  if (options.splits == WhichSplits::train) return opened;
  if (opened.train && !options.val.empty()) {
    OpenImagesOptions scoring{options.images, WhichSplits::scored, {}, options.labels_from_names};
    scoring.images.classes = first.classes();
    FoundImages other = find_images(options.val, scoring);
    keep_scored(other.splits);
    opened.val = open_beside(first, other.splits.front(), options.images);
    return opened;
  }
  const size_t count = options.splits == WhichSplits::train_and_scored ? 2 : splits.size();
  for (size_t i = 1; i < std::min(count, splits.size()); ++i)
    place_of(splits[i].role) = open_beside(first, splits[i], options.images);
  return opened;
}

}  // namespace wick::data
