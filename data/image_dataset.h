// Labelled images: what Mnist, Cifar10, Cifar100, ImageFolder and ImageList all are.
#pragma once

#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "wick/data/dataset.h"
#include "wick/data/transforms.h"

namespace wick::data {

/// This type is internal.
class ImageSource;

struct BadImage {
  std::filesystem::path path;
  std::string reason;
};

/// A sample is a transformed image and an int64 label or, if an image can have several labels, a float32
/// [classes] with a 1 for each. Copies share the images.
class ImageDataset : public Dataset {
 public:
  /// uint8 images [N, C, H, W] and int64 labels [N], on the CPU. The classes are named "0", "1" and so on.
  ImageDataset(const Tensor& images, const Tensor& labels, Transform transform = ToTensor());

  int64_t size() const final;
  Sample get(int64_t index) const final;
  std::string describe() const final;

  /// The name of each label.
  const std::vector<std::string>& classes() const;
  bool is_multilabel() const;
  /// Every sample's label, as int64 [N], or as float32 [N, classes] if an image can have several.
  Tensor targets() const;
  /// What messages call the image: its path, "archive/member", or "image 7".
  std::string name(int64_t index) const;
  /// What `skip_bad_images` left out.
  const std::vector<BadImage>& skipped() const;
  /// The level that was given, or else the one that was found if the set has 16-bit images.
  std::optional<int64_t> white_level() const;
  const Transform& transform() const { return transform_; }
  /// The same images, transformed in another way.
  [[nodiscard]] ImageDataset with_transform(Transform transform) const;

 protected:
  ImageDataset(std::shared_ptr<const ImageSource> source, Transform transform);

 private:
  friend class ImageSource;

  std::shared_ptr<const ImageSource> source_;
  Transform transform_;
};

enum class Split : uint8_t { train, test };

/// The options of MNIST, CIFAR and the other sets that can be downloaded.
struct StandardSetOptions {
  Transform transform = ToTensor();
  /// Fetches the set into the folder, unless it is there already.
  bool download = false;
};

}  // namespace wick::data
