#include "wick/ops/cpu/conv_pool.h"

#include "wick/ops/cpu/amx.h"
#include "wick/ops/cpu/channels.h"
#include "wick/ops/cpu/conv_work.h"
#include "wick/ops/cpu/prefetch.h"
#include "wick/tensor/element_types.h"
#include "wick/tensor/layout.h"
#include "wick/tensor/view.h"

namespace wick::cpu::conv_pool {
namespace {

bool is_thin(const Shapes& shapes) {
  return shapes.conv.in_channels <= 4 && shapes.pool.rows.kernel == 2 && shapes.pool.columns.kernel == 2;
}

/// Without the last results of the convolution, if no window covers them.
Shapes cropped(Shapes shapes) {
  shapes.conv.rows.out = shapes.pool.rows.in = reach(shapes.pool.rows, shapes.pool.rows.out);
  shapes.conv.columns.out = shapes.pool.columns.in = reach(shapes.pool.columns, shapes.pool.columns.out);
  return shapes;
}

int64_t count_slices(const ConvShape& shape) {
  // Each slice packs the filters again, which must stay a small share of each thread's work.
  constexpr int64_t least_pixels = 1024;
  constexpr int64_t cached_results = int64_t{128} * 1024;
  const int64_t pixels = std::max(least_pixels, cached_results / shape.out_channels);
  return std::max<int64_t>(
      shape.batch / ceil_div(get_num_threads() * pixels, shape.rows.out * shape.columns.out), 1);
}

/// A few images at a time go through both kernels, so that the convolution's result is never whole.
void forward_in_slices(const Shapes& shapes, const Tensor& x, const Tensor& weight, const Tensor& bias,
                       bool relu, const Tensor& y, const Tensor& choices) {
  ConvShape conv = shapes.conv;
  const int64_t slices = count_slices(conv);
  const Tensor room =
      allocate({ceil_div(conv.batch, slices), conv.out_channels, conv.rows.out, conv.columns.out}, x.dtype(),
               Device::cpu(), MemoryFormat::channels_last);
  for (int64_t slice = 0; slice < slices; ++slice) {
    const Span images = piece(shapes.conv.batch, slices, slice);
    const auto part = [&](const Tensor& batch) { return view::slice(batch, 0, images.begin, images.end); };
    conv.batch = length(images);
    const Tensor results = view::slice(room, 0, 0, conv.batch);
    ConvKernels::cpu().forward(conv, part(x), weight, {bias}, results);
    MaxPoolKernels::cpu().forward(shapes.pool, relu, results, part(y), part(choices));
  }
}

template <class T>
void sum_winners(const Tensor& grad, const Tensor& choices, const GradOut& out) {
  const auto add = [terms = elements<T>(grad), winners = elements<uint8_t>(choices)](
                       int64_t begin, int64_t count, const std::array<float*, 1>& sums) {
    prefetch(terms + begin, count * sizeof(T));
    prefetch(winners + begin, count);
#pragma omp simd
    for (int64_t i = 0; i < count; ++i) {
      const float term = terms[begin + i];
      sums[0][i] += winners[begin + i] == no_winner ? 0 : term;
    }
  };
  T* total = elements<T>(out.tensor);
  for (const double sum : sum_channels<float, double, 1>(grad.numel(), grad.size(1), add)) {
    *total = convert<T>(static_cast<float>(out.accumulate ? sum + *total : sum));
    ++total;
  }
}

}  // namespace

bool takes(const Shapes& shapes, DType dtype, bool relu, bool needs_input_gradient) {
  const ConvShape& conv = shapes.conv;
  const auto is_plain = [](const Window& axis) { return axis.kernel == side && axis.dilation == 1; };
  if (!supports(Feature::avx2) || (dtype != DType::float32 && dtype != DType::bfloat16) || conv.batch == 0 ||
      conv.groups > 1 || !is_plain(conv.rows) || !is_plain(conv.columns))
    return false;
  if (is_thin(shapes)) return !needs_input_gradient;
  // The sparse kernels load a vector for each multiplication. Winograd's method beats that on wider layers
  // and larger maps. So does it on 32 channels, and so do pairs of bfloat16, unless a ReLU leaves fewer
  // winners.
  const auto is_small = [](const Window& axis) { return reach(axis, axis.out) <= 66; };
  return conv.in_channels >= 12 && conv.in_channels <= 32 && is_small(conv.rows) && is_small(conv.columns) &&
         (relu || (conv.in_channels < 32 && words_for(dtype) == Words::floats));
}

void forward(const Shapes& shapes, const Tensor& x, const Tensor& weight, const Tensor& bias, bool relu,
             const Tensor& y, const Tensor& choices) {
  if (is_thin(shapes)) return thin_forward(cropped(shapes), x, weight, bias, relu, y, choices);
  // oneDNN cannot leave results out.
  forward_in_slices(amx::takes(x.dtype()) ? shapes : cropped(shapes), x, weight, bias, relu, y, choices);
}

void backward(const Shapes& shapes, const Tensor& grad, const Tensor& choices, const Tensor& x,
              const Tensor& weight, const Gradients& out) {
  if (out.bias.wanted())
    (grad.dtype() == DType::float32 ? sum_winners<float> : sum_winners<BFloat16>)(grad, choices, out.bias);
  if (!out.x.wanted() && !out.weight.wanted()) return;
  if (is_thin(shapes)) return thin_weight_gradient(cropped(shapes), grad, choices, x, out.weight);
  sparse_gradients(cropped(shapes), grad, choices, x, weight, out);
}

}  // namespace wick::cpu::conv_pool
