// Finishing a batch of images on a GPU. A thread makes one pixel.
#include "wick/data/transforms/tail_kernel.h"
#include "wick/tensor/cuda/launch.cuh"

namespace wick::data {
namespace {

/// A pixel of an image that has been placed but not resized.
struct Pixel {
  __device__ Pixel(const ByteImages& images, const Choice& choice, int64_t row, int64_t column)
      : bytes(choice.before_resize.rows.is_padding(row) || choice.before_resize.columns.is_padding(column)
                  ? nullptr
                  : images.pixel(choice, row, column)) {}

  __device__ float value(const TailSettings& settings, int channel) const {
    return bytes == nullptr ? settings.fill[channel] : settings.value(bytes[channel], channel);
  }

  const uint8_t* bytes;
};

template <class T>
__global__ void tail_kernel(const __grid_constant__ TailSettings settings, ByteImages images,
                            const Choice* __restrict__ choices, int64_t count, int64_t height, int64_t width,
                            T* __restrict__ out) {
  cuda::for_each_item(count * height * width, [&](int64_t item) {
    const int64_t column = item % width;
    const int64_t row = item / width % height;
    const Choice& choice = choices[item / width / height];
    T* const target = out + item * images.channels;
    if (!settings.resizes) {
      const Pixel pixel(images, choice, row, column);
#pragma unroll 1
      for (int c = 0; c < images.channels; ++c) target[c] = convert<T>(pixel.value(settings, c));
      return;
    }
    const Neighbours down(settings.down, choice.after_resize.rows.source(row));
    const Neighbours across(settings.across, choice.after_resize.columns.source(column));
    const Pixel upper_left(images, choice, down.first, across.first);
    const Pixel upper_right(images, choice, down.first, across.second);
    const Pixel lower_left(images, choice, down.second, across.first);
    const Pixel lower_right(images, choice, down.second, across.second);
#pragma unroll 1
    for (int c = 0; c < images.channels; ++c) {
      const float upper = across.blend(upper_left.value(settings, c), upper_right.value(settings, c));
      const float lower = across.blend(lower_left.value(settings, c), lower_right.value(settings, c));
      target[c] = convert<T>(settings.after_resize(down.blend(upper, lower), c));
    }
  });
}

struct CudaTail final : TailKernels {
  bool has_room(Device device, int64_t bytes) const override {
    constexpr size_t share = 8;
    cuda::select(device);
    size_t free = 0;
    size_t total = 0;
    cuda::check(cudaMemGetInfo(&free, &total), "cudaMemGetInfo");
    return static_cast<size_t>(bytes) <= free / share;
  }

  void run(const TailSettings& settings, const Tensor& images, const Tensor& choices,
           const Tensor& out) const override {
    const auto launch = [&]<class T>() {
      cuda::launch("transform_images", out.device(), out.numel() / out.size(1), tail_kernel<T>, settings,
                   ByteImages(images), elements<Choice>(choices), out.size(0), out.size(2), out.size(3),
                   elements<T>(out));
    };
    if (out.dtype() == DType::uint8) return launch.template operator()<uint8_t>();
    cuda::visit_real(out.dtype(), launch);
  }
};

}  // namespace

const TailKernels& TailKernels::cuda() { return instance<CudaTail>; }

}  // namespace wick::data
