// Products with broadcast factors on a GPU. The grid's z counts `outer`.
#include "wick/ops/cuda/reduce_columns.cuh"
#include "wick/ops/kernels/scale.h"

namespace wick {
namespace cuda {
namespace {

/// This block's array of a tensor, which may be null.
template <class T>
__device__ __forceinline__ T* own_array(const Columns& columns, T* data) {
  return data == nullptr ? nullptr : data + blockIdx.z * columns.total;
}

/// Calls `body(start, x's values, other's values, their factors)` for each of this thread's octets. A null
/// array gives zeros.
template <class X, class T, class Body>
__device__ __forceinline__ void for_each_scaled(const Columns& columns, const X* x, const T* other,
                                                const T* factors, const Body& body) {
  float own[octet];
  columns.for_each_channel([&](int lane, int64_t c) {
    own[lane] = factors == nullptr ? 0.0F : convert<float>(factors[blockIdx.z * columns.channels + c]);
  });
  x = own_array(columns, x);
  Operands<T> operands{own_array(columns, other)};
  if constexpr (std::is_same_v<X, T>) operands.second = x;
  columns.for_each_octet<octets_in_flight<T, 2>>(operands, [&](int64_t start, auto& others, auto& xs) {
    if constexpr (!std::is_same_v<X, T>) {
      if (x != nullptr) load(x, start, columns.total, xs);
    }
    body(start, xs, others, own);
  });
}

template <class X, class T>
__global__ void __launch_bounds__(block_threads, column_blocks)
    scale_kernel(Columns columns, const X* x, const T* factors, const T* addend, T* y) {
  for_each_scaled(columns, x, addend, factors, [&](int64_t start, auto& xs, auto& added, auto& factor) {
    float results[octet];
#pragma unroll
    for (int lane = 0; lane < octet; ++lane)
      results[lane] = addend == nullptr ? xs[lane] * factor[lane] : xs[lane] * factor[lane] + added[lane];
    store(own_array(columns, y), start, columns.total, results);
  });
}

/// A Reducer for the factors' gradient, which writes that of x on its way.
template <class X, class T>
struct ScaleGradients {
  using State = float;

  __device__ State identity() const { return 0; }
  __device__ State merge(State a, State b) const { return a + b; }

  __device__ void accumulate(const Columns& columns, State (&sums)[octet]) const {
#pragma unroll
    for (State& sum : sums) sum = 0;
    for_each_scaled(columns, x, grad, factors, [&](int64_t start, auto& xs, auto& grads, auto& factor) {
      float results[octet];
#pragma unroll
      for (int lane = 0; lane < octet; ++lane) {
        sums[lane] += grads[lane] * xs[lane];
        results[lane] = grads[lane] * factor[lane];
      }
      if (x_grad != nullptr) store(own_array(columns, x_grad), start, columns.total, results);
    });
  }

  __device__ void finish(int64_t result, State sum) const {
    if (factors_grad != nullptr) factors_grad[result] = convert<T>(sum);
  }

  const T* grad;
  const X* x;
  const T* factors;
  X* x_grad;
  T* factors_grad;
};

/// Calls `body.operator()<X, T>()` with the types of x and of the other tensors.
template <class Body>
void visit_scaled(DType of_x, DType of_others, const Body& body) {
  if (of_x != of_others) return body.template operator()<BFloat16, float>();
  visit_real(of_x, [&]<class T>() { body.template operator()<T, T>(); });
}

struct CudaScale final : ScaleKernels {
  /// Many arrays must each keep a block busy, and fit the grid and reduce_columns().
  bool takes(const Folded& shape) const override {
    if (shape.n * shape.inner < block_threads || shape.n < block_threads / warp_threads) return false;
    return shape.outer <= most_counters ||
           (shape.outer <= UINT16_MAX && shape.n * shape.inner >= block_threads * octet &&
            (shape.inner % octet == 0 || shape.inner <= warp_threads));
  }

  void forward(const Folded& shape, const Tensor& x, const Tensor& factors, const Tensor& addend,
               const Tensor& y) const override {
    const Columns columns(shape.n * shape.inner, shape.inner);
    visit_scaled(x.dtype(), y.dtype(), [&]<class X, class T>() {
      launch_grid("scale", y.device(), columns.grid(y.device(), shape.outer), scale_kernel<X, T>, columns,
                  elements<X>(x), elements<T>(factors), elements<T>(addend), elements<T>(y));
    });
  }

  void backward(const Folded& shape, const Tensor& grad, const Tensor& x, const Tensor& factors,
                const Tensor& x_grad, const Tensor& factors_grad) const override {
    visit_scaled((x.defined() ? x : x_grad).dtype(), grad.dtype(), [&]<class X, class T>() {
      reduce_columns("scale_backward", grad.device(), shape.n * shape.inner, shape.inner,
                     ScaleGradients<X, T>{elements<T>(grad), elements<X>(x), elements<T>(factors),
                                          elements<X>(x_grad), elements<T>(factors_grad)},
                     shape.outer);
    });
  }
};

}  // namespace
}  // namespace cuda

const ScaleKernels& ScaleKernels::cuda() { return instance<cuda::CudaScale>; }

}  // namespace wick
