// Dropout on a GPU.
#include "wick/ops/kernels/dropout.h"
#include "wick/tensor/cuda/pack.cuh"

namespace wick {
namespace cuda {
namespace {

template <class T>
__global__ void dropout_kernel(DropoutRule rule, const RandomKey* key, int64_t total, const T* x, T* y) {
  constexpr int lanes = pack_width<T>;
  const RandomKey draw = *key;
  for_each_item(ceil_div(total, lanes), [&](int64_t pack) {
    float values[lanes];
    load(x, pack * lanes, total, values);
#pragma unroll
    for (int lane = 0; lane < lanes; lane += 4) {
      const RandomWords words = rule.words(draw, (pack * lanes + lane) / 4);
      values[lane] *= rule.factor<float>(words.w0);
      values[lane + 1] *= rule.factor<float>(words.w1);
      values[lane + 2] *= rule.factor<float>(words.w2);
      values[lane + 3] *= rule.factor<float>(words.w3);
    }
    store(y, pack * lanes, total, values);
  });
}

/// A thread takes one pixel of four planes, and its neighbours take the next pixels.
template <class T>
__global__ void dropout_planes_kernel(DropoutRule rule, const RandomKey* key, int64_t samples, int64_t planes,
                                      int64_t pixels, const T* x, T* y) {
  const RandomKey draw = *key;
  const int64_t fours = ceil_div(planes, 4);
  for_each_item(samples * fours * pixels, [&](int64_t item) {
    const int64_t pixel = item % pixels;
    const int64_t first_plane = item / pixels % fours * 4;
    const int64_t sample = item / pixels / fours * planes * pixels;
    const int64_t first = sample + pixel * planes + first_plane;
    RandomWords words = rule.words(draw, first / 4);
    for (int64_t i = 0; i < 4 && first_plane + i < planes; ++i) {
      const int64_t which = (first + i) % 4;
      if (which == 0 && i > 0) words = rule.words(draw, first / 4 + 1);
      const uint32_t word = which == 0 ? words.w0 : which == 1 ? words.w1 : which == 2 ? words.w2 : words.w3;
      const int64_t place = sample + (first_plane + i) * pixels + pixel;
      y[place] = convert<T>(x[place] * rule.factor<float>(word));
    }
  });
}

struct CudaDropout final : DropoutKernels {
  Tensor draw(DropoutRule /*rule*/, const Tensor& key, int64_t /*count*/) const override { return key; }

  void apply(DropoutRule rule, const Tensor& key, const Tensor& x, const Tensor& y) const override {
    visit_real(x.dtype(), [&]<class T>() {
      launch("dropout", x.device(), ceil_div(x.numel(), pack_width<T>), dropout_kernel<T>, rule,
             elements<RandomKey>(key), x.numel(), elements<T>(x), elements<T>(y));
    });
  }

  void apply_to_planes(DropoutRule rule, const Tensor& key, const Tensor& x, const Tensor& y) const override {
    const int64_t pixels = x.size(2) * x.size(3);
    visit_real(x.dtype(), [&]<class T>() {
      launch("dropout", x.device(), x.size(0) * ceil_div(x.size(1), 4) * pixels, dropout_planes_kernel<T>,
             rule, elements<RandomKey>(key), x.size(0), x.size(1), pixels, elements<T>(x), elements<T>(y));
    });
  }
};

}  // namespace
}  // namespace cuda

const DropoutKernels& DropoutKernels::cuda() { return instance<cuda::CudaDropout>; }

}  // namespace wick
