#include "wick/ops/conv.h"

#include "wick/autograd/engine.h"
#include "wick/autograd/remake.h"
#include "wick/base/trace.h"
#include "wick/graph/call.h"
#include "wick/ops/bias.h"
#include "wick/ops/binary.h"
#include "wick/ops/conv_checks.h"
#include "wick/ops/epilogue.h"
#include "wick/ops/image.h"
#include "wick/ops/inference.h"
#include "wick/ops/kernels/conv.h"
#include "wick/ops/precision.h"
#include "wick/tensor/check.h"
#include "wick/tensor/gpu.h"
#include "wick/tensor/impl.h"
#include "wick/tensor/layout.h"

namespace wick {
namespace {

constexpr MemoryFormat channels_last = MemoryFormat::channels_last;

Shape result_shape(const ConvShape& shape) {
  return {shape.batch, shape.out_channels, shape.rows.out, shape.columns.out};
}

void backward(const ConvShape& shape, Activation activation, autograd::Backward& b) {
  const Tensor grad = gradient_before(b, activation, b.saved(2), dim_order(channels_last, 4));
  b.set(3, grad);
  const auto& conv = kernels<ConvKernels>(grad.device());
  bias_gradient(grad, autograd::gradient_out(b, 2));
  const GradOut weight_grad = autograd::gradient_out(b, 1, channels_last);
  const GradOut x_grad = autograd::gradient_out(b, 0, channels_last);
  if (shape.batch == 0) {
    if (weight_grad.wanted() && !weight_grad.accumulate) weight_grad.tensor.zero_();
    return;
  }
  const auto for_weight = [&] {
    const trace::Span span("conv2d weight gradient");
    trace_shape(shape);
    conv.weight_gradient(shape, grad, b.saved(0), weight_grad);
  };
  const auto for_input = [&] {
    const trace::Span span("conv2d input gradient");
    trace_shape(shape);
    conv.input_gradient(shape, grad, b.saved(1), x_grad);
  };
  // Each leaves part of a GPU idle as it ends. Outside a graph, the events would cost the host more than
  // that. One tensor may also be both operands, and then both add to one sum.
  if (weight_grad.wanted() && x_grad.wanted() && grad.device().is_cuda() && cuda::is_recording_graph() &&
      impl(weight_grad.tensor).storage != impl(x_grad.tensor).storage)
    return cuda::queue_side_by_side(grad.device(), for_weight, for_input);
  if (weight_grad.wanted()) for_weight();
  if (x_grad.wanted()) for_input();
}

Tensor convolve(const ConvShape& shape, const Tensor& x, const Tensor& weight, const Tensor& bias,
                Activation activation, const Tensor& residual) {
  if (const Tensor y = inference::conv2d(shape, x, weight, bias); y.defined())
    return inference::add_and_activate(y, residual, activation);
  trace_shape(shape);
  const Tensor images = in_format(x, channels_last);
  const Tensor filters = in_format(weight, channels_last);
  const Tensor y = allocate(result_shape(shape), x.dtype(), x.device(), channels_last);
  const Epilogue epilogue =
      with_saved({in_format(bias, MemoryFormat::contiguous), in_format(residual, channels_last), activation},
                 y, {x, weight, bias, residual});
  if (shape.batch > 0) kernels<ConvKernels>(x.device()).forward(shape, images, filters, epilogue, y);
  Tensor result =
      autograd::record("conv2d", y, {x, weight, bias, residual},
                       {autograd::saved_for(weight, images), autograd::saved_for(x, filters), epilogue.saved},
                       [shape, activation](autograd::Backward& b) { backward(shape, activation, b); });
  if (dwarfs_a_pass(shape)) autograd::accept_remake(result, 0);
  return result;
}

}  // namespace

Tensor conv2d(const Tensor& x, const Tensor& weight, const Tensor& bias, const Conv2dFuncOptions& options,
              Activation activation, const Tensor& residual) {
  if (graph::is_watched())
    return graph::call("conv2d", {x, weight, bias, residual},
                       with_activation(activation, {{"stride", as_shape(options.stride)},
                                                    {"padding", as_shape(options.padding)},
                                                    {"dilation", as_shape(options.dilation)},
                                                    {"groups", options.groups}}),
                       [&] { return conv2d(x, weight, bias, options, activation, residual); });
  const ConvShape shape = conv2d_shape(x, weight, bias, options);
  const AutocastRounding rounded({x, weight, bias});
  const Tensor input = rounded(x);
  const Tensor w = rounded(weight);
  const Tensor offset = rounded(bias);
  check_same_dtype("conv2d", {{"input", input}, {"weight", w}, {"bias", offset}});
  if (residual.defined() && (x.dim() != 4 || !can_fuse(residual, result_shape(shape), input)))
    return activate(activation, conv2d(input, w, offset, options) + residual);
  return on_batch(
      input, [&](const Tensor& batch) { return convolve(shape, batch, w, offset, activation, residual); });
}

}  // namespace wick
