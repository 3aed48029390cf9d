// Products with broadcast factors on the CPU.
#include "wick/ops/kernels/scale.h"

#include "wick/ops/cpu/prefetch.h"
#include "wick/ops/cpu/stretches.h"

namespace wick {
namespace {

/// Calls `body.operator()<X, T>()` with the types of x and of the other tensors.
template <class Body>
void visit_types(DType of_x, DType of_others, const Body& body) {
  if (of_x != of_others) return body.template operator()<BFloat16, float>();
  visit_floating(of_x, [&]<class T>() { body.template operator()<T, T>(); });
}

/// `data + begin`, after asking for the memory that follows.
template <class T>
T* streamed(T* data, int64_t begin, int64_t count) {
  cpu::prefetch(data + begin, count * sizeof(T));
  return data + begin;
}

struct CpuScale final : ScaleKernels {
  /// Shorter runs do not repay their set-up, and longer rows leave the cache and too few tasks.
  bool takes(const Folded& shape) const override {
    return shape.n * shape.inner >= 256 && shape.inner <= 8192;
  }

  void forward(const Folded& shape, const Tensor& x, const Tensor& factors, const Tensor& addend,
               const Tensor& y) const override {
    visit_types(x.dtype(), y.dtype(), [&]<class X, class T>() {
      using C = Compute<T>;
      const auto stretch = [xs = elements<X>(x), addends = elements<T>(addend), ys = elements<T>(y)](
                               int64_t begin, int64_t count, const C* factor, C* /*sums*/) {
        const X* const from = streamed(xs, begin, count);
        T* const to = streamed(ys, begin, count);
        if (addends == nullptr) {
#pragma omp simd
          for (int64_t i = 0; i < count; ++i) to[i] = convert<T>(from[i] * factor[i]);
        } else {
          const T* const added = streamed(addends, begin, count);
#pragma omp simd
          for (int64_t i = 0; i < count; ++i) to[i] = convert<T>(from[i] * factor[i] + added[i]);
        }
      };
      cpu::Stretches(shape).for_each<C>(elements<T>(factors), false, stretch);
    });
  }

  void backward(const Folded& shape, const Tensor& grad, const Tensor& x, const Tensor& factors,
                const Tensor& x_grad, const Tensor& factors_grad) const override {
    visit_types((x.defined() ? x : x_grad).dtype(), grad.dtype(), [&]<class X, class T>() {
      using C = Compute<T>;
      const auto stretch = [grads = elements<T>(grad), xs = factors_grad.defined() ? elements<X>(x) : nullptr,
                            results = elements<X>(x_grad)](int64_t begin, int64_t count, const C* factor,
                                                           C* sums) {
        const T* const from = streamed(grads, begin, count);
        if (xs != nullptr) {
          const X* const other = streamed(xs, begin, count);
#pragma omp simd
          for (int64_t i = 0; i < count; ++i) sums[i] += from[i] * other[i];
        }
        if (results != nullptr) {
          X* const to = streamed(results, begin, count);
#pragma omp simd
          for (int64_t i = 0; i < count; ++i) to[i] = convert<X>(from[i] * factor[i]);
        }
      };
      const cpu::Stretches stretches(shape);
      const Tensor sums = stretches.for_each<C>(elements<T>(factors), factors_grad.defined(), stretch);
      if (!factors_grad.defined()) return;
      stretches.add_up<C, double>(sums, [to = elements<T>(factors_grad)](int64_t index, double total) {
        to[index] = convert<T>(total);
      });
    });
  }
};

}  // namespace

const ScaleKernels& ScaleKernels::cpu() { return instance<CpuScale>; }

}  // namespace wick
