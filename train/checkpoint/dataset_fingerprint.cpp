#include "wick/train/checkpoint/dataset_fingerprint.h"

#include <algorithm>
#include <numeric>

#include "wick/data/indices.h"
#include "wick/tensor/check.h"

namespace wick::training {
namespace {

/// A text such as "; cat/7.jpg is new, renamed or changed".
std::string first_newcomer(std::vector<int64_t> before, const std::vector<int64_t>& now,
                           const data::ImageDataset& images) {
  std::ranges::sort(before);
  const auto is_new = [&](int64_t fingerprint) { return !std::ranges::binary_search(before, fingerprint); };
  const auto found = std::ranges::find_if(now, is_new);
  if (found == now.end()) return "";
  return fmt::format("; {} is new, renamed or changed",
                     data::ImageSource::of(images).name(found - now.begin()));
}

}  // namespace

const data::ImageDataset* images_of(const data::Dataset& dataset) {
  return dynamic_cast<const data::ImageDataset*>(&data::unwrap_subsets(dataset));
}

std::string name_of_sample(const data::Dataset& dataset, int64_t index) {
  data::unwrap_subsets(dataset, {&index, 1});
  const data::ImageDataset* const images = images_of(dataset);
  return images != nullptr ? data::ImageSource::of(*images).name(index) : fmt::format("sample {}", index);
}

data::Loader with_options(const data::Loader& loader, const data::LoaderOptions& options) {
  return data::Loader({std::make_shared<data::Loader>(loader), &loader.dataset()}, options);
}

bool are_numbers(const std::vector<std::string>& classes) {
  int64_t label = 0;
  return std::ranges::all_of(classes,
                             [&](const std::string& name) { return name == std::to_string(label++); });
}

DatasetFingerprint DatasetFingerprint::of(const data::Dataset& dataset) {
  const data::Dataset& whole = data::unwrap_subsets(dataset);
  DatasetFingerprint record{.size = whole.size()};
  if (&whole != &dataset) {
    record.subset.resize(dataset.size());
    std::iota(record.subset.begin(), record.subset.end(), 0);
    data::unwrap_subsets(dataset, record.subset);
  }
  if (const data::ImageDataset* images = images_of(dataset)) {
    for (int64_t i = 0; i < record.size; ++i)
      record.fingerprints.push_back(data::ImageSource::of(*images).fingerprint(i));
    const std::span<const int64_t> checksums = data::ImageSource::of(*images).file_checksums();
    record.contents.assign(checksums.begin(), checksums.end());
  }
  return record;
}

void DatasetFingerprint::check_unchanged(const DatasetFingerprint& now, const data::Dataset& dataset) const {
  constexpr std::string_view way_out = "Put the data back as it was, or start a new run";
  const bool has_fingerprints = !fingerprints.empty() && !now.fingerprints.empty();
  if (size != now.size || (has_fingerprints && fingerprints != now.fingerprints)) {
    fail("--resume", "the data has changed: the run began with {} samples, and there are now {}{}. {}", size,
         now.size,
         has_fingerprints ? first_newcomer(fingerprints, now.fingerprints, *images_of(dataset)) : "",
         way_out);
  }
  if (subset != now.subset)
    fail("--resume", "the data is split in another way than when the run began. {}", way_out);
}

}  // namespace wick::training
