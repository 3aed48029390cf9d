// Average pooling and resizing on the CPU, vectorised across channels.
#include "wick/ops/kernels/resample.h"

#include "wick/ops/cpu/pixels.h"
#include "wick/ops/kernels/reduce.h"
#include "wick/tensor/element_types.h"
#include "wick/tensor/view.h"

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

/// Whether the axis has one output, which is the mean of all its inputs.
bool is_whole_mean(const ResampleAxis& axis) {
  using Kind = ResampleAxis::Kind;
  const Window& window = axis.window;
  return (axis.kind == Kind::average || axis.kind == Kind::average_with_padding) && window.padding == 0 &&
         window.kernel == window.in && window.out == 1;
}

struct CpuResample final : ResampleKernels {
  void forward(const ResampleAxis& rows, const ResampleAxis& columns, const Tensor& x,
               const Tensor& y) const override {
    if (!is_whole_mean(rows) || !is_whole_mean(columns) || x.numel() == 0)
      return weighted_sums(rows, columns, false, x, y);
    // A sum of columns reads memory in order, which a window this large would not.
    const int64_t pixels = x.size(2) * x.size(3);
    const int64_t channels = x.size(1);
    ReduceKernels::cpu().sum(
        view::strided(x, {x.size(0), pixels, channels}, {pixels * channels, channels, 1}),
        static_cast<double>(pixels), y);
  }

  void backward(const ResampleAxis& rows, const ResampleAxis& columns, const Tensor& grad,
                const Tensor& out) const override {
    weighted_sums(rows, columns, true, grad, out);
  }
};

}  // namespace

const ResampleKernels& ResampleKernels::cpu() { return instance<CpuResample>; }

}  // namespace wick
