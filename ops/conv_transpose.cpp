// The op is the input gradient of a convolution that goes from its result to its input.
#include "wick/ops/conv_transpose.h"

#include <algorithm>

#include "wick/autograd/engine.h"
#include "wick/graph/call.h"
#include "wick/ops/bias.h"
#include "wick/ops/conv_checks.h"
#include "wick/ops/image.h"
#include "wick/ops/kernels/conv.h"
#include "wick/ops/precision.h"
#include "wick/ops/reshape.h"
#include "wick/tensor/check.h"
#include "wick/tensor/creation.h"
#include "wick/tensor/layout.h"
#include "wick/tensor/view.h"

namespace wick {
namespace {

constexpr std::string_view op = "conv_transpose2d";
constexpr MemoryFormat channels_last = MemoryFormat::channels_last;

/// That convolution.
ConvShape checked_shape(const Tensor& x, const Tensor& weight, const Tensor& bias,
                        const ConvTranspose2dFuncOptions& options) {
  const auto& [stride, padding, extra, groups, dilation] = options;
  check_image(op, x);
  const int64_t channels = check_filters(op, ConvForm::transposed, x, weight, bias, groups);
  check_setting(op, "stride", stride, 1);
  check_setting(op, "padding", padding, 0);
  check_setting(op, "output_padding", extra, 0);
  check_setting(op, "dilation", dilation, 1);
  if (extra.height >= std::max(stride.height, dilation.height) ||
      extra.width >= std::max(stride.width, dilation.width)) {
    fail(op, "output_padding is {}, but less than the stride {} or the dilation {} is expected",
         as_shape(extra), as_shape(stride), as_shape(dilation));
  }
  const auto along = [&](int64_t dim, int64_t Size2d::* side) {
    Window window{0,
                  x.size(dim),
                  weight.size(dim),
                  options.stride.*side,
                  options.padding.*side,
                  options.dilation.*side};
    const int64_t added = options.output_padding.*side;
    window.in = window.source(window.out - 1, window.kernel - 1) + 1 - window.padding + added;
    window.out += added / window.stride;
    return window;
  };
  const Window rows = along(-2, &Size2d::height);
  const Window columns = along(-1, &Size2d::width);
  if (std::min(rows.in, columns.in) < 1 || std::max(rows.in, columns.in) > INT32_MAX) {
    fail(op, "input {} and weight {} would give {} x {} pixels, but sides from 1 to {} are expected",
         x.shape(), weight.shape(), rows.in, columns.in, INT32_MAX);
  }
  return {x.dim() == 4 ? x.size(0) : 1, channels, x.size(-3), groups, rows, columns};
}

/// Output padding of a whole stride or more gives the convolution windows that the input has no pixels for.
Tensor extended(const Tensor& x, int64_t dim, int64_t size) {
  if (x.size(dim) == size) return x;
  Shape rest = x.shape();
  rest[dim] = size - x.size(dim);
  return cat({x, zeros(rest, {x.dtype(), x.device()})}, dim);
}

void backward(const ConvShape& shape, autograd::Backward& b) {
  const Tensor grad = autograd::take_gradient(b, dim_order(channels_last, 4));
  const auto& conv = kernels<ConvKernels>(grad.device());
  bias_gradient(grad, autograd::gradient_out(b, 2));
  if (const GradOut out = autograd::gradient_out(b, 1, channels_last); out.wanted()) {
    if (shape.batch > 0) {
      conv.weight_gradient(shape, b.saved(0), grad, out);
    } else if (!out.accumulate) {
      out.tensor.zero_();
    }
  }
  if (!b.needs(0)) return;
  const Tensor x_grad = allocate({shape.batch, shape.out_channels, shape.rows.out, shape.columns.out},
                                 grad.dtype(), grad.device(), channels_last);
  if (shape.batch > 0) conv.forward(shape, grad, b.saved(1), {}, x_grad);
  b.set(0, x_grad);
}

Tensor spread(const ConvShape& shape, const Tensor& x, const Tensor& weight, const Tensor& bias) {
  const Tensor images = in_format(x, channels_last);
  const Tensor filters = in_format(weight, channels_last);
  const Tensor y = allocate({shape.batch, shape.in_channels, shape.rows.in, shape.columns.in}, x.dtype(),
                            x.device(), channels_last);
  if (shape.batch > 0) kernels<ConvKernels>(x.device()).input_gradient(shape, images, filters, {y, false});
  if (bias.defined()) y.add_(view::reshape(bias, {shape.in_channels, 1, 1}));
  return autograd::record(op, y, {x, weight, bias},
                          {autograd::saved_for(weight, images), autograd::saved_for(x, filters)},
                          [shape](autograd::Backward& b) { backward(shape, b); });
}

}  // namespace

Tensor conv_transpose2d(const Tensor& x, const Tensor& weight, const Tensor& bias,
                        const ConvTranspose2dFuncOptions& options) {
  if (graph::is_watched())
    return graph::call(op, {x, weight, bias},
                       {{"stride", as_shape(options.stride)},
                        {"padding", as_shape(options.padding)},
                        {"output_padding", as_shape(options.output_padding)},
                        {"groups", options.groups},
                        {"dilation", as_shape(options.dilation)}},
                       [&] { return conv_transpose2d(x, weight, bias, options); });
  const ConvShape shape = checked_shape(x, weight, bias, options);
  const AutocastRounding rounded({x, weight, bias});
  const Tensor input = rounded(x);
  const Tensor w = rounded(weight);
  const Tensor offset = rounded(bias);
  check_same_dtype(op, {{"input", input}, {"weight", w}, {"bias", offset}});
  return on_batch(input, [&](const Tensor& batch) {
    return spread(shape, extended(extended(batch, 2, shape.rows.out), 3, shape.columns.out), w, offset);
  });
}

}  // namespace wick
