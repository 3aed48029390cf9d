// Checking a set's files before training: their sizes, their white level, and which are bad.
#pragma once

#include "wick/data/image_folder.h"
#include "wick/data/images/decode.h"
#include "wick/data/images/exif.h"
#include "wick/data/images/image_index.h"

namespace wick::data {

/// An image's size as it is stored, in few bytes.
struct StoredSize {
  uint16_t height = 0;
  uint16_t width = 0;
  uint8_t orientation = 1;

  StoredSize() = default;
  explicit StoredSize(const ImageHeader& header)
      : height(header.height), width(header.width), orientation(header.orientation) {}
  Size2d upright() const { return swaps_sides(orientation) ? Size2d(width, height) : Size2d(height, width); }
  bool operator==(const StoredSize&) const = default;
};

struct CheckedFiles {
  /// The size of each file, or nothing if they were not opened.
  std::vector<StoredSize> sides;
  /// With `check_files`, a checksum of each file, which is never 0 for a good file.
  std::vector<int64_t> checksums;
  std::vector<BadImage> skipped;
  /// It is found if the options give none, and there are 16-bit images.
  std::optional<int64_t> white_level;
};

/// It is called for each good file, on several threads at once.
using VisitImage = std::function<void(int64_t index, ImageFile& file, const DecodedImage& image)>;

/// Opens every file. A bad one keeps its place in `sides` and `checksums`, with zeros.
CheckedFiles open_files(const ImageIndex& index, const ImageFolderOptions& options,
                        const VisitImage& visit = {});

/// Opens as much as the options ask for. Takes the bad files out of `index`, or throws if they may not be
/// skipped.
CheckedFiles check_files(ImageIndex& index, const ImageFolderOptions& options);

/// Throws `error`, which reading the file gave, with the way out.
[[noreturn]] void refuse_bad_image(std::string_view op, const FileError& error);

}  // namespace wick::data
