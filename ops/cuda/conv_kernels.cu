#include "wick/ops/cuda/conv_kernels.h"
#include "wick/tensor/cuda/pack.cuh"

namespace wick::cuda {
namespace {

template <class T, int width>
__global__ void pad_channels_kernel(int64_t pixels, int64_t channels, const T* images, T* padded) {
  for_each_item(pixels, [&](int64_t pixel) {
    T values[width];
    load(images, pixel * channels, (pixel + 1) * channels, values);
    store(padded, pixel * width, pixels * width, values);
  });
}

__global__ void delay_kernel(int64_t cycles) {
  for (const int64_t start = clock64(); clock64() - start < cycles;) {
  }
}

}  // namespace

void pad_channels(const Tensor& images, const Tensor& padded) {
  const int64_t pixels = images.numel() / images.size(1);
  visit_real(images.dtype(), [&]<class T>() {
    launch("pad_channels", images.device(), pixels,
           padded.size(1) == 4 ? pad_channels_kernel<T, 4> : pad_channels_kernel<T, 8>, pixels,
           images.size(1), elements<T>(images), elements<T>(padded));
  });
}

void delay_stream(Device device) { launch_grid("delay", device, dim3(1), delay_kernel, int64_t{500'000}); }

}  // namespace wick::cuda
