#include "wick/ops/pool.h"

#include "wick/autograd/engine.h"
#include "wick/graph/call.h"
#include "wick/ops/epilogue.h"
#include "wick/ops/image.h"
#include "wick/ops/inference.h"
#include "wick/ops/kernels/max_pool.h"
#include "wick/ops/kernels/reduce.h"
#include "wick/ops/kernels/second_path.h"
#include "wick/ops/resample.h"
#include "wick/tensor/check.h"
#include "wick/tensor/layout.h"
#include "wick/tensor/view.h"

namespace wick {
namespace {

using autograd::Backward;
using Kind = ResampleAxis::Kind;

constexpr MemoryFormat channels_last = MemoryFormat::channels_last;

PoolShape checked_windows(std::string_view op, const Tensor& x, WindowSettings settings) {
  check_image(op, x);
  if (settings.stride == 0) settings.stride = settings.kernel;
  const auto [rows, columns] = slide(op, x, settings);
  if (rows.padding > rows.kernel / 2 || columns.padding > columns.kernel / 2) {
    fail(op, "padding is [{}, {}], but the kernel [{}, {}] expects at most half its size", rows.padding,
         columns.padding, rows.kernel, columns.kernel);
  }
  if (rows.kernel * columns.kernel > INT32_MAX) {
    fail(op, "the kernel is [{}, {}], but at most {} elements are expected", rows.kernel, columns.kernel,
         INT32_MAX);
  }
  return {rows, columns};
}

Tensor max_pool(const MaxPoolKernels& kernel, const Tensor& batch, const PoolShape& shape, bool with_relu) {
  const Tensor x = in_format(batch, channels_last);
  const Tensor y = allocate_images(x, shape.rows.out, shape.columns.out, x.dtype());
  PoolTrace trace;
  if (!kernel.keeps_choices()) {
    trace = {{}, x, y};
  } else if (autograd::is_tracked(batch)) {
    trace.choices = allocate_images(x, shape.rows.out, shape.columns.out, shape.choice_dtype());
  }
  kernel.forward(shape, with_relu, x, y, trace.choices);
  return autograd::record(
      "max_pool2d", y, {batch}, {trace.choices, trace.x, trace.y}, [&kernel, shape](Backward& b) {
        const Tensor grad = in_format(b.grad(), channels_last);
        const Tensor out = allocate_images(grad, shape.rows.in, shape.columns.in, grad.dtype());
        kernel.backward(shape, grad, {b.saved(0), b.saved(1), b.saved(2)}, out);
        b.set(0, out);
      });
}

/// Its gradient is added to any other in place, as in squeeze and excitation.
Tensor global_average_pool(const Tensor& batch) {
  const int64_t channels = batch.size(1);
  const int64_t pixels = batch.size(2) * batch.size(3);
  const Tensor y = allocate_images(batch, 1, 1, batch.dtype());
  const Tensor rows = view::strided(in_format(batch, channels_last), {batch.size(0), pixels, channels},
                                    {pixels * channels, channels, 1});
  kernels<ReduceKernels>(batch.device()).sum(rows, static_cast<double>(pixels), y);
  return autograd::record(
      "adaptive_avg_pool2d", y, {batch}, {}, [share = 1 / static_cast<double>(pixels)](Backward& b) {
        const GradOut out = autograd::gradient_out(b, 0, channels_last);
        const Tensor grad = view::expand(b.grad(), out.tensor.shape());
        if (out.accumulate) {
          out.tensor.add_(grad, share);
        } else {
          kernels<ElementwiseKernels>(grad.device()).binary(BinaryOp::mul, grad, share, out.tensor);
        }
      });
}

}  // namespace

Tensor max_pool2d(const Tensor& x, Size2d kernel_size, const MaxPool2dOptions& options,
                  Activation activation) {
  if (graph::is_watched())
    return graph::call(
        "max_pool2d", {x},
        with_activation(activation, {{"kernel_size", as_shape(kernel_size)},
                                     {"stride", as_shape(options.stride == 0 ? kernel_size : options.stride)},
                                     {"padding", as_shape(options.padding)},
                                     {"dilation", as_shape(options.dilation)},
                                     {"ceil_mode", options.ceil_mode}}),
        [&] { return max_pool2d(x, kernel_size, options, activation); });
  const PoolShape shape = checked_windows(
      "max_pool2d", x, {kernel_size, options.stride, options.padding, options.dilation, options.ceil_mode});
  return on_batch(x, [&](const Tensor& batch) {
    const auto& kernel = kernels_for<MaxPoolKernels>(batch, shape);
    if (activation == Activation::relu && kernel.keeps_choices()) return max_pool(kernel, batch, shape, true);
    return activate(activation, max_pool(kernel, batch, shape, false));
  });
}

Tensor avg_pool2d(const Tensor& x, Size2d kernel_size, const AvgPool2dOptions& options) {
  if (graph::is_watched())
    return graph::call("avg_pool2d", {x},
                       {{"kernel_size", as_shape(kernel_size)},
                        {"stride", as_shape(options.stride == 0 ? kernel_size : options.stride)},
                        {"padding", as_shape(options.padding)},
                        {"ceil_mode", options.ceil_mode},
                        {"count_include_pad", options.count_include_pad}},
                       [&] { return avg_pool2d(x, kernel_size, options); });
  const PoolShape shape =
      checked_windows("avg_pool2d", x, {kernel_size, options.stride, options.padding, 1, options.ceil_mode});
  const Kind kind = options.count_include_pad ? Kind::average_with_padding : Kind::average;
  return resample("avg_pool2d", x, {kind, shape.rows}, {kind, shape.columns});
}

Tensor adaptive_avg_pool2d(const Tensor& x, Size2d output_size) {
  if (graph::is_watched())
    return graph::call("adaptive_avg_pool2d", {x}, {{"output_size", as_shape(output_size)}},
                       [&] { return adaptive_avg_pool2d(x, output_size); });
  check_image("adaptive_avg_pool2d", x);
  if (Tensor y = output_size == 1 ? inference::global_average(x) : Tensor(); y.defined()) return y;
  if (output_size == 1) return on_batch(x, global_average_pool);
  return resample_to("adaptive_avg_pool2d", x, Kind::adaptive, output_size);
}

}  // namespace wick
