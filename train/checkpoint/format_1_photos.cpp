#include "wick/train/checkpoint/format_1_photos.h"

#include <sys/stat.h>

#include <algorithm>
#include <cmath>
#include <set>

#include "wick/base/text.h"
#include "wick/data/images/folder_index.h"
#include "wick/data/subset.h"
#include "wick/tensor/check.h"
#include "wick/train/logs/metrics_file.h"
#include "wick/train/out_folder.h"

namespace wick::training {
namespace {

/// Whether a photo was here when `checkpoint` was written, and a folder of them has changed since. Data that
/// was copied as a whole has no such photo.
bool has_changed_since(const data::ImageDataset& photos, const std::filesystem::path& checkpoint) {
  const auto status_of = [](const std::filesystem::path& path) {
    struct stat status{};
    stat(path.c_str(), &status);
    return status;
  };
  const time_t saved = status_of(checkpoint).st_mtime;
  bool was_here = false;
  std::set<std::filesystem::path> folders;
  for (int64_t i = 0; i < photos.size(); ++i) {
    // A copy can keep its mtime, but its ctime tells when it arrived.
    was_here = was_here || status_of(photos.name(i)).st_ctime <= saved;
    folders.insert(std::filesystem::path(photos.name(i)).parent_path());
  }
  return was_here &&
         std::ranges::any_of(folders, [&](const auto& folder) { return status_of(folder).st_mtime > saved; });
}

}  // namespace

data::SplitIndices format_1_split(const data::ImageDataset& photos, double fraction, const Flags& flags) {
  const int64_t held =
      std::clamp<int64_t>(std::llround(fraction * static_cast<double>(photos.size())), 1, photos.size() - 1);
  const auto [rest, part] = data::random_split(photos, {photos.size() - held, held}, flags.seed);
  if (const std::filesystem::path checkpoint = flags.out / checkpoint_name;
      has_changed_since(photos, checkpoint)) {
    fail("--resume",
         "the data has changed since the checkpoint, so photos that were trained on could be scored. Start a "
         "new run or, if the photos are the same, touch {}",
         checkpoint.string());
  }
  const std::vector<TestRecord> tests = read_history(flags.out).tests;
  if (!tests.empty() && tests.back().samples != held) {
    fail("--resume",
         "the data has changed: other photos would be held out than the run was scored on. Put the "
         "data back as it was, or start a new run");
  }
  return {rest.indices(), part.indices()};
}

void check_format_1_split(const DatasetFingerprint& now, const data::Dataset& dataset) {
  const data::ImageDataset* images = images_of(dataset);
  if (now.subset.empty() || images == nullptr || data::ImageSource::of(*images).all_images().defined())
    return;
  const std::vector<std::string> extensions = data::torchvision_extensions();
  for (int64_t i = 0; i < now.size; ++i) {
    const std::string path = data::ImageSource::of(*images).name(i);
    if (std::ranges::count(extensions, io::lower_case(std::filesystem::path(path).extension().string())) > 0)
      continue;
    fail("--resume", "{} was no sample when the run began, and would change its split; move it away", path);
  }
}

}  // namespace wick::training
