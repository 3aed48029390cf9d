#include "wick/ops/conv_max_pool.h"

#include <algorithm>
#include <optional>

#include "wick/autograd/engine.h"
#include "wick/autograd/remake.h"
#include "wick/graph/call.h"
#include "wick/ops/conv_checks.h"
#include "wick/ops/cpu/conv_pool.h"
#include "wick/ops/precision.h"
#include "wick/tensor/check.h"
#include "wick/tensor/impl.h"
#include "wick/tensor/layout.h"

namespace wick {
namespace {

constexpr MemoryFormat channels_last = MemoryFormat::channels_last;
using cpu::conv_pool::Shapes;

/// The usual small windows, if they fit. With a stride of 1, most results would win.
std::optional<PoolShape> plain_windows(const ConvShape& conv, Size2d size, const MaxPool2dOptions& options) {
  const Size2d stride = options.stride == 0 ? size : options.stride;
  const auto [least, most] = std::minmax({size.height, size.width, stride.height, stride.width});
  if (least < 2 || most > std::min<int64_t>({3, conv.rows.out, conv.columns.out}) || options.padding != 0 ||
      options.dilation != 1 || options.ceil_mode)
    return std::nullopt;
  const auto axis = [](int64_t in, int64_t kernel, int64_t step) {
    return Window{in, (in - kernel) / step + 1, kernel, step, 0, 1};
  };
  return PoolShape{axis(conv.rows.out, size.height, stride.height),
                   axis(conv.columns.out, size.width, stride.width)};
}

void backward(const Shapes& shapes, autograd::Backward& b) {
  trace_shape(shapes.conv);
  cpu::conv_pool::backward(shapes, in_format(b.grad(), channels_last), b.saved(2), b.saved(0), b.saved(1),
                           {autograd::gradient_out(b, 0, channels_last),
                            autograd::gradient_out(b, 1, channels_last), autograd::gradient_out(b, 2)});
}

Tensor run(const ConvMaxPool& operands, const Shapes& shapes) {
  // Only the profile can watch, since a record is made without this op.
  if (graph::is_watched()) return graph::call("conv_max_pool", {}, {}, [&] { return run(operands, shapes); });
  trace_shape(shapes.conv);
  const AutocastRounding rounded({operands.x, operands.weight, operands.bias});
  const Tensor x = rounded(operands.x);
  const Tensor weight = rounded(operands.weight);
  const Tensor bias = rounded(operands.bias);
  check_same_dtype("conv2d", {{"input", x}, {"weight", weight}, {"bias", bias}});
  const Tensor images = in_format(x, channels_last);
  const Tensor filters = in_format(weight, channels_last);
  const Shape pooled{shapes.conv.batch, shapes.conv.out_channels, shapes.pool.rows.out,
                     shapes.pool.columns.out};
  const Tensor y = allocate(pooled, x.dtype(), x.device(), channels_last);
  const Tensor choices = allocate(pooled, shapes.pool.choice_dtype(), x.device(), channels_last);
  cpu::conv_pool::forward(shapes, images, filters, in_format(bias, MemoryFormat::contiguous), operands.relu,
                          y, choices);
  Tensor result =
      autograd::record("conv_max_pool", y, {x, weight, bias},
                       {autograd::saved_for(weight, images), autograd::saved_for(x, filters), choices},
                       [shapes](autograd::Backward& b) { backward(shapes, b); });
  if (dwarfs_a_pass(shapes.conv)) autograd::accept_remake(result, 0);
  return result;
}

}  // namespace

Tensor conv_max_pool(const ConvMaxPool& operands) {
  const Tensor& x = operands.x;
  if (!x.defined() || !x.device().is_cpu() || x.dim() != 4 || !autograd::is_tracked(operands.weight))
    return {};
  // Both gradients are written at once, so they must not share a sum.
  if (impl(x).storage == impl(operands.weight).storage) return {};
  const ConvShape shape = conv2d_shape(x, operands.weight, operands.bias, operands.conv);
  const std::optional<PoolShape> pool = plain_windows(shape, operands.pool_size, operands.pool);
  const DType dtype = AutocastRounding({x, operands.weight, operands.bias}).dtype_of(x);
  if (!pool || !cpu::conv_pool::takes({shape, *pool}, dtype, operands.relu, autograd::is_tracked(x)))
    return {};
  return run(operands, {shape, *pool});
}

}  // namespace wick
