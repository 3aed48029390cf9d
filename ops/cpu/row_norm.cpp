// Layer norm and its kin on the CPU. Each direction reads memory once, and goes over a few rows again while
// they are in the first-level cache.
#include "wick/ops/kernels/row_norm.h"

#include "wick/ops/cpu/prefetch.h"
#include "wick/ops/cpu/row_vectors.h"
#include "wick/tensor/layout.h"

namespace wick {
namespace {

/// Each pass takes a block of rows before the next pass starts. The processor can then work on one short row
/// while it waits for another's sum.
constexpr int64_t most_block_rows = 16;
int64_t block_rows(int64_t length) { return std::clamp<int64_t>(1024 / length, 1, most_block_rows); }

/// Calls `body(lanes, i)` for each vector of a row, and then for each element that is left, with one lane.
template <class S, class C, class Body>
[[gnu::always_inline]] inline void along_row(int64_t length, const Body& body) {
  int64_t i = 0;
  for (; i + S::lanes <= length; i += S::lanes) body(S(), i);
  for (int64_t left = length % S::lanes; left > 0; --left) body(cpu::OneLane<C>(), i++);
}

/// The same for `add(lanes, i, plain, products)`, which adds to two sums. A long row goes in pieces, so that
/// its late terms keep their digits.
template <class S, class C, class Add>
[[gnu::always_inline]] inline RowSums<C> sum_row(int64_t length, const Add& add) {
  constexpr int64_t piece = 128 * S::lanes;
  const int64_t whole = length - length % S::lanes;
  RowSums<C> total{};
  for (int64_t begin = 0; begin < whole; begin += piece) {
    typename S::Floats plain{};
    typename S::Floats products{};
    for (int64_t i = begin; i < std::min(whole, begin + piece); i += S::lanes) add(S(), i, plain, products);
    total = total + RowSums<C>{cpu::sum_of_lanes(plain), cpu::sum_of_lanes(products)};
  }
  for (int64_t left = length % S::lanes; left > 0; --left)
    add(cpu::OneLane<C>(), length - left, total.plain, total.products);
  return total;
}

/// Loads elements of a row, less its centre.
template <class L, class T, class C>
[[gnu::always_inline]] inline void load_deviations(typename L::Floats& to, const T* from, C centre) {
  L::load(to, from);
  to -= centre;
}

/// The tensor, or `value` for each place in a row, so that one loop serves both.
Tensor or_filled(const Tensor& tensor, int64_t length, const Tensor& like, int value) {
  return tensor.defined() ? tensor : allocate({length}, like.dtype(), like.device()).fill_(value);
}

/// Calls `body.operator()<T, Y>()` with the types of the input and the result.
template <class Body>
void visit_types(const Tensor& x, const Tensor& y, const Body& body) {
  if (x.dtype() == DType::bfloat16 && y.dtype() == DType::float32)
    return body.template operator()<BFloat16, float>();
  if (x.dtype() != y.dtype()) return body.template operator()<float, BFloat16>();
  visit_floating(x.dtype(), [&]<class T>() { body.template operator()<T, T>(); });
}

template <class T, class Y, class C = Compute<T>>
struct Forward {
  template <class S>
  [[gnu::always_inline]] void block(int64_t first, int64_t last) const {
    const int64_t length = norm.length;
    C centres[most_block_rows];
    for (int64_t row = first; row < last; ++row) {
      const T* const in = x + row * length;
      cpu::prefetch(in, length * sizeof(T));
      const auto add = [in]<class L>(L, int64_t i, auto& sum, auto& /*products*/) {
        typename L::Floats values;
        L::load(values, in + i);
        sum += values;
      };
      centres[row - first] =
          norm.subtracts_mean() ? sum_row<S, C>(length, add).plain / static_cast<C>(length) : 0;
    }
    RowSums<C> sums[most_block_rows];
    for (int64_t row = first; row < last; ++row) {
      cpu::prefetch(y + row * length, length * sizeof(Y));
      sums[row - first] =
          sum_row<S, C>(length, [in = x + row * length, centre = centres[row - first]]<class L>(
                                    L, int64_t i, auto& sum, auto& squares) {
            typename L::Floats deviations;
            load_deviations<L>(deviations, in + i, centre);
            sum += deviations;
            squares += deviations * deviations;
          });
    }
    for (int64_t row = first; row < last; ++row)
      statistics[row] = norm.statistics(centres[row - first], sums[row - first]);
    for (int64_t row = first; row < last; ++row) {
      along_row<S, C>(length, [own = statistics[row], in = x + row * length, out = y + row * length,
                               w = weight, b = bias]<class L>(L, int64_t i) {
        typename L::Floats deviations;
        typename L::Floats gains;
        typename L::Floats shifts;
        load_deviations<L>(deviations, in + i, own.centre);
        L::load(gains, w + i);
        L::load(shifts, b + i);
        L::store(out + i, (deviations * own.scale + own.shift) * gains + shifts);
      });
    }
  }

  RowNorm norm;
  const T* x;
  const C* weight;
  const C* bias;
  RowStatistics<C>* statistics;
  Y* y;
};

template <class T, class Y, class C = Compute<T>>
struct Backward {
  /// It also adds to the gradients of the weight and of the bias, which follow each other in `sums`.
  template <class S>
  [[gnu::always_inline]] LinearMap<C> gradient_of(int64_t row, C* sums) const {
    const int64_t length = norm.length;
    const RowStatistics<C> own = statistics[row];
    const auto add = [=, in = x + row * length, from = grad + row * length, w = weight]<class L>(
                         L, int64_t i, auto& plain, auto& products) {
      typename L::Floats g;
      typename L::Floats terms;
      typename L::Floats other;
      L::load(g, from + i);
      load_deviations<L>(terms, in + i, own.centre);
      terms = g * (terms * own.scale + own.shift);
      L::load(other, w + i);
      plain += g * other;
      products += terms * other;
      if (sums == nullptr) return;
      L::load(other, sums + i);
      L::store(sums + i, other + terms);
      L::load(other, sums + length + i);
      L::store(sums + length + i, other + g);
    };
    return norm.gradient(own, sum_row<S, C>(length, add));
  }

  template <class S>
  [[gnu::always_inline]] void write_input_gradient(int64_t row, LinearMap<C> map) const {
    const int64_t start = row * norm.length;
    along_row<S, C>(norm.length, [map, in = x + start, from = grad + start, out = x_grad + start, w = weight,
                                  adds = accumulate]<class L>(L, int64_t i) {
      typename L::Floats g;
      typename L::Floats gains;
      typename L::Floats deviations;
      typename L::Floats old{};
      L::load(g, from + i);
      L::load(gains, w + i);
      load_deviations<L>(deviations, in + i, map.centre);
      if (adds) L::load(old, out + i);
      L::store(out + i, old + (g * gains * map.by_gradient + (deviations * map.by_deviation + map.constant)));
    });
  }

  /// `sums` is null if neither parameter wants a gradient.
  template <class S>
  [[gnu::always_inline]] void block(int64_t first, int64_t last, C* sums) const {
    const int64_t length = norm.length;
    LinearMap<C> gradients[most_block_rows];
    for (int64_t row = first; row < last; ++row) {
      cpu::prefetch(x + row * length, length * sizeof(T));
      cpu::prefetch(grad + row * length, length * sizeof(Y));
      gradients[row - first] = gradient_of<S>(row, sums);
    }
    for (int64_t row = first; x_grad != nullptr && row < last; ++row) {
      cpu::prefetch(x_grad + row * length, length * sizeof(T));
      write_input_gradient<S>(row, gradients[row - first]);
    }
  }

  RowNorm norm;
  const Y* grad;
  const T* x;
  const C* weight;
  const RowStatistics<C>* statistics;
  T* x_grad;
  bool accumulate;
};

/// Adds up part `which` of `partials` [chunks, 2, length].
template <class C>
void add_chunks(const Tensor& partials, int64_t which, const GradOut& out) {
  if (!out.wanted()) return;
  const int64_t chunks = partials.size(0);
  const int64_t length = partials.size(2);
  const C* terms = elements<C>(partials) + which * length;
  C* result = elements<C>(out.tensor);
  cpu::parallel_for(length, chunks, [&](int64_t begin, int64_t end) {
    std::vector<double> sums(end - begin);
    for (int64_t chunk = 0; chunk < chunks; ++chunk) {
      for (int64_t i = begin; i < end; ++i) sums[i - begin] += terms[2 * chunk * length + i];
    }
    for (int64_t i = begin; i < end; ++i)
      result[i] = static_cast<C>(sums[i - begin] + (out.accumulate ? result[i] : 0));
  });
}

struct CpuRowNorm final : RowNormKernels {
  void forward(const RowNorm& norm, const Tensor& x, const Tensor& weight, const Tensor& bias,
               const Tensor& statistics, const Tensor& y) const override {
    const Tensor gains = or_filled(weight, norm.length, statistics, 1);
    const Tensor shifts = or_filled(bias, norm.length, statistics, 0);
    visit_types(x, y, [&]<class T, class Y>() {
      using C = Compute<T>;
      const Forward<T, Y> pass{norm,
                               elements<T>(x),
                               elements<C>(gains),
                               elements<C>(shifts),
                               elements<RowStatistics<C>>(statistics),
                               elements<Y>(y)};
      cpu::parallel_for(x.numel() / norm.length, 2 * norm.length, [&](int64_t first, int64_t last) {
        cpu::with_vectors<C>([=, step = block_rows(norm.length)]<class S>(S) __attribute__((flatten)) {
          for (int64_t row = first; row < last; row += step)
            pass.template block<S>(row, std::min(row + step, last));
        });
      });
    });
  }

  void backward(const RowNorm& norm, const Tensor& grad, const Tensor& x, const Tensor& weight,
                const Tensor& statistics, const NormGradients& out) const override {
    const int64_t length = norm.length;
    const int64_t rows = x.numel() / length;
    // Each chunk of rows has sums of its own, so the number of threads does not change the result.
    const int64_t chunk_rows = std::clamp<int64_t>(rows / 64, 8, 128);
    const int64_t chunks = ceil_div(rows, chunk_rows);
    const Tensor partials = out.weight.wanted() || out.bias.wanted()
                                ? allocate({chunks, 2, length}, statistics.dtype(), x.device())
                                : Tensor();
    const Tensor gains = or_filled(weight, length, statistics, 1);
    visit_types(x, grad, [&]<class T, class Y>() {
      using C = Compute<T>;
      const Backward<T, Y> pass{norm,
                                elements<Y>(grad),
                                elements<T>(x),
                                elements<C>(gains),
                                elements<RowStatistics<C>>(statistics),
                                elements<T>(out.x.tensor),
                                out.x.accumulate};
      C* const all = elements<C>(partials);
      cpu::parallel_for(chunks, 3 * chunk_rows * length, [&](int64_t first, int64_t last) {
        cpu::with_vectors<C>([=, step = block_rows(length)]<class S>(S) __attribute__((flatten)) {
          for (int64_t chunk = first; chunk < last; ++chunk) {
            C* sums = all == nullptr ? nullptr : all + 2 * chunk * length;
            if (sums != nullptr) std::fill_n(sums, 2 * length, 0);
            const int64_t end = std::min(rows, (chunk + 1) * chunk_rows);
            for (int64_t row = chunk * chunk_rows; row < end; row += step)
              pass.template block<S>(row, std::min(row + step, end), sums);
          }
        });
      });
      add_chunks<C>(partials, 0, out.weight);
      add_chunks<C>(partials, 1, out.bias);
    });
  }
};

}  // namespace

const RowNormKernels& RowNormKernels::cpu() { return instance<CpuRowNorm>; }

}  // namespace wick
