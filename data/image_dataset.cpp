#include "wick/data/image_dataset.h"

#include <fmt/format.h>

#include <numeric>

#include "wick/base/bytes.h"
#include "wick/base/checksum.h"
#include "wick/data/image_source.h"
#include "wick/data/images/image_file.h"
#include "wick/data/images/pixel_lease.h"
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
  return images_in_memory(images, tensor(values), classes_for_labels(op, values), "");
}

}  // namespace

std::vector<std::string> classes_for_labels(std::string_view op, const std::vector<int64_t>& labels,
                                            std::vector<std::string> named) {
  const int64_t count = named.empty() ? most_classes : std::ssize(named);
  for (size_t i = 0; i < labels.size(); ++i) {
    if (labels[i] < 0 || labels[i] >= count)
      fail(op, "image {} has the label {}, but labels go from 0 to {}", i, labels[i], count - 1);
    while (std::ssize(named) <= labels[i]) named.push_back(std::to_string(named.size()));
  }
  return named;
}

std::span<const int64_t> ImageSource::classes_of(int64_t index) const {
  const int64_t* const label = labels_.data<int64_t>() + index;
  return is_multilabel() ? std::span(label_sets_[*label]) : std::span(label, 1);
}

void ImageSource::write_multi_hot(std::span<const int64_t> indices, const Tensor& targets) const {
  auto* row = targets.data<float>();
  std::fill_n(row, targets.numel(), 0);
  for (const int64_t index : indices) {
    for (const int64_t label : classes_of(index)) row[label] = 1;
    row += classes_.size();
  }
}

ImageFile ImageSource::file(const std::string& op, int64_t index) const { return {op, name(index)}; }

const std::vector<BadImage>& ImageSource::skipped() const {
  static const std::vector<BadImage> none;
  return none;
}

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
  const PixelLease lease;
  // Copied, so that neither a Lambda nor the caller can change the set.
  const Tensor image = transform_(copy_of(source_->image(index)));
  if (!is_multilabel()) return {image, full({}, source_->labels().data<int64_t>()[index])};
  const Tensor target = empty({std::ssize(classes())}, {.dtype = DType::float32});
  source_->write_multi_hot({&index, 1}, target);
  return {image, target};
}

std::string ImageDataset::describe() const { return source_->describe(); }

const std::vector<std::string>& ImageDataset::classes() const { return source_->classes(); }

bool ImageDataset::is_multilabel() const { return source_->is_multilabel(); }

Tensor ImageDataset::targets() const {
  if (!is_multilabel()) return copy_of(source_->labels());
  std::vector<int64_t> all(size());
  std::iota(all.begin(), all.end(), 0);
  Tensor targets = empty({size(), std::ssize(classes())}, {.dtype = DType::float32});
  source_->write_multi_hot(all, targets);
  return targets;
}

std::string ImageDataset::name(int64_t index) const {
  check_indices(op, {&index, 1}, size());
  return source_->name(index);
}

const std::vector<BadImage>& ImageDataset::skipped() const { return source_->skipped(); }

std::optional<int64_t> ImageDataset::white_level() const { return source_->read_options().white_level; }

ImageDataset ImageDataset::with_transform(Transform transform) const {
  return {source_, std::move(transform)};
}

}  // namespace wick::data
