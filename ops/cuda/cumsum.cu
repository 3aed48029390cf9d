// Running sums on a GPU. Lines are cut into chunks, and each thread runs through one chunk, starting from the
// running sum of the chunks before it. The order of the additions is fixed, so results repeat.
#include "wick/ops/kernels/cumsum.h"
#include "wick/tensor/cuda/launch.cuh"
#include "wick/tensor/layout.h"

namespace wick {
namespace cuda {
namespace {

constexpr int64_t chunk_size = 32;

/// Items count through [outer, chunks, inner].
template <class T>
struct Chunks {
  __device__ int64_t chunk_of(int64_t item) const { return item / inner % chunks; }

  /// Calls `body` with each element of the item's chunk in turn.
  template <class Body>
  __device__ void for_each_element(int64_t item, const Body& body) const {
    T* line = data + item / (chunks * inner) * n * inner + item % inner;
    const int64_t first = chunk_of(item) * chunk_size;
    for (int64_t i = first; i < first + chunk_size && i < n; ++i) body(line[i * stride]);
  }

  T* data;
  int64_t n;
  int64_t stride;
  int64_t inner;
  int64_t chunks;
  int64_t items;
};

template <class T>
__global__ void chunk_sums_kernel(Chunks<T> x, T* sums) {
  for_each_item(x.items, [&](int64_t item) {
    T sum = 0;
    x.for_each_element(item, [&](T value) { sum += value; });
    sums[item] = sum;
  });
}

template <class T>
__global__ void cumsum_kernel(Chunks<T> x, const T* running_chunk_sums) {
  for_each_item(x.items, [&](int64_t item) {
    T sum = x.chunk_of(item) == 0 ? 0 : running_chunk_sums[item - x.inner];
    x.for_each_element(item, [&](T& value) { value = sum += value; });
  });
}

template <class T>
void scan(const Tensor& x) {
  const int64_t chunks = ceil_div(x.size(1), chunk_size);
  const Shape shape{x.size(0), chunks, x.size(2)};
  const Chunks<T> cut{elements<T>(x), x.size(1), x.strides()[1], x.size(2), chunks, shape.numel()};
  Tensor sums;
  if (chunks > 1) {
    sums = allocate(shape, x.dtype(), x.device());
    launch("cumsum", x.device(), cut.items, chunk_sums_kernel<T>, cut, elements<T>(sums));
    scan<T>(sums);
  }
  launch("cumsum", x.device(), cut.items, cumsum_kernel<T>, cut, elements<T>(sums));
}

struct CudaCumsum final : CumsumKernels {
  void cumsum(const Tensor& x) const override {
    if (is_floating(x.dtype())) return scan<float>(x);
    scan<Wrapping<int64_t>>(x);
  }
};

}  // namespace
}  // namespace cuda

const CumsumKernels& CumsumKernels::cuda() { return instance<cuda::CudaCumsum>; }

}  // namespace wick
