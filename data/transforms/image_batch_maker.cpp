#include "wick/data/batch_maker.h"
#include "wick/data/image_source.h"
#include "wick/tensor/check.h"
#include "wick/tensor/generator.h"
#include "wick/tensor/layout.h"
#include "wick/tensor/view.h"

namespace wick::data {
namespace {

class ImageBatchMaker final : public BatchMaker {
 public:
  ImageBatchMaker(ImageDataset dataset, std::optional<DType> dtype)
      : dataset_(std::move(dataset)), dtype_(dtype) {}

  std::vector<Tensor> prepare(const Order& order, const Staging& staging) const override {
    const ImageSource& source = ImageSource::of(dataset_);
    const int64_t count = std::ssize(order.indices);
    const Tensor labels = staging({count}, DType::int64);
    Tensor images;
    for (int64_t i = 0; i < count; ++i) {
      const OwnSequence sequence(order.keys[i]);
      const Tensor image = dataset_.get(order.indices[i])[0];
      if (i == 0) {
        const DType dtype = is_floating(image.dtype()) ? dtype_.value_or(image.dtype()) : image.dtype();
        images = view::permute(staging({count, image.size(1), image.size(2), image.size(0)}, dtype), {0, 3, 1, 2});
      }
      const Tensor place = view::select(images, 0, i);
      if (image.shape() != place.shape()) {
        fail("Loader", "{} is {} but {} is {}; add Resize({{height, width}}) to the transform",
             source.name(order.indices[0]), place.shape(), source.name(order.indices[i]), image.shape());
      }
      copy_into(place, image);
      labels.data<int64_t>()[i] = source.labels().data<int64_t>()[order.indices[i]];
    }
    return {images, labels};
  }

 private:
  ImageDataset dataset_;
  std::optional<DType> dtype_;
};

}  // namespace

std::unique_ptr<BatchMaker> image_batch_maker(const ImageDataset& dataset, std::span<const int64_t> /*indices*/,
                                              Device /*device*/, std::optional<DType> dtype) {
  return std::make_unique<ImageBatchMaker>(dataset, dtype);
}

}  // namespace wick::data
