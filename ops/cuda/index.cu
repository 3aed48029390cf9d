// Gather and scatter on a GPU.
#include "wick/ops/cuda/bad_index.cuh"
#include "wick/tensor/cuda/map.cuh"

namespace wick {
namespace cuda {
namespace {

/// Where in `x` each element of the index belongs, with positions counted in `order`.
struct Places {
  Places(const Tensor& x, int64_t dim, const Tensor& index, const Shape& order)
      : total(index.numel()),
        limit(x.size(dim)),
        stride(x.strides()[dim]),
        indices(index, order),
        rest(ignoring_dim(x, dim, index.shape()), order) {}

  __device__ int64_t index(int64_t position) const {
    return static_cast<const int64_t*>(indices.data)[indices.offset(position)];
  }
  __device__ int64_t offset(int64_t position, int64_t index) const {
    return rest.offset(position) + index * stride;
  }

  int64_t total;
  int64_t limit;
  int64_t stride;
  FlatView indices;
  FlatView rest;
};

/// Only the size of T matters here.
template <class T>
__global__ void gather_kernel(const __grid_constant__ Places places, BadIndex::Source source, T* picked,
                              BadIndexNote* note) {
  for_each_item(places.total, [&](int64_t position) {
    const int64_t index = places.index(position);
    const bool is_valid = check_range(note, {source, index, places.limit});
    picked[position] =
        is_valid ? static_cast<const T*>(places.rest.data)[places.offset(position, index)] : T();
  });
}

/// Each thread adds `run` elements in turn. C is float or int64_t.
template <class C>
__global__ void scatter_add_kernel(const __grid_constant__ Places places,
                                   const __grid_constant__ FlatView picked, int64_t run, BadIndexNote* note) {
  using Atomic = std::conditional_t<std::is_integral_v<C>, unsigned long long, C>;
  for_each_item(places.total / run, [&](int64_t item) {
    for (int64_t position = item * run; position < (item + 1) * run; ++position) {
      const int64_t index = places.index(position);
      if (!check_range(note, {BadIndex::Source::scatter_add, index, places.limit})) continue;
      atomicAdd(static_cast<Atomic*>(places.rest.data) + places.offset(position, index),
                static_cast<Atomic>(picked.read<C>(position)));
    }
  });
}

struct CudaIndex final : IndexKernels {
  void gather(BadIndex::Source source, const Tensor& x, int64_t dim, const Tensor& index,
              const Tensor& picked) const override {
    const Places places(x, dim, index, dim_order(picked));
    visit_any(x.dtype(), [&]<class T>() {
      launch("gather", x.device(), places.total, gather_kernel<T>, places, source, elements<T>(picked),
             bad_index_note(x.device()));
    });
  }

  void scatter_add(const Tensor& x, int64_t dim, const Tensor& index, const Tensor& picked) const override {
    if (index.numel() == 0) return;
    // Only elements of one line along `dim` can meet, so giving each line to one thread fixes the order.
    // Integers give the same sum in any order.
    const bool is_real = is_floating(x.dtype());
    const bool by_line = is_real && settings().deterministic;
    const Shape order = by_line ? order_with_innermost(x, dim) : dim_order(x);
    const int64_t run = by_line ? index.size(dim) : 1;
    launch("scatter_add", x.device(), index.numel() / run,
           is_real ? &scatter_add_kernel<float> : &scatter_add_kernel<int64_t>, Places(x, dim, index, order),
           FlatView(picked, order), run, bad_index_note(x.device()));
  }
};

}  // namespace
}  // namespace cuda

const IndexKernels& IndexKernels::cuda() { return instance<cuda::CudaIndex>; }

}  // namespace wick
