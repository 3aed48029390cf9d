// Reductions on the CPU. Long sums are kept in float64, in an order that does not depend on the threads.
#include "wick/ops/kernels/reduce.h"

#include <bit>
#include <vector>

#include "wick/ops/cpu/fold.h"
#include "wick/ops/cpu/prefetch.h"
#include "wick/ops/cpu/stretches.h"
#include "wick/ops/kernels/sort.h"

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
    const Tensor sums = stretches.for_each<Partial, 8>(
        static_cast<const T*>(nullptr), true,
        [terms = x]<int64_t rows = 1>(int64_t begin, int64_t count, const Partial* /*factors*/,
                                      Partial* running) {
          // The processor follows long rows by itself.
          const int64_t bytes = count * sizeof(T);
          if (bytes < cpu::prefetch_distance / 2) cpu::prefetch(terms + begin, rows * bytes, 8 * bytes);
#pragma omp simd
          for (int64_t i = 0; i < count; ++i) {
            Partial sum = running[i];
#pragma GCC unroll 8
            for (int64_t row = 0; row < rows; ++row)
              sum += static_cast<Partial>(terms[begin + row * count + i]);
            running[i] = sum;
          }
        });
    stretches.add_up<Partial, Total>(sums,
                                     [*this](int64_t index, Total total) { out[index] = finish(total); });
  }

  void of_rows() const {
    cpu::parallel_vectorized(shape.outer, shape.n, [*this](int64_t first, int64_t last) {
      for (int64_t o = first; o < last; ++o) {
        const T* const terms = x + o * shape.n;
        Total total = 0;
        if (is_integer || shape.n < cpu::fold_lanes) {
          for (int64_t i = 0; i < shape.n; ++i) total += static_cast<Total>(terms[i]);
        } else if constexpr (!is_integer) {
          total = cpu::sum_of<Partial>(shape.n, [=](int64_t i) { return Partial(terms[i]); });
        }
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

/// A sort_key() and its place.
using Candidate = std::pair<int64_t, int64_t>;

/// A bit for each of `count` values, at most 32, that is not plainly behind `worst`.
template <class T>
uint32_t contenders(const T* values, int64_t count, Compute<T> worst, bool largest) {
  static constexpr auto bits = [] {
    std::array<uint32_t, 32> all{};
    for (size_t i = 0; i < all.size(); ++i) all[i] = 1U << i;
    return all;
  }();
  uint32_t behind = 0;
  if (largest) {
    for (int64_t i = 0; i < count; ++i) behind |= bits[i] & -static_cast<uint32_t>(values[i] <= worst);
  } else {
    for (int64_t i = 0; i < count; ++i) behind |= bits[i] & -static_cast<uint32_t>(values[i] >= worst);
  }
  return ~behind & (~0U >> (32 - count));
}

/// Fills `best` from a row of `n`, in order. It is a heap with the worst on top, which few values beat.
template <class T>
void select_best(const T* row, int64_t n, bool largest, std::vector<Candidate>& best) {
  const auto candidate = [=](int64_t i) { return Candidate(math::sort_key<Compute<T>>(row[i], largest), i); };
  const int64_t k = std::ssize(best);
  for (int64_t i = 0; i < k; ++i) best[i] = candidate(i);
  std::ranges::make_heap(best);
  for (int64_t first = k; first < n; first += 32) {
    uint32_t left =
        contenders(row + first, std::min<int64_t>(32, n - first), row[best.front().second], largest);
    for (; left != 0; left &= left - 1) {
      const Candidate next = candidate(first + std::countr_zero(left));
      if (next.first >= best.front().first) continue;
      std::ranges::pop_heap(best);
      best.back() = next;
      std::ranges::push_heap(best);
    }
  }
  std::ranges::sort_heap(best);
}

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
        std::vector<Candidate> best(k);
        for (int64_t o = first; o < last; ++o) {
          select_best(elements<T>(x) + o * shape.n, shape.n, largest, best);
          std::ranges::transform(best, elements<int64_t>(indices) + o * k, &Candidate::second);
        }
      });
    });
  }
};

}  // namespace

const ReduceKernels& ReduceKernels::cpu() { return instance<CpuReduce>; }

}  // namespace wick
