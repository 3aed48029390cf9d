#include "wick/train/photos.h"

#include <algorithm>
#include <iostream>
#include <numeric>

#include "wick/base/utf8.h"
#include "wick/data/image_folder.h"
#include "wick/data/images/folder_index.h"
#include "wick/data/images/folder_tree.h"
#include "wick/data/subset.h"
#include "wick/tensor/check.h"
#include "wick/train/checkpoint/format_1_photos.h"
#include "wick/train/checkpoint/stored_run.h"

namespace wick::training {
namespace {

/// Format 1 took each folder of `root` for a class, whatever its name.
bool took_every_folder(const RunState& stored, const std::filesystem::path& root) {
  const auto is_there = [&](const std::string& name) { return std::filesystem::is_directory(root / name); };
  return stored.began_in_format_1 && std::ranges::all_of(stored.classes, is_there);
}

data::ImageFolderOptions folder_options(const Flags& flags, const PhotoOptions& options,
                                        const RunState* stored) {
  data::ReadImageOptions reading{flags.fix_quirks || options.apply_exif, !flags.fix_quirks};
  if (options.white_level != 0) reading.white_level = options.white_level;
  if (stored != nullptr) reading = stored->read_options.value_or(reading);
  const bool lists_as_torchvision = !flags.fix_quirks || (stored != nullptr && stored->began_in_format_1);
  return {.transform = options.train_transform,
          .skip_bad_images = options.skip_bad_images,
          .apply_exif_orientation = reading.apply_exif_orientation,
          .drop_alpha = reading.drop_alpha,
          .white_level = reading.white_level,
          .extensions = lists_as_torchvision ? data::torchvision_extensions() : std::vector<std::string>()};
}

/// The indices mean nothing unless the photos are the same, so that is checked before they are used.
SplitIndices stored_split(const data::ImageFolder& photos, const DatasetFingerprint& stored) {
  DatasetFingerprint now = DatasetFingerprint::of(photos);
  now.subset = stored.subset;
  stored.check_unchanged(now, photos);
  std::vector<int64_t> all(photos.size());
  std::iota(all.begin(), all.end(), 0);
  std::vector<int64_t> trained = stored.subset;
  std::ranges::sort(trained);
  SplitIndices split{stored.subset, {}};
  std::ranges::set_difference(all, trained, std::back_inserter(split.held_out));
  return split;
}

SplitIndices hold_out(const data::ImageFolder& photos, double fraction, const Flags& flags,
                      const RunState* stored) {
  if (stored != nullptr && !stored->samples) return format_1_split(photos, fraction, flags);
  if (stored != nullptr && !stored->samples->subset.empty()) return stored_split(photos, *stored->samples);
  const auto [rest, part] = data::stratified_split(photos, fraction, flags.seed);
  return {rest.indices(), part.indices()};
}

}  // namespace

Photos open_photos(const Flags& flags, const PhotoOptions& options) {
  if (!(options.val_fraction >= 0 && options.val_fraction < 1))
    fail("--val-fraction", "it is {}, but must be from 0 to below 1", options.val_fraction);
  const RunState* stored = flags.stored && flags.stored->state ? &*flags.stored->state : nullptr;
  data::ImageFolderOptions opening = folder_options(flags, options, stored);
  const auto open = [&](const std::filesystem::path& folder) {
    data::ImageFolder photos(folder, opening);
    for (const auto& [path, reason] : photos.skipped()) {
      if (flags.world.rank() == 0)
        std::cerr << io::printable("skipped " + path.string() + ": " + reason) + "\n";
    }
    return photos;
  };

  // Rank 0 goes first, so that a bad file is reported once.
  const dist::RankZeroFirst in_turn(flags.world);
  if (stored != nullptr && took_every_folder(*stored, flags.data)) opening.classes = stored->classes;
  if (options.no_splits)
    opening.classes = data::names_of(data::Folder("--data", flags.data, opening.extensions).filled());
  const data::Splits splits =
      opening.classes.empty() ? data::find_splits(flags.data) : data::Splits{flags.data};
  const data::ImageFolder photos = open(splits.train);
  Photos result{.train = std::make_shared<data::ImageFolder>(photos), .classes = photos.classes()};
  if (options.val_fraction > 0) {
    SplitIndices split = hold_out(photos, options.val_fraction, flags, stored);
    result.train = std::make_shared<data::Subset>(photos, std::move(split.train));
    if (flags.eval) {
      result.test = std::make_shared<data::Subset>(photos.with_transform(options.test_transform),
                                                   std::move(split.held_out));
    }
    return result;
  }
  const std::filesystem::path scored =
      options.val.empty() ? splits.val.value_or(splits.test.value_or("")) : options.val;
  opening.transform = options.test_transform;
  opening.classes = photos.classes();
  if (!flags.eval || scored.empty()) return result;
  data::ImageFolder test = open(scored);
  const int64_t level = photos.white_level().value_or(0);
  if (const int64_t own_level = test.white_level().value_or(level); level > 0 && own_level != level) {
    if (own_level > level) {
      fail(
          "--data",
          "the 16-bit images in {} need a white of {}, but those for training only {}; give --white-level {} "
          "to scale all alike, or {} to clip",
          scored.string(), own_level, level, own_level, level);
    }
    opening.white_level = level;
    test = data::ImageFolder(scored, opening);
  }
  result.test = std::make_shared<data::ImageFolder>(test);
  return result;
}

}  // namespace wick::training
