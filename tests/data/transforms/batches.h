// Data sets whose every access a test can see, and a loader's part in making one batch.
#pragma once

#include <numeric>

#include "tests/data/transforms/images.h"
#include "wick/data/batch_maker.h"
#include "wick/data/image_source.h"
#include "wick/tensor/cuda.h"
#include "wick/tensor/layout.h"

namespace wick::test {

/// Image i has the label i % 3.
inline Tensor labels_for(int64_t count) {
  std::vector<int64_t> labels(count);
  for (int64_t i = 0; i < count; ++i) labels[i] = i % 3;
  return tensor(labels);
}

inline data::ImageDataset in_memory(const Shape& shape, const data::Transform& transform) {
  return {noise(shape), labels_for(shape[0]), transform};
}

/// Like a folder whose decoded images are cached: it hands out its own memory, image by image.
class Files : public data::ImageDataset {
 public:
  enum class Shapes : uint8_t { known, unknown };

  Files(const std::vector<Shape>& shapes, const data::Transform& transform, Shapes told = Shapes::unknown)
      : ImageDataset(std::make_shared<Source>(shapes, told), transform) {}

 private:
  struct Source : data::ImageSource {
    Source(const std::vector<Shape>& shapes, Shapes told)
        : ImageSource(labels_for(std::ssize(shapes)), {"a", "b", "c"}), told(told) {
      for (const Shape& shape : shapes)
        images.push_back(in_order(noise(shape).add_(std::ssize(images)), {1, 2, 0}));
    }

    Tensor image(int64_t index) const override { return images[index]; }
    std::optional<Shape> shape(int64_t index) const override {
      return told == Shapes::known ? std::optional(images[index].shape()) : std::nullopt;
    }
    std::string name(int64_t index) const override { return std::to_string(index) + ".jpg"; }
    std::string describe() const override { return "files"; }

    std::vector<Tensor> images;
    Shapes told;
  };
};

inline std::unique_ptr<data::BatchMaker> maker_for(const data::ImageDataset& dataset, Device device,
                                                   std::optional<DType> dtype = {}) {
  std::vector<int64_t> all(dataset.size());
  std::iota(all.begin(), all.end(), 0);
  return data::image_batch_maker(dataset, all, device, dtype);
}

inline RandomKey key_of(int64_t place, uint64_t seed) { return {seed, static_cast<uint64_t>(place), 0}; }

inline std::vector<Tensor> prepare(const data::BatchMaker& maker, const std::vector<int64_t>& indices,
                                   Device device, uint64_t seed = 0) {
  std::vector<RandomKey> keys(indices.size());
  for (int64_t i = 0; i < std::ssize(indices); ++i) keys[i] = key_of(i, seed);
  return maker.prepare({indices, keys}, [&](const Shape& shape, DType dtype) {
    return device.is_cpu() ? empty(shape, {dtype}) : cuda::empty_pinned(shape, dtype);
  });
}

/// On a GPU, copy_async() refuses whatever was not staged.
inline data::Batch make_batch(const data::BatchMaker& maker, const std::vector<int64_t>& indices,
                              Device device, uint64_t seed = 0) {
  std::vector<Tensor> tensors = prepare(maker, indices, device, seed);
  if (device.is_cpu()) return data::Batch(tensors);
  for (Tensor& part : tensors) {
    const Tensor arrived = allocate(part.shape(), dim_order(part), part.dtype(), device);
    cuda::copy_async(arrived, part);
    part = arrived;
  }
  return maker.finish(tensors);
}

}  // namespace wick::test
