// Softmax on the CPU.
#include "wick/ops/kernels/softmax.h"

#include "wick/ops/cpu/softmax_row.h"
#include "wick/tensor/layout.h"

namespace wick {
namespace {

template <class T>
void log_softmax_row(int64_t length, const T* x, T* y) {
  const cpu::RowNormalizer<T> row(x, length);
  const Compute<T> log_sum = std::log(row.sum);
  cpu::for_each_overlapping(length, [=](int64_t i) { y[i] = convert<T>(x[i] - row.maximum - log_sum); });
}

/// `terms` is room for a row.
template <class T>
void softmax_row(int64_t length, const T* x, Compute<T>* terms, T* y) {
  const cpu::RowNormalizer<T> row(x, length, [=](int64_t i, Compute<T> term) { terms[i] = term; });
  const Compute<T> share = 1 / row.sum;
  cpu::for_each_overlapping(length, [=](int64_t i) { y[i] = convert<T>(terms[i] * share); });
}

template <class T>
void backward_row(bool log, int64_t length, const T* grad, const T* y, T* out) {
  using C = Compute<T>;
  for (const T* row : {grad, y, static_cast<const T*>(out)}) cpu::prefetch_next(row, length);
  if (log) {
    const auto sum = static_cast<C>(cpu::sum_of<C>(length, [=](int64_t i) { return C(grad[i]); }));
    cpu::for_each_overlapping(length,
                              [=](int64_t i) { out[i] = convert<T>(grad[i] - cpu::decay(C(y[i])) * sum); });
  } else {
    const auto sum = static_cast<C>(cpu::sum_of<C>(length, [=](int64_t i) { return grad[i] * y[i]; }));
    cpu::for_each_overlapping(length, [=](int64_t i) { out[i] = convert<T>((grad[i] - sum) * y[i]); });
  }
}

struct CpuSoftmax final : SoftmaxKernels {
  void forward(bool log, int64_t length, const Tensor& x, const Tensor& y) const override {
    visit_floating(x.dtype(), [&]<class T>() {
      const int64_t rows = x.numel() / length;
      const T* const in = elements<T>(x);
      T* const out = elements<T>(y);
      if (log) {
        return cpu::for_each_row(rows, length, [=](int64_t row) {
          log_softmax_row(length, in + row * length, out + row * length);
        });
      }
      cpu::parallel_for(rows, cpu::exp_cost * length, [&](int64_t first, int64_t last) {
        const Tensor room = allocate({length}, compute_dtype(x.dtype()), x.device());
        cpu::vectorized([=, terms = elements<Compute<T>>(room)] {
          for (int64_t row = first; row < last; ++row)
            softmax_row(length, in + row * length, terms, out + row * length);
        });
      });
    });
  }

  void backward(bool log, int64_t length, const Tensor& grad, const Tensor& y,
                const Tensor& out) const override {
    visit_floating(y.dtype(), [&]<class T>() {
      cpu::for_each_row(
          y.numel() / length, length,
          [=, g = elements<T>(grad), saved = elements<T>(y), result = elements<T>(out)](int64_t row) {
            backward_row(log, length, g + row * length, saved + row * length, result + row * length);
          });
    });
  }
};

}  // namespace

const SoftmaxKernels& SoftmaxKernels::cpu() { return instance<CpuSoftmax>; }

}  // namespace wick
