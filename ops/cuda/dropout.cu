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

struct CudaDropout final : DropoutKernels {
  void apply(DropoutRule rule, const Tensor& key, const Tensor& x, const Tensor& y) const override {
    visit_real(x.dtype(), [&]<class T>() {
      launch("dropout", x.device(), ceil_div(x.numel(), pack_width<T>), dropout_kernel<T>, rule,
             elements<RandomKey>(key), x.numel(), elements<T>(x), elements<T>(y));
    });
  }
};

}  // namespace
}  // namespace cuda

const DropoutKernels& DropoutKernels::cuda() { return instance<cuda::CudaDropout>; }

}  // namespace wick
