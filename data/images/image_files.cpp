#include "wick/data/images/image_files.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "wick/base/bytes.h"
#include "wick/base/checksum.h"
#include "wick/data/images/check_files.h"
#include "wick/data/images/decode.h"
#include "wick/data/images/exif.h"
#include "wick/data/images/image_cache.h"
#include "wick/tensor/check.h"
#include "wick/tensor/creation.h"

namespace wick::data {
namespace {

std::string counted(int64_t count, std::string_view one, std::string_view many) {
  return fmt::format("{} {}", count, count == 1 ? one : many);
}

std::string summary(const ImageIndex& index, const CheckedFiles& checked, bool turns) {
  std::string line = fmt::format("{} of {}", counted(index.paths.size(), "image", "images"),
                                 counted(std::ssize(index.classes), "class", "classes"));
  if (!index.root.empty()) line += " in " + index.root;
  if (!index.labelled_by.empty()) line += ", labelled by " + index.labelled_by;
  if (!index.label_sets.empty()) line += "; an image can have several labels";
  if (!index.left_out.empty())
    line += fmt::format("; {}/ left out, as no class", fmt::join(index.left_out, "/ and "));
  if (index.ignored > 0) line += "; " + counted(index.ignored, "other file", "other files") + " ignored";
  if (!index.ignored_example.empty())
    line +=
        ", such as " + std::filesystem::path(index.ignored_example).lexically_relative(index.root).string();
  const int64_t turned =
      std::ranges::count_if(checked.sides, [](StoredSize sides) { return sides.orientation != 1; });
  if (turned > 0)
    line += "; " + counted(turned, "EXIF rotation", "EXIF rotations") + (turns ? " applied" : " ignored");
  if (checked.white_level) line += fmt::format("; 16-bit images have white at {}", *checked.white_level);
  if (!checked.skipped.empty())
    line += "; " + counted(std::ssize(checked.skipped), "bad image", "bad images") + " skipped";
  return line;
}

class ImageFiles final : public ImageSource {
 public:
  ImageFiles(ImageIndex index, CheckedFiles checked, const ImageFolderOptions& options)
      : ImageSource(tensor(index.labels), index.classes, index.label_sets),
        op_(index.op),
        reading_{options.apply_exif_orientation, options.drop_alpha,
                 options.white_level ? options.white_level : checked.white_level},
        summary_(summary(index, checked, options.apply_exif_orientation)),
        root_(with_slash(index.root)),
        are_folders_labels_(index.labelled_by.empty()),
        paths_(std::move(index.paths)),
        checked_(std::move(checked)),
        has_cache_(options.cache_bytes > 0),
        cache_(options.cache_bytes) {}

  Tensor image(int64_t index) const override {
    Tensor image = cache_.find(index);
    if (image.defined()) return image;
    const DecodedImage decoded = decode(index);
    image = reading_.apply_exif_orientation ? upright(decoded.pixels, decoded.header.orientation)
                                            : decoded.pixels;
    cache_.offer(index, image);
    return image;
  }

  std::optional<Shape> shape(int64_t index) const override {
    if (checked_.sides.empty()) return std::nullopt;
    const StoredSize sides = checked_.sides[index];
    const Size2d size = reading_.apply_exif_orientation ? sides.upright() : Size2d(sides.height, sides.width);
    return Shape{3, size.height, size.width};
  }

  std::string name(int64_t index) const override { return paths_[index]; }
  ImageFile file(const std::string& op, int64_t index) const override { return paths_.open(op, index); }
  bool decodes_at_each_use() const override { return !has_cache_ && !paths_.is_packed(); }
  ReadImageOptions read_options() const override { return reading_; }

  /// The CRC-32 of the path below the root, then of the labels unless the path tells them, and then, if the
  /// files were checked, of its checksum.
  uint32_t fingerprint(int64_t index) const override {
    const std::string path = paths_[index];
    uint32_t crc = io::crc32_of(std::string_view(path).substr(path.starts_with(root_) ? root_.size() : 0));
    if (!are_folders_labels_) {
      for (const int64_t label : classes_of(index)) crc = io::crc32_of(io::packed(label), crc);
    }
    return checked_.checksums.empty() ? crc : io::crc32_of(io::packed(checked_.checksums[index]), crc);
  }

  std::span<const int64_t> file_checksums() const override { return checked_.checksums; }
  std::string describe() const override { return summary_; }
  const std::vector<BadImage>& skipped() const override { return checked_.skipped; }

 private:
  DecodedImage decode(int64_t index) const {
    const std::string path = paths_[index];
    DecodedImage decoded{};
    try {
      ImageFile file = paths_.open(op_, index);
      decoded = decode_image(file, reading_.drop_alpha, reading_.white_level.value_or(full_white_level));
    } catch (const FileError& error) {
      refuse_bad_image(op_, error);
    }
    // Callers may have made room for what shape() told them.
    if (!checked_.sides.empty() && StoredSize(decoded.header) != checked_.sides[index])
      fail(op_, "{}: it has changed since the folder was opened; open the folder again", path);
    if (decoded.header.is_16_bit && !reading_.white_level) {
      fail(op_,
           "{}: it has 16 bits, but the set has no scale for such images; set check_files or white_level",
           path);
    }
    return decoded;
  }

  std::string op_;
  ReadImageOptions reading_;
  std::string summary_;
  std::string root_;
  bool are_folders_labels_;
  PathList paths_;
  CheckedFiles checked_;
  bool has_cache_;
  mutable ImageCache cache_;
};

}  // namespace

std::shared_ptr<const ImageSource> open_index(ImageIndex index, const ImageFolderOptions& options) {
  if (options.cache_bytes < 0)
    fail(index.op, "cache_bytes is {}, but must not be negative", options.cache_bytes);
  check_white_level(index.op, options.white_level);
  CheckedFiles checked = check_files(index, options);
  return std::make_shared<ImageFiles>(std::move(index), std::move(checked), options);
}

}  // namespace wick::data
