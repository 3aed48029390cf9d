// Reductions on the CPU. Long sums are kept in float64, in an order that does not depend on the threads.
#include "wick/ops/kernels/reduce.h"

#include <numeric>

#include "wick/ops/cpu/prefetch.h"
#include "wick/ops/cpu/stretches.h"

namespace wick {
namespace {

constexpr int64_t columns_at_once = 256;

template <class T>
struct Sum {
  static constexpr bool is_integer = std::is_integral_v<T>;
  using Partial = Wrapping<Compute<T>>;
  using Total = std::conditional_t<is_integer, uint64_t, double>;
  using Result = std::conditional_t<is_integer, int64_t, T>;

  Result finish(Total total) const {
    if constexpr (is_integer) {
      return static_cast<int64_t>(total);
    } else {
      return convert<T>(total / divisor);
    }
  }

  /// This serves results with many terms each, so the threads share the terms.
  void of_long_columns() const {
    const cpu::Stretches stretches(shape);
    const Tensor sums = stretches.for_each<Partial>(
        static_cast<const T*>(nullptr), true,
        [terms = x](int64_t begin, int64_t count, const Partial* /*factors*/, Partial* running) {
          cpu::prefetch(terms + begin, count * sizeof(T));
#pragma omp simd
          for (int64_t i = 0; i < count; ++i) running[i] += static_cast<Partial>(terms[begin + i]);
        });
    stretches.add_up<Partial, Total>(sums,
                                     [*this](int64_t index, Total total) { out[index] = finish(total); });
  }

  void of_rows() const {
    cpu::parallel_vectorized(shape.outer, shape.n, [*this](int64_t first, int64_t last) {
      for (int64_t o = first; o < last; ++o) {
        Total total = 0;
#pragma omp simd reduction(+ : total)
        for (int64_t i = 0; i < shape.n; ++i) total += static_cast<Total>(x[o * shape.n + i]);
        out[o] = finish(total);
      }
    });
  }

  void of_columns() const {
    const int64_t strips = ceil_div(shape.inner, columns_at_once);
    const int64_t cost = shape.n * std::min(shape.inner, columns_at_once);
    cpu::parallel_vectorized(shape.outer * strips, cost, [*this, strips](int64_t first, int64_t last) {
      for (int64_t task = first; task < last; ++task) {
        const int64_t o = task / strips;
        const int64_t begin = task % strips * columns_at_once;
        const int64_t count = std::min(columns_at_once, shape.inner - begin);
        std::array<Total, columns_at_once> totals;
        std::fill_n(totals.begin(), count, 0);
        for (int64_t row = 0; row < shape.n; ++row) {
          const T* terms = x + (o * shape.n + row) * shape.inner + begin;
          for (int64_t i = 0; i < count; ++i) totals[i] += static_cast<Total>(terms[i]);
        }
        for (int64_t i = 0; i < count; ++i) out[o * shape.inner + begin + i] = finish(totals[i]);
      }
    });
  }

  Folded shape;
  const T* x;
  double divisor;
  Result* out;
};

struct CpuReduce final : ReduceKernels {
  void sum(const Tensor& x, double divisor, const Tensor& out) const override {
    visit_dtype(x.dtype(), [&]<class T>() {
      const Folded shape(x);
      const Sum<T> sum{shape, elements<T>(x), divisor, elements<typename Sum<T>::Result>(out)};
      const int64_t size = shape.n * shape.inner;
      const bool are_images = shape.outer > 1 && shape.inner > 1 && shape.n >= 32 && size >= 4096;
      if (are_images || (shape.n >= 256 && size >= 2 * cpu::parallel_threshold)) return sum.of_long_columns();
      return shape.inner == 1 ? sum.of_rows() : sum.of_columns();
    });
  }

  void extreme(const Tensor& x, bool largest, const Tensor& values, const Tensor& indices) const override {
    const Folded shape(x);
    visit_dtype(x.dtype(), [&]<class T>() {
      const T* in = elements<T>(x);
      T* best_values = elements<T>(values);
      auto* best_indices = elements<int64_t>(indices);
      cpu::parallel_for(shape.outer * shape.inner, shape.n, [&](int64_t first, int64_t last) {
        for (int64_t result = first; result < last; ++result) {
          const T* column = in + result / shape.inner * shape.n * shape.inner + result % shape.inner;
          T best = *column;
          int64_t index = 0;
          for (int64_t i = 1; i < shape.n; ++i) {
            if (!math::is_more_extreme<Compute<T>>(column[i * shape.inner], best, largest)) continue;
            best = column[i * shape.inner];
            index = i;
          }
          best_values[result] = best;
          best_indices[result] = index;
        }
      });
    });
  }

  void topk(const Tensor& x, int64_t k, bool largest, const Tensor& indices) const override {
    const Folded shape(x);
    visit_dtype(x.dtype(), [&]<class T>() {
      cpu::parallel_for(shape.outer, 4 * shape.n, [&](int64_t first, int64_t last) {
        std::vector<int64_t> order(shape.n);
        for (int64_t o = first; o < last; ++o) {
          const T* row = elements<T>(x) + o * shape.n;
          std::iota(order.begin(), order.end(), 0);
          std::partial_sort(order.begin(), order.begin() + k, order.end(), [&](int64_t a, int64_t b) {
            return math::ranks_before<Compute<T>>(row[a], a, row[b], b, largest);
          });
          std::copy_n(order.begin(), k, elements<int64_t>(indices) + o * k);
        }
      });
    });
  }
};

}  // namespace

const ReduceKernels& ReduceKernels::cpu() { return instance<CpuReduce>; }

}  // namespace wick
