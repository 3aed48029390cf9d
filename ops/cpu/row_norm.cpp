// Layer norm and its kin on the CPU. Each direction reads memory once, and goes over a few rows again while
// they are in the first-level cache.
#include "wick/ops/kernels/row_norm.h"

#include "wick/ops/cpu/prefetch.h"
#include "wick/tensor/cpu/parallel.h"
#include "wick/tensor/layout.h"

namespace wick {
namespace {

/// Each pass takes a block of rows before the next pass starts. The processor can then work on one short row
/// while it waits for another's sum.
constexpr int64_t most_block_rows = 16;
int64_t block_rows(int64_t length) { return std::clamp<int64_t>(1024 / length, 1, most_block_rows); }

/// The sums of `plain(i)` and `product(i)`. A long row goes in pieces, so that its late terms keep their
/// digits.
template <class C, class Plain, class Product>
RowSums<C> sum_row(int64_t length, const Plain& plain, const Product& product) {
  constexpr int64_t piece = 2048;
  RowSums<C> total{};
  for (int64_t begin = 0; begin < length; begin += piece) {
    const int64_t end = std::min(length, begin + piece);
    C plains = 0;
    C products = 0;
#pragma omp simd reduction(+ : plains, products)
    for (int64_t i = begin; i < end; ++i) {
      plains += plain(i);
      products += product(i);
    }
    total = total + RowSums<C>{plains, products};
  }
  return total;
}

template <class T>
Compute<T> rough_mean(const T* x, int64_t length) {
  Compute<T> sum = 0;
#pragma omp simd reduction(+ : sum)
  for (int64_t i = 0; i < length; ++i) sum += x[i];
  return sum / static_cast<Compute<T>>(length);
}

/// The tensor, or `value` for each place in a row, so that one loop serves both.
Tensor or_filled(const Tensor& tensor, int64_t length, const Tensor& like, int value) {
  return tensor.defined() ? tensor : allocate({length}, like.dtype(), like.device()).fill_(value);
}

/// Calls `body.operator()<T, Y>()` with the types of the input and the result.
template <class Body>
void visit_types(const Tensor& x, const Tensor& y, const Body& body) {
  if (x.dtype() != y.dtype()) return body.template operator()<BFloat16, float>();
  visit_floating(x.dtype(), [&]<class T>() { body.template operator()<T, T>(); });
}

template <class T, class Y, class C = Compute<T>>
struct Forward {
  void block(int64_t first, int64_t last) const {
    const int64_t length = norm.length;
    for (int64_t row = first; row < last; ++row) {
      cpu::prefetch(x + row * length, length * sizeof(T));
      statistics[row].centre = norm.subtracts_mean() ? rough_mean(x + row * length, length) : 0;
    }
    for (int64_t row = first; row < last; ++row) {
      cpu::prefetch(y + row * length, length * sizeof(Y));
      const C centre = statistics[row].centre;
      const auto deviation = [centre, in = x + row * length](int64_t i) { return in[i] - centre; };
      const auto square = [=](int64_t i) { return deviation(i) * deviation(i); };
      statistics[row] = norm.statistics(centre, sum_row<C>(length, deviation, square));
    }
    for (int64_t row = first; row < last; ++row) {
      const RowStatistics<C> own = statistics[row];
      const T* in = x + row * length;
      Y* out = y + row * length;
#pragma omp simd
      for (int64_t i = 0; i < length; ++i) out[i] = convert<Y>(own.normalized(in[i]) * weight[i] + bias[i]);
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
  /// Adds to the gradients of the weight and of the bias, which follow each other in `sums`.
  void add_parameter_gradients(int64_t row, C* sums) const {
    const int64_t length = norm.length;
    const RowStatistics<C> own = statistics[row];
    const T* in = x + row * length;
    const Y* g = grad + row * length;
#pragma omp simd
    for (int64_t i = 0; i < length; ++i) {
      const C value = g[i];
      sums[i] += value * own.normalized(in[i]);
      sums[length + i] += value;
    }
  }

  LinearMap<C> gradient_of(int64_t row) const {
    const RowStatistics<C> own = statistics[row];
    const T* in = x + row * norm.length;
    const auto weighted = [g = grad + row * norm.length, w = weight](int64_t i) { return g[i] * w[i]; };
    const auto product = [=](int64_t i) { return weighted(i) * own.normalized(in[i]); };
    return norm.gradient(own, sum_row<C>(norm.length, weighted, product));
  }

  void write_input_gradient(int64_t row, LinearMap<C> gradient) const {
    const int64_t length = norm.length;
    const T* in = x + row * length;
    const Y* g = grad + row * length;
    T* out = x_grad + row * length;
    if (accumulate) {
#pragma omp simd
      for (int64_t i = 0; i < length; ++i) out[i] = convert<T>(out[i] + gradient(g[i] * weight[i], in[i]));
    } else {
#pragma omp simd
      for (int64_t i = 0; i < length; ++i) out[i] = convert<T>(gradient(g[i] * weight[i], in[i]));
    }
  }

  /// `sums` is null if neither parameter wants a gradient.
  void block(int64_t first, int64_t last, C* sums) const {
    const int64_t length = norm.length;
    LinearMap<C> gradients[most_block_rows];
    for (int64_t row = first; row < last; ++row) {
      cpu::prefetch(x + row * length, length * sizeof(T));
      if (sums != nullptr) add_parameter_gradients(row, sums);
      cpu::prefetch(grad + row * length, length * sizeof(Y));
      if (x_grad != nullptr) gradients[row - first] = gradient_of(row);
    }
    for (int64_t row = first; x_grad != nullptr && row < last; ++row) {
      cpu::prefetch(x_grad + row * length, length * sizeof(T));
      write_input_gradient(row, gradients[row - first]);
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
      cpu::parallel_vectorized(x.numel() / norm.length, 2 * norm.length,
                               [pass, step = block_rows(norm.length)](int64_t first, int64_t last) {
                                 for (int64_t row = first; row < last; row += step)
                                   pass.block(row, std::min(row + step, last));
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
      const auto run = [=, step = block_rows(length), all = elements<C>(partials)](int64_t first,
                                                                                   int64_t last) {
        for (int64_t chunk = first; chunk < last; ++chunk) {
          C* sums = all == nullptr ? nullptr : all + 2 * chunk * length;
          if (sums != nullptr) std::fill_n(sums, 2 * length, 0);
          const int64_t end = std::min(rows, (chunk + 1) * chunk_rows);
          for (int64_t row = chunk * chunk_rows; row < end; row += step)
            pass.block(row, std::min(row + step, end), sums);
        }
      };
      cpu::parallel_vectorized(chunks, 3 * chunk_rows * length, run);
      add_chunks<C>(partials, 0, out.weight);
      add_chunks<C>(partials, 1, out.bias);
    });
  }
};

}  // namespace

const RowNormKernels& RowNormKernels::cpu() { return instance<CpuRowNorm>; }

}  // namespace wick
