#include "wick/cli/unseen_images.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "wick/base/argument_parser.h"
#include "wick/base/op_error.h"
#include "wick/cli/text.h"
#include "wick/data/cifar.h"
#include "wick/data/indices.h"
#include "wick/data/open_images.h"
#include "wick/data/subset.h"
#include "wick/train/checkpoint/seen_photos.h"
#include "wick/train/checkpoint/trained_model.h"
#include "wick/train/photos.h"

namespace wick::cli {
namespace {

namespace fs = std::filesystem;
using training::DatasetFingerprint;
using training::Sides;
using training::StoredRun;

bool was_on(const StoredRun& stored, const std::string& flag) {
  return training::value_of(stored.settings, flag) == "on";
}

/// As seen from here. It is empty if the run was not given the flag.
fs::path stored_path(const StoredRun& stored, const std::string& flag) {
  const fs::path path = training::value_of(stored.settings, flag);
  return path.empty() || stored.directory == fs::current_path() ? path : stored.directory / path;
}

/// A run in format 1 did not list its photos, so they are opened as for resuming it.
training::Photos reopen(const std::shared_ptr<const StoredRun>& stored, const fs::path& run,
                        const fs::path& data, const data::Transform& transform) {
  const training::Settings& settings = stored->settings;
  training::Flags flags;
  flags.data = data;
  flags.out = training::served_file("eval", run).parent_path();
  flags.seed = parse_number<uint64_t>(training::value_of(settings, "--seed")).value_or(0);
  flags.stored = stored;
  return training::open_photos(
      flags,
      {.train_transform = transform,
       .test_transform = transform,
       .val = stored_path(*stored, "--val"),
       .val_fraction = parse_number<double>(training::value_of(settings, "--val-fraction")).value_or(0),
       .skip_bad_images = was_on(*stored, "--skip-bad-images")});
}

/// Null unless the run may be one on CIFAR, and `path` holds that.
std::shared_ptr<const data::Dataset> cifar_test_set(const fs::path& path,
                                                    const training::Classifier& classifier) {
  const std::vector<std::string>& classes = classifier.classes();
  if (!fs::is_directory(path) && !path.filename().string().starts_with("cifar-")) return nullptr;
  const data::StandardSetOptions options{classifier.preprocessing()};
  try {
    if (classes.size() == 10) return std::make_shared<data::Cifar10>(path, data::Split::test, options);
    if (classes.size() == 100) return std::make_shared<data::Cifar100>(path, data::Split::test, options);
    return nullptr;
  } catch (const NotFoundError&) {
    return nullptr;
  }
}

class UnseenFinder {
 public:
  UnseenFinder(const fs::path& run, const training::Classifier& classifier, DataFlags flags)
      : run_(run),
        classifier_(classifier),
        flags_(std::move(flags)),
        stored_(training::record_of_weights(run)) {
    if (stored_) own_data_ = stored_path(*stored_, "--data");
    if (flags_.data.empty() && own_data_.empty())
      throw args::BadCommandLine("--data is needed, since the run does not say which images it held out");
    if (flags_.data.empty() && !fs::exists(own_data_))
      throw Error("the run's own data, " + own_data_.string() + ", is not there; give --data");
    if (flags_.data.empty()) flags_.data = own_data_;
    std::error_code absent;
    is_own_ = fs::equivalent(flags_.data, own_data_, absent);
  }

  UnseenImages find() {
    if (const auto cifar = cifar_test_set(flags_.data, classifier_))
      return {cifar, {is_own_ ? "this is the test split of the run's own data" : cannot_tell()}};
    if (!stored_) return {open(data::WhichSplits::scored), {cannot_tell()}};
    const std::optional<DatasetFingerprint>& samples = stored_->state->samples;
    if (!samples) return find_for_format_1();
    const Sides sides(*samples);
    if (!is_own_) return without_trained(open(data::WhichSplits::scored), sides);
    if (!sides.held_out.empty()) return held_out_part(sides);
    return as_own(without_trained(open(data::WhichSplits::train_and_scored), sides));
  }

 private:
  static std::string cannot_tell() {
    return "the run cannot tell whether it trained on any of these images; if it did, the scores are too "
           "high";
  }

  static UnseenImages as_own(UnseenImages unseen) {
    unseen.notes.insert(unseen.notes.begin(), "these are the images that the run held out from training");
    return unseen;
  }

  [[noreturn]] void refuse_all() const {
    throw Error(fmt::format("the run held out none of the images in {}; give --data with others",
                            flags_.data.string()));
  }

  /// The training split if only that is asked for, and otherwise the first one to score on.
  std::shared_ptr<const data::Dataset> open(data::WhichSplits which) const {
    const data::ReadImageOptions reading = classifier_.read_options().value_or(data::ReadImageOptions());
    data::OpenImagesOptions options{.images = {.transform = classifier_.preprocessing(),
                                               .classes = classifier_.classes(),
                                               .skip_bad_images = flags_.skip_bad_images,
                                               .apply_exif_orientation = reading.apply_exif_orientation,
                                               .drop_alpha = reading.drop_alpha,
                                               .white_level = reading.white_level},
                                    .splits = which,
                                    .labels = flags_.labels,
                                    .labels_from_names = flags_.labels_from_names,
                                    .multilabel = classifier_.task() == training::Task::multilabel};
    if (is_own_) {
      options.images.skip_bad_images = flags_.skip_bad_images || was_on(*stored_, "--skip-bad-images");
      options.val = stored_path(*stored_, "--val");
      options.no_splits = was_on(*stored_, "--no-splits");
      if (options.labels.empty() && !options.labels_from_names) {
        options.labels = stored_path(*stored_, "--labels");
        options.labels_from_names = was_on(*stored_, "--labels-from-names");
      }
    }
    const auto [train, val, test] = data::open_images(flags_.data, options);
    const std::optional<data::ImageDataset>& chosen = which == data::WhichSplits::train ? train
                                                      : val                             ? val
                                                                                        : test;
    if (!chosen) refuse_all();
    const data::ImageDataset& images = *chosen;
    for (const auto& [file, why] : images.skipped()) print_error("skipped " + file.string() + ": " + why);
    if (images.is_multilabel() && !options.multilabel)
      throw Error("the images in " + flags_.data.string() + " have several labels, but the run gives one");
    // This refuses a file whose pixels depend on what the run does not know.
    for (int64_t i = 0; !classifier_.read_options() && i < images.size(); ++i)
      classifier_.prepare(images.name(i));
    return std::make_shared<data::ImageDataset>(images);
  }

  /// The places in `images` of those whose checksum is among `checksums`, and of the others.
  static std::array<std::vector<int64_t>, 2> sort_out(const data::Dataset& images,
                                                      const std::vector<int64_t>& checksums) {
    const DatasetFingerprint now = DatasetFingerprint::of(images);
    std::array<std::vector<int64_t>, 2> places;
    for (int64_t i = 0; i < images.size(); ++i) {
      const int64_t checksum = now.contents.at(now.subset.empty() ? i : now.subset[i]);
      places[std::ranges::binary_search(checksums, checksum) ? 0 : 1].push_back(i);
    }
    return places;
  }

  UnseenImages without_trained(const std::shared_ptr<const data::Dataset>& images, const Sides& sides) const {
    if (sides.trained.empty()) return {images, {cannot_tell()}};
    const auto [trained, others] = sort_out(*images, sides.trained);
    if (trained.empty()) return {images};
    if (others.empty())
      throw Error(
          fmt::format("the run trained on all of the {}; give --data with others", images->describe()));
    return {
        std::make_shared<data::Subset>(images, others),
        {fmt::format("left out {} that the run trained on, such as {}", counted(std::ssize(trained), "image"),
                     training::name_of_sample(*images, trained.front()))}};
  }

  /// An image that was edited since may have been trained on, so only those known to be held out count.
  UnseenImages held_out_part(const Sides& sides) const {
    const auto all = open(data::WhichSplits::train);
    const auto [held_out, others] = sort_out(*all, sides.held_out);
    if (held_out.empty()) refuse_all();
    UnseenImages unseen = as_own(without_trained(std::make_shared<data::Subset>(all, held_out), sides));
    const std::vector<int64_t> unknown = sort_out(data::Subset(all, others), sides.trained)[1];
    if (!unknown.empty()) {
      unseen.notes.push_back(fmt::format("left out {} added or changed since the run, such as {}",
                                         counted(std::ssize(unknown), "image"),
                                         training::name_of_sample(*all, others[unknown.front()])));
    }
    return unseen;
  }

  UnseenImages find_for_format_1() const {
    training::Photos photos;
    try {
      photos = reopen(stored_, run_, own_data_, classifier_.preprocessing());
    } catch (const Error& error) {
      if (is_own_) throw Error(reason(error));
      return {open(data::WhichSplits::scored), {cannot_tell()}};
    }
    const Sides sides(DatasetFingerprint::of(*photos.train));
    if (!is_own_) return without_trained(open(data::WhichSplits::scored), sides);
    if (!photos.test) refuse_all();
    return as_own(without_trained(photos.test, sides));
  }

  const fs::path& run_;
  const training::Classifier& classifier_;
  DataFlags flags_;
  std::shared_ptr<const StoredRun> stored_;
  fs::path own_data_;
  bool is_own_ = false;
};

}  // namespace

UnseenImages open_unseen(const fs::path& run, const training::Classifier& classifier, DataFlags flags) {
  if (classifier.classes().empty())
    throw Error(
        "the run has no names for its classes, so labels cannot be matched to them; train with "
        "RunOptions::classes");
  return UnseenFinder(run, classifier, std::move(flags)).find();
}

}  // namespace wick::cli
