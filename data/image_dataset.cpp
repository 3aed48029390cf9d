#include "wick/data/image_dataset.h"

#include <fmt/format.h>

#include "wick/base/bytes.h"
#include "wick/base/checksum.h"
#include "wick/data/image_source.h"
#include "wick/data/indices.h"
#include "wick/tensor/creation.h"
#include "wick/tensor/layout.h"

namespace wick::data {
namespace {

constexpr std::string_view op = "ImageDataset";
constexpr int64_t most_classes = int64_t{1} << 24;

class ImagesInMemory final : public ImageSource {
 public:
  ImagesInMemory(const Tensor& images, const Tensor& labels, std::vector<std::string> classes,
                 std::string origin)
      : ImageSource(labels, std::move(classes)),
        images_(in_format(images, MemoryFormat::channels_last)),
        origin_(std::move(origin)) {}

  Tensor image(int64_t index) const override { return images_.select(0, index); }
  std::optional<Shape> shape(int64_t /*index*/) const override {
    return Shape{images_.size(1), images_.size(2), images_.size(3)};
  }
  std::string name(int64_t index) const override { return fmt::format("image {}", index); }
  Tensor all_images() const override { return images_; }
  std::string describe() const override {
    return fmt::format("{} images{}{}", images_.size(0), origin_.empty() ? "" : " in ", origin_);
  }

 private:
  Tensor images_;
  std::string origin_;
};

std::shared_ptr<const ImageSource> from_tensors(const Tensor& images, const Tensor& labels) {
  check_defined(op, {"images", images});
  check_defined(op, {"labels", labels});
  if (images.dim() != 4 || images.dtype() != DType::uint8 || !images.device().is_cpu()) {
    fail(op, "the images are {} {} on {}, but must be uint8 [N, C, H, W] on the CPU", images.dtype(),
         images.shape(), images.device());
  }
  if (images.size(1) == 0 || images.size(2) == 0 || images.size(3) == 0)
    fail(op, "the images are {}, but each needs at least one pixel", images.shape());
  if (labels.shape() != Shape{images.size(0)} || labels.dtype() != DType::int64) {
    fail(op, "the labels are {} {}, but must be int64 [{}]", labels.dtype(), labels.shape(), images.size(0));
  }
  const std::vector<int64_t> values = labels.to_vector<int64_t>();
  std::vector<std::string> classes;
  for (size_t i = 0; i < values.size(); ++i) {
    if (values[i] < 0 || values[i] >= most_classes)
      fail(op, "image {} has the label {}, but labels go from 0 to {}", i, values[i], most_classes - 1);
    while (std::ssize(classes) <= values[i]) classes.push_back(std::to_string(classes.size()));
  }
  return images_in_memory(images, tensor(values), std::move(classes), "");
}

}  // namespace

uint32_t ImageSource::fingerprint(int64_t index) const {
  const Tensor pixels = image(index);
  const size_t row_bytes = pixels.size(0) * pixels.size(2);
  const char* const row = static_cast<const char*>(pixels.data_ptr()) + pixels.size(1) / 2 * row_bytes;
  return io::crc32_of({row, row_bytes}, io::crc32_of(io::packed(labels_.data<int64_t>()[index])));
}

std::shared_ptr<const ImageSource> images_in_memory(const Tensor& images, const Tensor& labels,
                                                    std::vector<std::string> classes,
                                                    const std::string& origin) {
  return std::make_shared<ImagesInMemory>(images, labels, std::move(classes), origin);
}

ImageDataset::ImageDataset(const Tensor& images, const Tensor& labels, Transform transform)
    : ImageDataset(from_tensors(images, labels), std::move(transform)) {}

ImageDataset::ImageDataset(std::shared_ptr<const ImageSource> source, Transform transform)
    : source_(std::move(source)), transform_(std::move(transform)) {}

int64_t ImageDataset::size() const { return source_->labels().numel(); }

Sample ImageDataset::get(int64_t index) const {
  check_indices(op, {&index, 1}, size());
  // Copied, so that neither a Lambda nor the caller can change the set.
  return {transform_(copy_of(source_->image(index))), full({}, source_->labels().data<int64_t>()[index])};
}

std::string ImageDataset::describe() const { return source_->describe(); }

const std::vector<std::string>& ImageDataset::classes() const { return source_->classes(); }

Tensor ImageDataset::targets() const { return copy_of(source_->labels()); }

ImageDataset ImageDataset::with_transform(Transform transform) const {
  return {source_, std::move(transform)};
}

}  // namespace wick::data
