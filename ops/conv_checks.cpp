#include "wick/ops/conv_checks.h"

#include "wick/base/trace.h"
#include "wick/ops/image.h"
#include "wick/tensor/check.h"

namespace wick {

int64_t check_filters(std::string_view op, ConvForm form, const Tensor& x, const Tensor& weight,
                      const Tensor& bias, int64_t groups) {
  const bool is_transposed = form == ConvForm::transposed;
  const int64_t sides = form == ConvForm::one_dimensional ? 1 : 2;
  check_defined(op, {"weight", weight});
  check_same_device(op, {{"input", x}, {"weight", weight}, {"bias", bias}});
  if (weight.dim() != 2 + sides || weight.numel() == 0) {
    fail(op, "weight is {}, but [{} / groups, {}] with sizes of 1 or more is expected", weight.shape(),
         is_transposed ? "in, out" : "out, in", sides == 1 ? "length" : "height, width");
  }
  const int64_t filters = weight.size(0);
  if (groups < 1 || filters % groups != 0) {
    fail(op, "groups is {}, but weight {} expects a divisor of its {} filters", groups, weight.shape(),
         filters);
  }
  const int64_t in = is_transposed ? filters : weight.size(1) * groups;
  const int64_t out = is_transposed ? weight.size(1) * groups : filters;
  if (const int64_t channels = x.size(-1 - sides); channels != in) {
    fail(op, "input {} has {} channels, but weight {}{} expects {}", x.shape(), channels, weight.shape(),
         groups > 1 ? fmt::format(" in {} groups", groups) : "", in);
  }
  if (bias.defined() && bias.shape() != Shape{out})
    fail(op, "bias is {}, but weight {} expects [{}]", bias.shape(), weight.shape(), out);
  return out;
}

std::string describe_shape(const ConvShape& shape) {
  const auto& [batch, in, out, groups, rows, columns] = shape;
  return fmt::format("{}x{}x{} to {}, {}x{} by {}{}", in, rows.in, columns.in, out, rows.kernel,
                     columns.kernel, rows.stride, groups > 1 ? fmt::format(", {} groups", groups) : "");
}

void trace_shape(const ConvShape& shape) {
  if (trace::is_on()) trace::Span::describe(describe_shape(shape));
}

bool dwarfs_a_pass(const ConvShape& shape) {
  const int64_t products = shape.out_channels / shape.groups * shape.rows.kernel * shape.columns.kernel;
  return products >= 256 * shape.rows.stride * shape.columns.stride;
}

ConvShape conv2d_shape(const Tensor& x, const Tensor& weight, const Tensor& bias,
                       const Conv2dFuncOptions& options) {
  check_image("conv2d", x);
  const int64_t filters = check_filters("conv2d", ConvForm::two_dimensional, x, weight, bias, options.groups);
  const auto [rows, columns] = slide(
      "conv2d", x, {{weight.size(2), weight.size(3)}, options.stride, options.padding, options.dilation});
  return {x.dim() == 4 ? x.size(0) : 1, x.size(-3), filters, options.groups, rows, columns};
}

}  // namespace wick
