// Where an ImageDataset's bytes come from: memory or files.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "wick/data/image_dataset.h"
#include "wick/data/read_image.h"

namespace wick::data {

/// A source is thread-safe. Its callers have checked the indices.
class ImageSource {
 public:
  /// `labels` is a contiguous int64 [N] on the CPU, with values that index `classes`.
  ImageSource(Tensor labels, std::vector<std::string> classes)
      : labels_(std::move(labels)), classes_(std::move(classes)) {}
  virtual ~ImageSource() = default;
  ImageSource(const ImageSource&) = delete;
  ImageSource& operator=(const ImageSource&) = delete;

  static const ImageSource& of(const ImageDataset& dataset) { return *dataset.source_; }

  const Tensor& labels() const { return labels_; }
  const std::vector<std::string>& classes() const { return classes_; }

  /// uint8 [C, H, W], dense in the order H, W, C. It may be the source's own memory, so leave it as it is.
  virtual Tensor image(int64_t index) const = 0;
  /// The shape of image(index), if it is known without decoding.
  virtual std::optional<Shape> shape(int64_t index) const = 0;
  /// What an error calls the image: its path, or "image 7".
  virtual std::string name(int64_t index) const = 0;
  /// Every image, as channels-last uint8 [N, C, H, W], if they lie in memory so; otherwise undefined.
  virtual Tensor all_images() const { return {}; }
  /// Whether every call of image() decodes the file that name() gives.
  virtual bool decodes_at_each_use() const { return false; }
  /// With these options, read_image gives a file the pixels that image() would.
  virtual ReadImageOptions read_options() const { return {}; }
  /// Tells one sample from another. Checkpoints store it, so it must never change. The default is the CRC-32
  /// of the label, as 8 little-endian bytes, and then of row H / 2.
  virtual uint32_t fingerprint(int64_t index) const;
  virtual std::string describe() const = 0;

 private:
  Tensor labels_;
  std::vector<std::string> classes_;
};

/// A source over uint8 `images` [N, C, H, W], which are copied only if they are not channels-last. `origin`
/// is the file or folder that they came from, if any.
std::shared_ptr<const ImageSource> images_in_memory(const Tensor& images, const Tensor& labels,
                                                    std::vector<std::string> classes,
                                                    const std::string& origin);

}  // namespace wick::data
