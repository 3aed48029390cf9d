#include "wick/data/images/image_cache.h"

#include <cstring>

#include "wick/tensor/creation.h"

namespace wick::data {

Tensor ImageCache::find(int64_t index) const {
  const std::scoped_lock lock(mutex_);
  const auto found = images_.find(index);
  return found != images_.end() ? found->second : Tensor();
}

void ImageCache::offer(int64_t index, const Tensor& image) {
  const int64_t cost = image.numel() + bytes_per_entry;
  {
    const std::scoped_lock lock(mutex_);
    // The undefined tensor holds the place while the pixels are copied.
    if (cost > room_ || !images_.try_emplace(index).second) return;
    room_ -= cost;
  }
  // The copy goes on the heap. Among the tensors of a step, it would pin down far larger segments.
  auto* pixels = new uint8_t[image.numel()];
  std::memcpy(pixels, image.data<uint8_t>(), image.numel());
  const auto release = [](void* data) { delete[] static_cast<uint8_t*>(data); };
  Tensor copy = from_blob(pixels, image.shape(),
                          {.dtype = DType::uint8, .strides = image.strides(), .deleter = release});
  const std::scoped_lock lock(mutex_);
  images_[index] = std::move(copy);
}

}  // namespace wick::data
