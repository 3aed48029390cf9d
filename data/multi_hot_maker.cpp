#include "wick/data/multi_hot_maker.h"

namespace wick::data {
namespace {

class MultiHotMaker final : public BatchMaker {
 public:
  MultiHotMaker(std::unique_ptr<BatchMaker> images, ImageDataset dataset, bool is_on_cpu)
      : images_(std::move(images)), dataset_(std::move(dataset)), is_on_cpu_(is_on_cpu) {}

  std::vector<Tensor> prepare(const BatchIndices& samples, const Staging& staging) const override {
    std::vector<Tensor> parts = images_->prepare(samples, staging);
    // On the way to a GPU, the labels' tensor also carries the samples' parameters.
    if (is_on_cpu_) parts.pop_back();
    parts.push_back(staging({std::ssize(samples.indices), std::ssize(dataset_.classes())}, DType::float32));
    ImageSource::of(dataset_).write_multi_hot(samples.indices, parts.back());
    return parts;
  }

  Batch finish(std::vector<Tensor> arrived) const override {
    if (is_on_cpu_) return Batch(std::move(arrived));
    const Tensor targets = std::move(arrived.back());
    arrived.pop_back();
    return {images_->finish(std::move(arrived))[0], targets};
  }

  bool wants_workers() const override { return images_->wants_workers(); }

 private:
  std::unique_ptr<BatchMaker> images_;
  ImageDataset dataset_;
  bool is_on_cpu_;
};

}  // namespace

std::unique_ptr<BatchMaker> with_multi_hot_targets(std::unique_ptr<BatchMaker> images,
                                                   const ImageDataset& dataset, Device device) {
  if (!dataset.is_multilabel()) return images;
  return std::make_unique<MultiHotMaker>(std::move(images), dataset, device.is_cpu());
}

}  // namespace wick::data
