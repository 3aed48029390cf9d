#include "wick/train/photos.h"

#include <algorithm>
#include <iostream>
#include <numeric>

#include "wick/base/utf8.h"
#include "wick/data/images/folder_index.h"
#include "wick/data/open_images.h"
#include "wick/data/subset.h"
#include "wick/dist/host_collectives.h"
#include "wick/tensor/check.h"
#include "wick/tensor/creation.h"
#include "wick/train/checkpoint/format_1_photos.h"
#include "wick/train/checkpoint/seen_photos.h"
#include "wick/train/out_folder.h"

namespace wick::training {
namespace {

/// So many tell an accuracy to within a point, and more would be lost to training.
constexpr double most_held_out_by_default = 10'000;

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
data::SplitIndices stored_split(const data::ImageDataset& photos, const DatasetFingerprint& stored) {
  DatasetFingerprint now = DatasetFingerprint::of(photos);
  now.subset = stored.subset;
  stored.check_unchanged(now, photos);
  std::vector<int64_t> all(photos.size());
  std::iota(all.begin(), all.end(), 0);
  std::vector<int64_t> trained = stored.subset;
  std::ranges::sort(trained);
  data::SplitIndices split{stored.subset, {}};
  std::ranges::set_difference(all, trained, std::back_inserter(split.held_out));
  return split;
}

bool has_stored_split(const RunState* stored) {
  return stored != nullptr && stored->samples && !stored->samples->subset.empty();
}

/// The sorted checksums of the photos that the weights to start from have trained on.
std::vector<int64_t> seen_before(const Flags& flags, const PhotoOptions& options) {
  const std::filesystem::path& start = flags.init.empty() ? options.pretrained : flags.init;
  if (start.empty() || flags.resumes_checkpoint()) return {};
  std::vector<int64_t> seen;
  std::error_code absent;
  const bool is_file = std::filesystem::is_regular_file(start, absent);
  if (flags.world.rank() == 0 && (is_file || std::filesystem::exists(start / checkpoint_name, absent))) {
    const std::shared_ptr<const StoredRun> earlier = record_of_weights(start);
    if (earlier && earlier->state->samples) seen = Sides(*earlier->state->samples).trained;
  }
  return dist::broadcast_state(flags.world, {{"seen", tensor(seen)}}).at("seen").to_vector<int64_t>();
}

/// Copies of one photo all follow the first, unless that would leave a class nothing to train on.
data::SplitIndices keep_copies_together(const data::ImageDataset& photos, const data::SplitIndices& drawn) {
  const data::ImageSource& source = data::ImageSource::of(photos);
  const std::vector<int64_t> first = first_copies({&photos});
  std::vector<bool> is_held(photos.size());
  for (const int64_t index : drawn.held_out) is_held[index] = true;
  std::vector<bool> is_learnt(photos.classes().size());
  for (const bool of_held : {false, true}) {
    for (int64_t index = 0; index < photos.size(); ++index) {
      const std::span<const int64_t> labels = source.classes_of(index);
      if (of_held && !std::ranges::all_of(labels, [&](int64_t label) { return is_learnt[label]; }))
        is_held[first[index]] = false;
      for (const int64_t label : labels) is_learnt[label] = is_learnt[label] || !is_held[first[index]];
    }
  }
  data::SplitIndices split;
  for (int64_t index = 0; index < photos.size(); ++index)
    (is_held[first[index]] ? split.held_out : split.train).push_back(index);
  return split;
}

data::SplitIndices draw_split(const data::ImageDataset& photos, double fraction, uint64_t seed,
                              const std::vector<int64_t>& seen) {
  std::vector<int64_t> to_train;
  const std::span<const int64_t> checksums = data::ImageSource::of(photos).file_checksums();
  for (int64_t index = 0; index < std::ssize(checksums); ++index) {
    if (std::ranges::binary_search(seen, checksums[index])) to_train.push_back(index);
  }
  return keep_copies_together(photos, data::stratified_indices(photos, fraction, seed, to_train));
}

std::shared_ptr<const data::Dataset> without_copies(const data::ImageDataset& scored,
                                                    const data::ImageDataset& trained, const Flags& flags) {
  const std::vector<int64_t> first = first_copies({&trained, &scored});
  std::vector<int64_t> unseen;
  for (int64_t index = 0; index < scored.size(); ++index) {
    if (first[trained.size() + index] >= trained.size()) unseen.push_back(index);
  }
  const int64_t copies = scored.size() - std::ssize(unseen);
  if (copies == 0) return std::make_shared<data::ImageDataset>(scored);
  if (unseen.empty()) fail("--data", "all of the {} to score on are also training photos", scored.describe());
  if (flags.world.rank() == 0)
    std::cerr << fmt::format("left out {} of the photos to score on, which are also training photos\n",
                             copies);
  return std::make_shared<data::Subset>(scored, std::move(unseen));
}

/// Nothing is held out if the result's `held_out` is empty.
data::SplitIndices hold_out(const data::ImageSplits& splits, const PhotoOptions& options, const Flags& flags,
                            const RunState* stored, const std::vector<int64_t>& seen) {
  const data::ImageDataset& photos = *splits.train;
  if (options.val_fraction == 0 && options.default_val_fraction == 0) return {};
  if (has_stored_split(stored)) return stored_split(photos, *stored->samples);
  if (options.val_fraction > 0) {
    if (stored != nullptr && !stored->samples) return format_1_split(photos, options.val_fraction, flags);
    data::SplitIndices split = draw_split(photos, options.val_fraction, flags.seed, seen);
    if (!split.held_out.empty()) return split;
    fail("--val-fraction", "none can be held out of {}, as no class has two images{}", photos.describe(),
         seen.empty() ? " that differ" : " of which one is new to the weights");
  }
  // A resumed run that held nothing out has trained on every photo.
  if (stored != nullptr || !flags.eval || splits.val || splits.test) return {};
  const double enough = most_held_out_by_default / static_cast<double>(photos.size());
  return draw_split(photos, std::min(options.default_val_fraction, enough), flags.seed, seen);
}

data::ImageSplits open_splits(const Flags& flags, const PhotoOptions& options, const RunState* stored) {
  const bool holds_out =
      options.val_fraction > 0 || (options.default_val_fraction > 0 && has_stored_split(stored));
  data::OpenImagesOptions opening{
      .images = folder_options(flags, options, stored),
      .splits = flags.eval && !holds_out ? data::WhichSplits::train_and_scored : data::WhichSplits::train,
      .labels = options.labels,
      .labels_from_names = options.labels_from_names,
      .no_splits = options.no_splits,
      .val = options.val};
  if (stored != nullptr && !options.no_splits && took_every_folder(*stored, flags.data)) {
    opening.images.classes = stored->classes;
    opening.no_splits = true;
  }
  data::ImageSplits splits = data::open_images(flags.data, opening);
  for (const auto* split : {&splits.train, &splits.val, &splits.test}) {
    if (!*split || flags.world.rank() != 0) continue;
    for (const auto& [path, reason] : (*split)->skipped())
      std::cerr << io::printable("skipped " + path.string() + ": " + reason) + "\n";
  }
  return splits;
}

Tensor targets_of(const data::ImageDataset& photos, const std::vector<int64_t>& indices) {
  const data::ImageSource& source = data::ImageSource::of(photos);
  if (source.is_multilabel()) {
    Tensor targets = empty({std::ssize(indices), std::ssize(photos.classes())}, {.dtype = DType::float32});
    source.write_multi_hot(indices, targets);
    return targets;
  }
  std::vector<int64_t> labels = indices;
  for (int64_t& label : labels) label = source.classes_of(label).front();
  return tensor(labels);
}

}  // namespace

Photos open_photos(const Flags& flags, const PhotoOptions& options) {
  for (const double fraction : {options.val_fraction, options.default_val_fraction}) {
    if (!(fraction >= 0 && fraction < 1))
      fail("--val-fraction", "it is {}, but must be from 0 to below 1", fraction);
  }
  const RunState* stored = flags.stored && flags.stored->state ? &*flags.stored->state : nullptr;
  const std::vector<int64_t> seen = seen_before(flags, options);
  // Rank 0 goes first, so that a bad file is reported once.
  const dist::RankZeroFirst in_turn(flags.world);
  const data::ImageSplits splits = open_splits(flags, options, stored);
  const data::ImageDataset& photos = *splits.train;
  const data::ImageDataset plain = photos.with_transform(options.test_transform);
  Photos result{.classes = photos.classes(), .is_multilabel = photos.is_multilabel()};

  data::SplitIndices split = hold_out(splits, options, flags, stored, seen);
  if (!split.held_out.empty()) {
    result.targets = targets_of(photos, split.train);
    result.train = std::make_shared<data::Subset>(photos, split.train);
    result.plain_train = std::make_shared<data::Subset>(plain, std::move(split.train));
    if (flags.eval) result.test = std::make_shared<data::Subset>(plain, std::move(split.held_out));
    return result;
  }
  result.targets = photos.targets();
  result.train = std::make_shared<data::ImageDataset>(photos);
  result.plain_train = std::make_shared<data::ImageDataset>(plain);
  if (const auto& given = splits.val ? splits.val : splits.test) {
    const data::ImageDataset scored = given->with_transform(options.test_transform);
    result.test = options.skip_copies ? without_copies(scored, photos, flags)
                                      : std::make_shared<data::ImageDataset>(scored);
  }
  return result;
}

}  // namespace wick::training
