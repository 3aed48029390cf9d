// Running sums on the CPU. As in PyTorch, those of reals are kept in float64.
#include "wick/ops/kernels/cumsum.h"

#include <array>

#include "wick/tensor/cpu/parallel.h"
#include "wick/tensor/element_types.h"

namespace wick {
namespace {

constexpr int64_t columns_at_once = 256;

template <class T>
void sum_down(T* top, int64_t n, int64_t stride, int64_t columns) {
  using Total = std::conditional_t<std::is_integral_v<T>, uint64_t, double>;
  if (columns == 1) {
    Total total = 0;
    for (int64_t i = 0; i < n; ++i) top[i * stride] = static_cast<T>(total += top[i * stride]);
    return;
  }
  std::array<Total, columns_at_once> totals;
  std::fill_n(totals.begin(), columns, 0);
  for (int64_t i = 0; i < n; ++i) {
    T* row = top + i * stride;
#pragma omp simd
    for (int64_t j = 0; j < columns; ++j) row[j] = static_cast<T>(totals[j] += row[j]);
  }
}

struct CpuCumsum final : CumsumKernels {
  void cumsum(const Tensor& x) const override {
    const int64_t n = x.size(1);
    const int64_t inner = x.size(2);
    const int64_t stride = x.strides()[1];
    const int64_t strips = ceil_div(inner, columns_at_once);
    visit_compute(x.dtype(), [&]<class T>() {
      T* data = elements<T>(x);
      cpu::parallel_vectorized(x.size(0) * strips, n * std::min(inner, columns_at_once),
                               [=](int64_t first, int64_t last) {
                                 for (int64_t task = first; task < last; ++task) {
                                   const int64_t column = task % strips * columns_at_once;
                                   sum_down(data + task / strips * n * inner + column, n, stride,
                                            std::min(inner - column, int64_t{columns_at_once}));
                                 }
                               });
    });
  }
};

}  // namespace

const CumsumKernels& CumsumKernels::cpu() { return instance<CpuCumsum>; }

}  // namespace wick
