// Layer norm and its kin on a GPU: a warp for each row, or a block for each long one. Passes after the first
// find the row in the cache.
#include "wick/ops/cuda/group.cuh"
#include "wick/ops/cuda/reduce_columns.cuh"
#include "wick/ops/kernels/row_norm.h"

namespace wick {
namespace cuda {
namespace {

using Sums = RowSums<float>;
using Statistics = RowStatistics<float>;

template <int group>
__device__ __forceinline__ Sums add_across(Sums share) {
  return merge_across<group>(share, [](Sums a, Sums b) { return a + b; });
}

/// As load(), but a null `data` gives `otherwise`.
template <class T, int lanes>
__device__ __forceinline__ void load_or(float otherwise, const T* data, int64_t first, int64_t end,
                                        float (&values)[lanes]) {
  if (data != nullptr) return load(data, first, end, values);
#pragma unroll
  for (float& value : values) value = otherwise;
}

template <class T, class Y, int group>
__global__ void row_norm_kernel(RowNorm norm, int64_t rows, const T* x, const float* weight,
                                const float* bias, Statistics* statistics, Y* y) {
  constexpr int lanes = pack_width<Y>;
  const int64_t length = norm.length;
  for_each_item<group>(rows, [&](int64_t row) {
    const T* in = x + row * length;
    float centre = 0;
    if (norm.subtracts_mean()) {
      read_row<group>(length, in, [&](int64_t, float value) { centre += value; });
      centre = sum_across<group>(centre) / static_cast<float>(length);
    }
    Sums share{};
    read_row<group>(length, in, [&](int64_t, float value) {
      share = share + Sums{value - centre, (value - centre) * (value - centre)};
    });
    const Statistics own = norm.statistics(centre, add_across<group>(share));
    if (threadIdx.x % group == 0) statistics[row] = own;

    for_each_in_row<group>(ceil_div(length, lanes), [&](int64_t pack) {
      float values[lanes];
      float gains[lanes];
      float shifts[lanes];
      load(in, pack * lanes, length, values);
      load_or(1, weight, pack * lanes, length, gains);
      load_or(0, bias, pack * lanes, length, shifts);
#pragma unroll
      for (int lane = 0; lane < lanes; ++lane)
        values[lane] = own.normalized(values[lane]) * gains[lane] + shifts[lane];
      store(y + row * length, pack * lanes, length, values);
    });
  });
}

template <class T, class Y, int group>
__global__ void row_norm_backward_kernel(RowNorm norm, int64_t rows, const Y* grad, const T* x,
                                         const float* weight, const Statistics* statistics, bool accumulate,
                                         T* x_grad) {
  constexpr int lanes = pack_width<Y>;
  const int64_t length = norm.length;
  for_each_item<group>(rows, [&](int64_t row) {
    // Calls `body(first, the gradients of the normalised values, x)` for each of this thread's packs.
    const auto sweep = [&](const auto& body) {
      for_each_in_row<group>(ceil_div(length, lanes), [&](int64_t pack) {
        float g[lanes];
        float values[lanes];
        float gains[lanes];
        load(grad + row * length, pack * lanes, length, g);
        load(x + row * length, pack * lanes, length, values);
        load_or(1, weight, pack * lanes, length, gains);
#pragma unroll
        for (int lane = 0; lane < lanes; ++lane) g[lane] *= gains[lane];
        body(pack * lanes, g, values);
      });
    };
    const Statistics own = statistics[row];
    Sums share{};
    sweep([&](int64_t first, auto& g, auto& values) {
#pragma unroll
      for (int lane = 0; lane < lanes; ++lane) {
        if (first + lane < length) share = share + Sums{g[lane], g[lane] * own.normalized(values[lane])};
      }
    });
    const LinearMap<float> gradient = norm.gradient(own, add_across<group>(share));
    T* out = x_grad + row * length;
    sweep([&](int64_t first, auto& g, auto& values) {
      float results[lanes];
      load_or(0, accumulate ? out : nullptr, first, length, results);
#pragma unroll
      for (int lane = 0; lane < lanes; ++lane) results[lane] += gradient(g[lane], values[lane]);
      store(out, first, length, results);
    });
  });
}

/// Sums the gradients of the weight and the bias down the columns.
template <class T, class Y>
struct ParameterGradients {
  using State = Sums;

  __device__ State identity() const { return {0, 0}; }

  __device__ void accumulate(const Columns& columns, State (&states)[octet]) const {
#pragma unroll
    for (State& state : states) state = identity();
    // Columns loads two operands together only if they have one type.
    Operands<Y> operands{grad};
    if constexpr (std::is_same_v<T, Y>) operands.second = x;
    columns.for_each_octet<octets_in_flight<Y, 2>>(operands, [&](int64_t first, auto& g, auto& values) {
      if constexpr (!std::is_same_v<T, Y>) load(x, first, columns.total, values);
      int64_t row = first / columns.channels;
      int64_t row_end = (row + 1) * columns.channels;
      Statistics own = statistics[row];
#pragma unroll
      for (int lane = 0; lane < octet; ++lane) {
        if (first + lane >= columns.total) continue;
        if (first + lane == row_end) {
          own = statistics[++row];
          row_end += columns.channels;
        }
        states[lane] = states[lane] + Sums{g[lane], g[lane] * own.normalized(values[lane])};
      }
    });
  }

  __device__ State merge(State a, State b) const { return a + b; }

  __device__ void finish(int64_t c, State sums) const {
    weight_grad.put(c, sums.products);
    bias_grad.put(c, sums.plain);
  }

  const Y* grad;
  const T* x;
  const Statistics* statistics;
  Sink weight_grad;
  Sink bias_grad;
};

/// Calls `body.operator()<T, Y, group>()` with the types of the input and the result, as visit_rows() does.
template <class Body>
void visit_types(const Tensor& x, const Tensor& y, int64_t length, const Body& body) {
  visit_rows(x.dtype(), length, [&]<class T, int group>() {
    if (y.dtype() == DType::bfloat16) return body.template operator()<T, BFloat16, group>();
    body.template operator()<T, float, group>();
  });
}

struct CudaRowNorm final : RowNormKernels {
  void forward(const RowNorm& norm, const Tensor& x, const Tensor& weight, const Tensor& bias,
               const Tensor& statistics, const Tensor& y) const override {
    const int64_t rows = x.numel() / norm.length;
    visit_types(x, y, norm.length, [&]<class T, class Y, int group>() {
      launch("row_norm", x.device(), rows * group, row_norm_kernel<T, Y, group>, norm, rows, elements<T>(x),
             elements<float>(weight), elements<float>(bias), elements<Statistics>(statistics),
             elements<Y>(y));
    });
  }

  void backward(const RowNorm& norm, const Tensor& grad, const Tensor& x, const Tensor& weight,
                const Tensor& statistics, const NormGradients& out) const override {
    const int64_t rows = x.numel() / norm.length;
    visit_types(x, grad, norm.length, [&]<class T, class Y, int group>() {
      if (out.x.wanted()) {
        launch("row_norm_backward", x.device(), rows * group, row_norm_backward_kernel<T, Y, group>, norm,
               rows, elements<Y>(grad), elements<T>(x), elements<float>(weight),
               elements<Statistics>(statistics), out.x.accumulate, elements<T>(out.x.tensor));
      }
      if (!out.weight.wanted() && !out.bias.wanted()) return;
      reduce_columns(
          "row_norm_parameter_gradients", x.device(), x.numel(), norm.length,
          ParameterGradients<T, Y>{elements<Y>(grad), elements<T>(x), elements<Statistics>(statistics),
                                   Sink(out.weight), Sink(out.bias)});
    });
  }
};

}  // namespace
}  // namespace cuda

const RowNormKernels& RowNormKernels::cuda() { return instance<cuda::CudaRowNorm>; }

}  // namespace wick
