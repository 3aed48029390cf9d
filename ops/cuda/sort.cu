// Sorting on a GPU, by merging runs of 1, 2, 4 and so on. Each element finds its own place in a merge by a
// binary search, so even one long row keeps the whole card busy.
#include "wick/ops/kernels/sort.h"
#include "wick/tensor/cuda/launch.cuh"
#include "wick/tensor/layout.h"

namespace wick {
namespace cuda {
namespace {

/// A key for each element, and the place in its row that it came from.
struct Entries {
  int64_t* keys;
  int64_t* places;
};

template <class T>
__global__ void sort_keys_kernel(const T* x, int64_t total, int64_t n, bool descending, Entries out) {
  for_each_item(total, [&](int64_t item) {
    out.keys[item] = math::sort_key(x[item], descending);
    out.places[item] = item % n;
  });
}

/// Merges each pair of neighbouring sorted runs of `width` elements. A row's last run may be short or alone.
__global__ void merge_runs_kernel(Entries in, int64_t total, int64_t n, int64_t width, Entries out) {
  for_each_item(total, [&](int64_t item) {
    const int64_t i = item % n;
    const int64_t* row = in.keys + (item - i);
    const int64_t key = row[i];
    const bool is_in_second = (i & width) != 0;
    const int64_t other = (i & ~(width - 1)) ^ width;
    // Among equal keys, those of the first run come first.
    int64_t low = other;
    int64_t high = other + width < n ? other + width : n;
    while (low < high) {
      const int64_t middle = (low + high) / 2;
      if (row[middle] < key || (is_in_second && row[middle] == key)) {
        low = middle + 1;
      } else {
        high = middle;
      }
    }
    const int64_t place = item + (low - other) - (is_in_second ? width : 0);
    out.keys[place] = key;
    out.places[place] = in.places[item];
  });
}

struct CudaSort final : SortKernels {
  void argsort(const Tensor& x, bool descending, const Tensor& indices) const override {
    const int64_t total = x.numel();
    const int64_t n = x.size(1);
    const Tensor scratch = allocate({3, total}, DType::int64, x.device());
    auto* const spare = elements<int64_t>(scratch);
    Entries in{spare, elements<int64_t>(indices)};
    Entries out{spare + total, spare + 2 * total};
    // The merges go back and forth, and the last one must end in `indices`.
    for (int64_t width = 1; width < n; width *= 2) std::swap(in, out);
    if (is_floating(x.dtype())) {
      launch("sort", x.device(), total, sort_keys_kernel<float>, elements<float>(x), total, n, descending,
             in);
    } else {
      launch("sort", x.device(), total, sort_keys_kernel<int64_t>, elements<int64_t>(x), total, n, descending,
             in);
    }
    for (int64_t width = 1; width < n; width *= 2) {
      launch("sort", x.device(), total, merge_runs_kernel, in, total, n, width, out);
      std::swap(in, out);
    }
  }
};

}  // namespace
}  // namespace cuda

const SortKernels& SortKernels::cuda() { return instance<cuda::CudaSort>; }

}  // namespace wick
