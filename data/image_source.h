// Where an ImageDataset's bytes come from: memory or files.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "wick/data/image_dataset.h"
#include "wick/data/read_image.h"

namespace wick::data {

class ImageFile;

/// A source is thread-safe. Its callers have checked the indices.
class ImageSource {
 public:
  /// `labels` is a contiguous int64 [N] on the CPU, with values that index `classes`. If an image can have
  /// several labels, they index `label_sets`, which index `classes`.
  ImageSource(Tensor labels, std::vector<std::string> classes,
              std::vector<std::vector<int64_t>> label_sets = {})
      : labels_(std::move(labels)), classes_(std::move(classes)), label_sets_(std::move(label_sets)) {}
  virtual ~ImageSource() = default;
  ImageSource(const ImageSource&) = delete;
  ImageSource& operator=(const ImageSource&) = delete;

  static const ImageSource& of(const ImageDataset& dataset) { return *dataset.source_; }
  static ImageDataset as_dataset(std::shared_ptr<const ImageSource> source, Transform transform) {
    return {std::move(source), std::move(transform)};
  }

  const Tensor& labels() const { return labels_; }
  const std::vector<std::string>& classes() const { return classes_; }
  bool is_multilabel() const { return !label_sets_.empty(); }
  /// The image's classes, in rising order.
  std::span<const int64_t> classes_of(int64_t index) const;
  /// Fills the dense float32 `targets` with a row for each of `indices`.
  void write_multi_hot(std::span<const int64_t> indices, const Tensor& targets) const;

  /// uint8 [C, H, W], dense in the order H, W, C. It may be the source's own memory, so leave it as it is.
  virtual Tensor image(int64_t index) const = 0;
  /// The shape of image(index), if it is known without decoding.
  virtual std::optional<Shape> shape(int64_t index) const = 0;
  /// What an error calls the image: its path, or "image 7".
  virtual std::string name(int64_t index) const = 0;
  /// Every image, as channels-last uint8 [N, C, H, W], if they lie in memory so; otherwise undefined.
  virtual Tensor all_images() const { return {}; }
  /// The image's encoded bytes, which may lie in an archive. Images in memory have none.
  virtual ImageFile file(const std::string& op, int64_t index) const;
  virtual const std::vector<BadImage>& skipped() const;
  /// Whether every call of image() decodes a file of the disk, whose path name() gives.
  virtual bool decodes_at_each_use() const { return false; }
  /// With these options, read_image gives a file the pixels that image() would.
  virtual ReadImageOptions read_options() const { return {}; }
  /// Tells one sample from another. Checkpoints store it, so it must never change. The default is the CRC-32
  /// of the label, as 8 little-endian bytes, and then of row H / 2.
  virtual uint32_t fingerprint(int64_t index) const;
  /// A checksum of each image's file, whatever its name and label; none if the files were not checked.
  /// Checkpoints store these too.
  virtual std::span<const int64_t> file_checksums() const { return {}; }
  virtual std::string describe() const = 0;

 private:
  Tensor labels_;
  std::vector<std::string> classes_;
  std::vector<std::vector<int64_t>> label_sets_;
};

/// Checks that `labels` index `named`, and returns it. Without names, it returns "0", "1" and so on.
std::vector<std::string> classes_for_labels(std::string_view op, const std::vector<int64_t>& labels,
                                            std::vector<std::string> named = {});

/// A source over uint8 `images` [N, C, H, W], which are copied only if they are not channels-last. `origin`
/// is the file or folder that they came from, if any.
std::shared_ptr<const ImageSource> images_in_memory(const Tensor& images, const Tensor& labels,
                                                    std::vector<std::string> classes,
                                                    const std::string& origin);

}  // namespace wick::data
