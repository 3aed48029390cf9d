#include "wick/data/images/check_files.h"

#include <fmt/format.h>

#include <bitset>
#include <map>
#include <mutex>

#include "wick/base/bytes.h"
#include "wick/base/checksum.h"
#include "wick/data/images/decode.h"
#include "wick/tensor/cpu/parallel.h"

namespace wick::data {
namespace {

constexpr std::string_view way_out = "To leave out bad images, set skip_bad_images (--skip-bad-images)";

static_assert(longest_side <= UINT16_MAX && most_image_file_bytes <= UINT32_MAX);

/// Judges by a few files, since `check_files` is turned off where opening them all is slow.
bool seems_16_bit(const PathList& paths) {
  const auto is_16_bit = [](ImageFile& file) { return read_image_header(file).is_16_bit; };
  return any_sampled_file(paths.size(), [&](int64_t i) { return paths.open({}, i); }, is_16_bit);
}

/// The result has no pixels, unless they are needed to vouch for the file or to find the white level.
DecodedImage examine(ImageFile& file, const ImageFolderOptions& options) {
  if (!options.skip_bad_images) {
    const ImageHeader header = check_image(file);
    if (!header.is_16_bit || options.white_level) return {{}, header};
  }
  return decode_image(file, options.drop_alpha);
}

/// Whether the bytes have so few values that they may be a background, which other images share.
bool is_plain(std::string_view bytes) {
  std::bitset<256> values;
  for (const char byte : bytes) values.set(static_cast<uint8_t>(byte));
  return values.count() < 32;
}

/// A few samples stand for a large file, but only if they show detail. Checkpoints store the result.
int64_t checksum_of(ImageFile& file) {
  constexpr int64_t sample_size = 1024;
  const int64_t size = file.size();
  bool needs_all = size <= 16 * sample_size;
  std::string samples = io::packed(size);
  for (int64_t quarter = 1; quarter < 4 && !needs_all; ++quarter) {
    const std::string_view sample = file.bytes(size * quarter / 4, sample_size);
    needs_all = is_plain(sample);
    samples += sample;
  }
  if (needs_all) return io::short_sha256_of(file.whole()) | 1;
  // A PNG file ends with a checksum of all its pixels.
  samples += file.bytes(size - sample_size, sample_size);
  return io::short_sha256_of(samples) | 1;
}

/// `largest` has each file's largest 16-bit sample, or -1 if it has no such samples.
std::optional<int64_t> find_white_level(std::vector<int32_t> largest, const ImageIndex& index) {
  const int64_t brightest = std::ranges::max_element(largest) - largest.begin();
  const int32_t top = largest[brightest];
  if (top < 0) return std::nullopt;

  // One file of another kind, or with a hot pixel, must not darken the whole set.
  const int64_t level = white_level_for(top);
  std::erase(largest, -1);
  std::ranges::sort(largest);
  const int32_t usual = largest[(largest.size() * 9 - 1) / 10];
  if (white_level_for(usual) <= level / 16) {
    fail(index.op,
         "{}: its values reach {}, but nine in ten of the 16-bit images stay within {}, and would be almost "
         "black on its scale; remove the images that are so bright, or set white_level to {}, which clips "
         "them",
         index.paths[brightest], top, usual, white_level_for(usual));
  }
  return level;
}

}  // namespace

CheckedFiles open_files(const ImageIndex& index, const ImageFolderOptions& options, const VisitImage& visit) {
  const PathList& paths = index.paths;
  constexpr int64_t cost_of_a_file = 2000;
  CheckedFiles checked;
  checked.sides.resize(paths.size());
  checked.checksums.resize(options.check_files ? paths.size() : 0);
  std::vector<int32_t> largest(paths.size(), -1);
  std::map<int64_t, BadImage> bad;
  std::mutex mutex;
  cpu::parallel_for(paths.size(), cost_of_a_file, [&](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i) {
      try {
        ImageFile file = paths.open(index.op, i);
        const DecodedImage image = examine(file, options);
        if (options.check_files) checked.checksums[i] = checksum_of(file);
        if (visit) visit(i, file, image);
        checked.sides[i] = StoredSize(image.header);
        if (image.header.is_16_bit) largest[i] = static_cast<int32_t>(image.largest);
      } catch (const FileError& error) {
        const std::scoped_lock lock(mutex);
        bad[i] = {error.path, error.reason};
      }
    }
  });
  for (const auto& [i, image] : bad) checked.skipped.push_back(image);
  if (!options.white_level) checked.white_level = find_white_level(std::move(largest), index);
  return checked;
}

CheckedFiles check_files(ImageIndex& index, const ImageFolderOptions& options) {
  if (!options.check_files && !options.skip_bad_images && (options.white_level || !seems_16_bit(index.paths)))
    return {};
  CheckedFiles checked = open_files(index, options);
  if (checked.skipped.empty()) return checked;

  const auto& [path, reason] = checked.skipped.front();
  if (std::ssize(checked.skipped) == index.paths.size())
    fail(index.op, "{}: {}. No image in the folder can be read", path.string(), reason);
  if (!options.skip_bad_images) {
    fail(index.op, "{}: {}. Found bad so far: {} of {} images. {}", path.string(), reason,
         checked.skipped.size(), index.paths.size(), way_out);
  }
  std::vector<int64_t> bad;
  for (int64_t i = 0; i < index.paths.size(); ++i) {
    if (checked.sides[i] == StoredSize()) index.labels[bad.emplace_back(i)] = -1;
  }
  index.paths.remove(bad);
  std::erase(index.labels, -1);
  std::erase(checked.sides, StoredSize());
  std::erase(checked.checksums, 0);
  return checked;
}

void refuse_bad_image(std::string_view op, const FileError& error) {
  fail(op, "{}: {}. {}", error.path.string(), error.reason, way_out);
}

}  // namespace wick::data
