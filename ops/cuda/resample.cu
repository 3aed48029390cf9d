// Average pooling and resizing on a GPU.
#include "wick/ops/cuda/pixels.cuh"
#include "wick/ops/kernels/resample.h"

namespace wick {
namespace cuda {
namespace {

/// The positions along one axis that a position of the target draws on: an output's inputs, or in the
/// backward pass an input's outputs.
template <bool backward>
struct Links {
  __device__ Links(const ResampleAxis& axis, int64_t position) : axis(axis), position(position) {
    if constexpr (backward) {
      // Spans never move back, so those that hold the position are neighbours.
      span = {first_output([&](Span inputs) { return inputs.end > position; }),
              first_output([&](Span inputs) { return inputs.begin > position; })};
    } else {
      span = axis.span<float>(position);
      normalizer = axis.normalizer<float>(position, span);
    }
  }

  __device__ float weight(int64_t other) const {
    if constexpr (backward) {
      const Span inputs = axis.span<float>(other);
      return axis.normalizer<float>(other, inputs) * axis.weight<float>(other, inputs, position);
    } else {
      return normalizer * axis.weight<float>(position, span, other);
    }
  }

  template <class Holds>
  __device__ int64_t first_output(const Holds& holds) const {
    Span range{0, axis.window.out};
    while (range.begin < range.end) {
      const int64_t middle = (range.begin + range.end) / 2;
      range = holds(axis.span<float>(middle)) ? Span{range.begin, middle} : Span{middle + 1, range.end};
    }
    return range.begin;
  }

  const ResampleAxis& axis;
  int64_t position;
  Span span;
  float normalizer = 1;
};

template <class T, bool backward>
__global__ void resample_kernel(const __grid_constant__ ResampleAxis rows,
                                const __grid_constant__ ResampleAxis columns, Images from, Images to,
                                const T* source, T* target) {
  constexpr int lanes = pack_width<T>;
  to.for_each_pack(lanes, [&](int64_t image, int64_t row, int64_t column, int64_t c) {
    const Links<backward> down(rows, row);
    const Links<backward> across(columns, column);
    float sums[lanes] = {};
#pragma unroll 1
    for (int64_t h = down.span.begin; h < down.span.end; ++h) {
      const float row_weight = down.weight(h);
#pragma unroll 1
      for (int64_t w = across.span.begin; w < across.span.end; ++w) {
        const float weight = row_weight * across.weight(w);
        float values[lanes];
        load(from.pixel(source, image, h, w), c, from.channels, values);
#pragma unroll
        for (int lane = 0; lane < lanes; ++lane) sums[lane] += weight * values[lane];
      }
    }
    store(to.pixel(target, image, row, column), c, to.channels, sums);
  });
}

template <bool backward>
void resample(const char* name, const ResampleAxis& rows, const ResampleAxis& columns, const Tensor& source,
              const Tensor& target) {
  visit_real(source.dtype(), [&]<class T>() {
    launch(name, source.device(), Images(target).threads(pack_width<T>), resample_kernel<T, backward>, rows,
           columns, Images(source), Images(target), elements<T>(source), elements<T>(target));
  });
}

struct CudaResample final : ResampleKernels {
  void forward(const ResampleAxis& rows, const ResampleAxis& columns, const Tensor& x,
               const Tensor& y) const override {
    resample<false>("resample", rows, columns, x, y);
  }

  void backward(const ResampleAxis& rows, const ResampleAxis& columns, const Tensor& grad,
                const Tensor& out) const override {
    resample<true>("resample_backward", rows, columns, grad, out);
  }
};

}  // namespace
}  // namespace cuda

const ResampleKernels& ResampleKernels::cuda() { return instance<cuda::CudaResample>; }

}  // namespace wick
