// Average pooling and resizing on the CPU, vectorised across channels.
#include "wick/ops/kernels/resample.h"

#include "wick/ops/cpu/pixels.h"
#include "wick/tensor/element_types.h"

namespace wick {
namespace {

/// Links are labelled with their weight.
template <class C>
cpu::Links<C> link(const ResampleAxis& axis, bool by_input) {
  cpu::Links<C> links(by_input ? axis.window.in : axis.window.out);
  for (int64_t out = 0; out < axis.window.out; ++out) {
    const Span inputs = axis.span<C>(out);
    const C normalizer = axis.normalizer<C>(out, inputs);
    for (int64_t in = inputs.begin; in < inputs.end; ++in) {
      const C weight = normalizer * axis.weight<C>(out, inputs, in);
      links[by_input ? in : out].push_back({by_input ? out : in, weight});
    }
  }
  return links;
}

/// The backward pass is the same weighted sum with the links reversed.
void weighted_sums(const ResampleAxis& rows, const ResampleAxis& columns, bool by_input, const Tensor& source,
                   const Tensor& target) {
  visit_floating(source.dtype(), [&]<class T>() {
    using C = Compute<T>;
    const auto pixel = [from = elements<T>(source), to = elements<T>(target)](int64_t out, auto lanes,
                                                                              const auto& for_each_link) {
      constexpr int64_t count = lanes;
      std::array<C, count> sum{};
      for_each_link([&](C weight, int64_t in) {
#pragma omp simd
        for (int64_t i = 0; i < count; ++i) sum[i] += weight * from[in + i];
      });
#pragma omp simd
      for (int64_t i = 0; i < count; ++i) to[out + i] = convert<T>(sum[i]);
    };
    cpu::for_each_pixel<T>(link<C>(rows, by_input), link<C>(columns, by_input), std::multiplies(), source,
                           target, pixel);
  });
}

struct CpuResample final : ResampleKernels {
  void forward(const ResampleAxis& rows, const ResampleAxis& columns, const Tensor& x,
               const Tensor& y) const override {
    weighted_sums(rows, columns, false, x, y);
  }

  void backward(const ResampleAxis& rows, const ResampleAxis& columns, const Tensor& grad,
                const Tensor& out) const override {
    weighted_sums(rows, columns, true, grad, out);
  }
};

}  // namespace

const ResampleKernels& ResampleKernels::cpu() { return instance<CpuResample>; }

}  // namespace wick
