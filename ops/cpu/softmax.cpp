// Softmax on the CPU.
#include "wick/ops/kernels/softmax.h"

#include "wick/ops/cpu/softmax_row.h"

namespace wick {
namespace {

template <class T>
void forward_row(bool log, int64_t length, const T* x, T* y) {
  const cpu::RowNormalizer<T> row(x, length);
  if (log) {
    const Compute<T> log_sum = std::log(row.sum);
#pragma omp simd
    for (int64_t i = 0; i < length; ++i) y[i] = convert<T>(x[i] - row.maximum - log_sum);
  } else {
#pragma omp simd
    for (int64_t i = 0; i < length; ++i) y[i] = convert<T>(std::exp(x[i] - row.maximum) / row.sum);
  }
}

template <class T>
void backward_row(bool log, int64_t length, const T* grad, const T* y, T* out) {
  using C = Compute<T>;
  double total = 0;
#pragma omp simd reduction(+ : total)
  for (int64_t i = 0; i < length; ++i) total += grad[i] * (log ? 1 : C(y[i]));
  const auto sum = static_cast<C>(total);
  if (log) {
#pragma omp simd
    for (int64_t i = 0; i < length; ++i) out[i] = convert<T>(grad[i] - std::exp(C(y[i])) * sum);
  } else {
#pragma omp simd
    for (int64_t i = 0; i < length; ++i) out[i] = convert<T>((grad[i] - sum) * y[i]);
  }
}

struct CpuSoftmax final : SoftmaxKernels {
  void forward(bool log, int64_t length, const Tensor& x, const Tensor& y) const override {
    visit_floating(x.dtype(), [&]<class T>() {
      cpu::for_each_row(x.numel() / length, length,
                        [=, in = elements<T>(x), out = elements<T>(y)](int64_t row) {
                          forward_row(log, length, in + row * length, out + row * length);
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
