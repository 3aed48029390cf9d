#include "wick/train/checkpoint/seen_photos.h"

#include <algorithm>
#include <unordered_map>

#include "wick/data/images/image_file.h"
#include "wick/tensor/io/checkpoint_format.h"
#include "wick/train/checkpoint/trained_model.h"
#include "wick/train/out_folder.h"

namespace wick::training {

std::shared_ptr<const StoredRun> record_of_weights(const std::filesystem::path& run) {
  std::filesystem::path file = served_file("load", run);
  const std::optional<TrainedModel> weights = read_description(file);
  if (weights) file.replace_filename(checkpoint_name);
  if (!io::is_checkpoint_file(file, io::key_of_a_run)) return nullptr;
  StateDict record;
  for (const auto& [key, tensor] : load(file, {"run"})) record.set("run." + key, tensor);
  const auto stored = std::make_shared<const StoredRun>(record);
  const bool is_theirs =
      stored->state && (!weights || weights->samples_crc32 == samples_crc32(*stored->state));
  return is_theirs ? stored : nullptr;
}

Sides::Sides(const DatasetFingerprint& samples) {
  if (samples.contents.empty()) return;
  std::vector<bool> is_trained(samples.contents.size(), samples.subset.empty());
  for (const int64_t index : samples.subset) is_trained.at(index) = true;
  for (size_t i = 0; i < is_trained.size(); ++i)
    (is_trained[i] ? trained : held_out).push_back(samples.contents[i]);
  std::ranges::sort(trained);
  std::ranges::sort(held_out);
}

std::vector<int64_t> first_copies(const std::vector<const data::ImageDataset*>& sets) {
  std::vector<int64_t> checksums;
  for (const data::ImageDataset* set : sets)
    std::ranges::copy(data::ImageSource::of(*set).file_checksums(), std::back_inserter(checksums));
  std::ranges::sort(checksums);
  std::vector<int64_t> firsts;
  std::unordered_map<size_t, int64_t> by_bytes;
  for (const data::ImageDataset* set : sets) {
    const data::ImageSource& source = data::ImageSource::of(*set);
    const std::span<const int64_t> own = source.file_checksums();
    for (int64_t i = 0; i < set->size(); ++i) {
      int64_t& first = firsts.emplace_back(std::ssize(firsts));
      // A checksum may cover only parts of a file, so it just tells which files are worth reading whole.
      if (own.empty() || std::ranges::equal_range(checksums, own[i]).size() < 2) continue;
      data::ImageFile file = source.file("open_photos", i);
      first = by_bytes.emplace(std::hash<std::string_view>()(file.whole()), first).first->second;
    }
  }
  return firsts;
}

}  // namespace wick::training
