#include "wick/ops/pool.h"

#include "wick/autograd/engine.h"
#include "wick/ops/image.h"
#include "wick/ops/kernels/max_pool.h"
#include "wick/ops/kernels/resample.h"
#include "wick/ops/kernels/second_path.h"
#include "wick/tensor/check.h"
#include "wick/tensor/layout.h"
#include "wick/tensor/trace.h"

namespace wick {
namespace {

using autograd::Backward;
using Kind = ResampleAxis::Kind;

constexpr MemoryFormat channels_last = MemoryFormat::channels_last;

/// A batch with the images, channels and device of `like`.
Tensor allocate_images(const Tensor& like, int64_t height, int64_t width, DType dtype) {
  return allocate({like.size(0), like.size(1), height, width}, dtype, like.device(), channels_last);
}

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
  const trace::Span span("max_pool2d");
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

Tensor resample(std::string_view name, const Tensor& x, Kind kind, const Window& down, const Window& across) {
  const trace::Span span(name);
  const ResampleAxis rows{kind, down};
  const ResampleAxis columns{kind, across};
  return on_batch(x, [&](const Tensor& batch) {
    const Tensor y = allocate_images(batch, down.out, across.out, x.dtype());
    const auto& kernel = kernels_for<ResampleKernels>(batch, rows, columns);
    kernel.forward(rows, columns, in_format(batch, channels_last), y);
    return autograd::record(name, y, {batch}, {}, [&kernel, rows, columns](Backward& b) {
      const Tensor grad = in_format(b.grad(), channels_last);
      const Tensor out = allocate_images(grad, rows.window.in, columns.window.in, grad.dtype());
      kernel.backward(rows, columns, grad, out);
      b.set(0, out);
    });
  });
}

Tensor resample_to(std::string_view name, const Tensor& x, Kind kind, Size2d size) {
  check_image(name, x);
  check_setting(name, "size", size, 1);
  return resample(name, x, kind, {x.size(-2), size.height, 1, 1, 0, 1}, {x.size(-1), size.width, 1, 1, 0, 1});
}

}  // namespace

Tensor max_pool2d(const Tensor& x, Size2d kernel_size, const MaxPool2dOptions& options,
                  Activation activation) {
  const PoolShape shape = checked_windows(
      "max_pool2d", x, {kernel_size, options.stride, options.padding, options.dilation, options.ceil_mode});
  return on_batch(x, [&](const Tensor& batch) {
    const auto& kernel = kernels_for<MaxPoolKernels>(batch, shape);
    const bool with_relu = activation == Activation::relu;
    if (with_relu && !kernel.keeps_choices()) return relu(max_pool(kernel, batch, shape, false));
    return max_pool(kernel, batch, shape, with_relu);
  });
}

Tensor avg_pool2d(const Tensor& x, Size2d kernel_size, const AvgPool2dOptions& options) {
  const PoolShape shape =
      checked_windows("avg_pool2d", x, {kernel_size, options.stride, options.padding, 1, options.ceil_mode});
  return resample("avg_pool2d", x, options.count_include_pad ? Kind::average_with_padding : Kind::average,
                  shape.rows, shape.columns);
}

Tensor adaptive_avg_pool2d(const Tensor& x, Size2d output_size) {
  return resample_to("adaptive_avg_pool2d", x, Kind::adaptive, output_size);
}

Tensor resize_bilinear(const Tensor& x, Size2d size, ResizeOptions options) {
  return resample_to("resize_bilinear", x, options.align_corners ? Kind::linear_aligned : Kind::linear, size);
}

}  // namespace wick
