// Finishing a batch of images on a GPU. A thread makes one pixel.
#include "wick/data/transforms/fused_kernel.h"
#include "wick/tensor/cuda/launch.cuh"

namespace wick::data {
namespace {

/// A pixel of an image that has been placed but not resized.
struct Pixel {
  __device__ Pixel(const ByteImages& images, const SampleParams& params, int64_t row, int64_t column)
      : bytes(params.before_resize.rows.is_padding(row) || params.before_resize.columns.is_padding(column)
                  ? nullptr
                  : images.pixel(params, row, column)) {}

  __device__ float value(const FusedSettings& settings, int channel) const {
    return bytes == nullptr ? settings.fill[channel] : settings.value(bytes[channel], channel);
  }

  const uint8_t* bytes;
};

template <class T>
__global__ void fused_transform_kernel(const __grid_constant__ FusedSettings settings, ByteImages images,
                                       const SampleParams* __restrict__ all_params, int64_t count,
                                       int64_t height, int64_t width, T* __restrict__ out) {
  cuda::for_each_item(count * height * width, [&](int64_t item) {
    const int64_t column = item % width;
    const int64_t row = item / width % height;
    const SampleParams& params = all_params[item / width / height];
    T* const target = out + item * images.channels;
    if (params.erased.holds(row, column)) {
#pragma unroll 1
      for (int c = 0; c < images.channels; ++c) target[c] = convert<T>(settings.erased_value);
      return;
    }
    if (!settings.resizes) {
      const Pixel pixel(images, params, row, column);
#pragma unroll 1
      for (int c = 0; c < images.channels; ++c) target[c] = convert<T>(pixel.value(settings, c));
      return;
    }
    const Neighbours down(settings.down, params.after_resize.rows.source(row));
    const Neighbours across(settings.across, params.after_resize.columns.source(column));
    const Pixel upper_left(images, params, down.first, across.first);
    const Pixel upper_right(images, params, down.first, across.second);
    const Pixel lower_left(images, params, down.second, across.first);
    const Pixel lower_right(images, params, down.second, across.second);
#pragma unroll 1
    for (int c = 0; c < images.channels; ++c) {
      const float upper = across.blend(upper_left.value(settings, c), upper_right.value(settings, c));
      const float lower = across.blend(lower_left.value(settings, c), lower_right.value(settings, c));
      target[c] = convert<T>(settings.after_resize(down.blend(upper, lower), c));
    }
  });
}

struct CudaFusedKernels final : FusedKernels {
  bool has_room(Device device, int64_t bytes) const override {
    constexpr size_t share = 8;
    cuda::select(device);
    size_t free = 0;
    size_t total = 0;
    cuda::check(cudaMemGetInfo(&free, &total), "cudaMemGetInfo");
    return static_cast<size_t>(bytes) <= free / share;
  }

  void run(const FusedSettings& settings, const Tensor& images, const Tensor& all_params,
           const Tensor& out) const override {
    const auto launch = [&]<class T>() {
      cuda::launch("transform_images", out.device(), out.numel() / out.size(1), fused_transform_kernel<T>,
                   settings, ByteImages(images), elements<SampleParams>(all_params), out.size(0), out.size(2),
                   out.size(3), elements<T>(out));
    };
    if (out.dtype() == DType::uint8) return launch.template operator()<uint8_t>();
    cuda::visit_real(out.dtype(), launch);
  }
};

}  // namespace

const FusedKernels& FusedKernels::cuda() { return instance<CudaFusedKernels>; }

}  // namespace wick::data
