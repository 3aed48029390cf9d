#include "wick/data/image_folder.h"

#include <fmt/format.h>

#include <map>

#include "wick/data/check_indices.h"
#include "wick/data/image_source.h"
#include "wick/data/images/decode.h"
#include "wick/data/images/exif.h"
#include "wick/data/images/folder_index.h"
#include "wick/data/images/image_cache.h"
#include "wick/tensor/cpu/parallel.h"
#include "wick/tensor/creation.h"

namespace wick::data {
namespace {

constexpr char op[] = "ImageFolder";
constexpr std::string_view way_out = "To leave out bad images, set skip_bad_images (--skip-bad-images)";

/// As the image is stored.
struct Sides {
  uint16_t height = 0;
  uint16_t width = 0;
  uint8_t orientation = 1;

  Sides() = default;
  Sides(int64_t height, int64_t width, int orientation)
      : height(height), width(width), orientation(orientation) {}
  explicit Sides(const DecodedImage& image)
      : Sides(image.pixels.size(1), image.pixels.size(2), image.orientation) {}
  bool operator==(const Sides&) const = default;
};
static_assert(longest_side <= UINT16_MAX);

/// What `error` has against the file. One about anything else, such as memory, is thrown on.
std::string reason_in(const Error& error, const std::string& path) {
  const std::string opening = fmt::format("{}: {}: ", op, path);
  if (!std::string_view(error.what()).starts_with(opening)) throw error;
  return error.what() + opening.size();
}

/// What opening every file showed.
struct Survey {
  /// For each good file; empty if none was opened.
  std::vector<Sides> sides;
  std::vector<BadImage> skipped;
};

Sides measure(const std::string& path, bool decodes) {
  ImageFile file(op, path);
  if (decodes) return Sides(decode_image(file));
  const ImageHeader header = check_image(file);
  return {header.height, header.width, header.orientation};
}

/// Takes the bad files out of `index`, or throws if they may not be skipped.
Survey survey_files(FolderIndex& index, bool skips) {
  constexpr int64_t cost_of_a_file = 2000;
  const int64_t count = index.paths.size();
  Survey survey{std::vector<Sides>(count), {}};
  std::map<int64_t, std::string> reasons;
  std::mutex mutex;
  cpu::parallel_for(count, cost_of_a_file, [&](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i) {
      const std::string path = index.paths[i];
      try {
        survey.sides[i] = measure(path, skips);
      } catch (const Error& error) {
        const std::scoped_lock lock(mutex);
        reasons.emplace(i, reason_in(error, path));
      }
    }
  });
  if (reasons.empty()) return survey;

  const auto& [first, first_reason] = *reasons.begin();
  if (std::ssize(reasons) == count)
    fail(op, "{}: {}. No image in the folder can be read", index.paths[first], first_reason);
  if (!skips) {
    fail(op, "{}: {}. Found bad so far: {} of {} images. {}", index.paths[first], first_reason,
         reasons.size(), count, way_out);
  }
  std::vector<int64_t> bad;
  for (const auto& [i, reason] : reasons) {
    bad.push_back(i);
    survey.skipped.push_back({index.paths[i], reason});
    index.labels[i] = -1;
  }
  index.paths.remove(bad);
  std::erase(index.labels, -1);
  std::erase(survey.sides, Sides());
  return survey;
}

std::string counted(int64_t count, std::string_view one, std::string_view many) {
  return fmt::format("{} {}", count, count == 1 ? one : many);
}

std::string summary(const std::filesystem::path& root, const FolderIndex& index, const Survey& survey,
                    bool turns) {
  std::string line = fmt::format("{} of {} in {}", counted(index.paths.size(), "image", "images"),
                                 counted(std::ssize(index.classes), "class", "classes"), root.string());
  if (index.ignored > 0) line += "; " + counted(index.ignored, "other file", "other files") + " ignored";
  if (!index.ignored_example.empty())
    line += ", such as " + std::filesystem::path(index.ignored_example).lexically_relative(root).string();
  const int64_t turned =
      std::ranges::count_if(survey.sides, [](Sides sides) { return sides.orientation != 1; });
  if (turned > 0)
    line += "; " + counted(turned, "EXIF rotation", "EXIF rotations") + (turns ? " applied" : " ignored");
  if (!survey.skipped.empty())
    line += "; " + counted(std::ssize(survey.skipped), "bad image", "bad images") + " skipped";
  return line;
}

class ImageFiles final : public ImageSource {
 public:
  ImageFiles(const std::filesystem::path& root, FolderIndex index, Survey survey,
             const ImageFolderOptions& options)
      : ImageSource(tensor(index.labels), index.classes),
        turns_(options.apply_exif_orientation),
        summary_(summary(root, index, survey, turns_)),
        paths_(std::move(index.paths)),
        survey_(std::move(survey)),
        cache_(options.cache_bytes) {}

  Tensor image(int64_t index) const override {
    Tensor image = cache_.find(index);
    if (image.defined()) return image;
    const DecodedImage decoded = decode(index);
    image = turns_ ? upright(decoded.pixels, decoded.orientation) : decoded.pixels;
    cache_.offer(index, image);
    return image;
  }

  std::optional<Shape> shape(int64_t index) const override {
    if (survey_.sides.empty()) return std::nullopt;
    const Sides sides = survey_.sides[index];
    return turns_ && swaps_sides(sides.orientation) ? Shape{3, sides.width, sides.height}
                                                    : Shape{3, sides.height, sides.width};
  }

  std::string name(int64_t index) const override { return paths_[index]; }
  bool applies_exif() const override { return turns_; }
  std::string describe() const override { return summary_; }
  const std::vector<BadImage>& skipped() const { return survey_.skipped; }

 private:
  DecodedImage decode(int64_t index) const {
    const std::string path = paths_[index];
    DecodedImage decoded{};
    try {
      ImageFile file(op, path);
      decoded = decode_image(file);
    } catch (const Error& error) {
      fail(op, "{}: {}. {}", path, reason_in(error, path), way_out);
    }
    // Callers may have made room for what shape() told them.
    if (!survey_.sides.empty() && Sides(decoded) != survey_.sides[index])
      fail(op, "{}: it has changed since the folder was opened; open the folder again", path);
    return decoded;
  }

  bool turns_;
  std::string summary_;
  PathList paths_;
  Survey survey_;
  mutable ImageCache cache_;
};

std::shared_ptr<const ImageSource> open_folder(const std::filesystem::path& root,
                                               const ImageFolderOptions& options) {
  if (options.cache_bytes < 0) fail(op, "cache_bytes is {}, but must not be negative", options.cache_bytes);
  FolderIndex index = index_folder(root, options.classes);
  Survey survey;
  if (options.check_files || options.skip_bad_images) survey = survey_files(index, options.skip_bad_images);
  return std::make_shared<ImageFiles>(root, std::move(index), std::move(survey), options);
}

}  // namespace

ImageFolder::ImageFolder(const std::filesystem::path& root, const ImageFolderOptions& options)
    : ImageDataset(open_folder(root, options), options.transform) {}

std::filesystem::path ImageFolder::path(int64_t index) const {
  check_indices(op, {&index, 1}, size());
  return ImageSource::of(*this).name(index);
}

const std::vector<BadImage>& ImageFolder::skipped() const {
  // Assigning through the base class can put other images here.
  static const std::vector<BadImage> none;
  const auto* files = dynamic_cast<const ImageFiles*>(&ImageSource::of(*this));
  return files != nullptr ? files->skipped() : none;
}

}  // namespace wick::data
