// Sorting on the CPU. The threads share the rows.
#include "wick/ops/kernels/sort.h"

#include <bit>
#include <vector>

#include "wick/tensor/cpu/parallel.h"

namespace wick {
namespace {

struct CpuSort final : SortKernels {
  void argsort(const Tensor& x, bool descending, const Tensor& indices) const override {
    const int64_t n = x.size(1);
    const int64_t cost = n * static_cast<int64_t>(std::bit_width(static_cast<uint64_t>(n)));
    cpu::parallel_for(x.size(0), cost, [&](int64_t first, int64_t last) {
      // The place after each key settles ties, which makes the sort stable.
      std::vector<std::pair<int64_t, int64_t>> entries(n);
      for (int64_t row = first; row < last; ++row) {
        visit_compute(x.dtype(), [&]<class T>() {
          const T* values = elements<T>(x) + row * n;
          for (int64_t i = 0; i < n; ++i) entries[i] = {math::sort_key(values[i], descending), i};
        });
        std::ranges::sort(entries);
        int64_t* out = elements<int64_t>(indices) + row * n;
        for (int64_t i = 0; i < n; ++i) out[i] = entries[i].second;
      }
    });
  }
};

}  // namespace

const SortKernels& SortKernels::cpu() { return instance<CpuSort>; }

}  // namespace wick
