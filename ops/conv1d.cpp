#include "wick/ops/conv1d.h"

#include "wick/graph/call.h"
#include "wick/ops/conv.h"
#include "wick/ops/conv_checks.h"
#include "wick/ops/precision.h"
#include "wick/tensor/check.h"

namespace wick {
namespace {

constexpr std::string_view op = "conv1d";

void check_setting(std::string_view name, int64_t value, int64_t lowest) {
  if (value < lowest || value > INT32_MAX)
    fail(op, "{} is {}, but {} to {} is expected", name, value, lowest, INT32_MAX);
}

void check_arguments(const Tensor& x, const Tensor& weight, const Tensor& bias,
                     const Conv1dFuncOptions& options) {
  check_floating(op, {"input", x});
  if (x.dim() != 2 && x.dim() != 3)
    fail(op, "input {} has {} dimensions, but [N, C, L] or [C, L] is expected", x.shape(), x.dim());
  if (x.size(-2) == 0 || x.size(-1) == 0) fail(op, "input {} is empty, but only its batch may be", x.shape());
  check_filters(op, ConvForm::one_dimensional, x, weight, bias, options.groups);
  check_setting("stride", options.stride, 1);
  check_setting("padding", options.padding, 0);
  check_setting("dilation", options.dilation, 1);
  const int64_t padded = x.size(-1) + 2 * options.padding;
  if (const int64_t covered = options.dilation * (weight.size(2) - 1) + 1; covered > padded)
    fail(op, "input {} is {} long with its padding, but the kernel covers {}", x.shape(), padded, covered);
}

}  // namespace

Tensor conv1d(const Tensor& x, const Tensor& weight, const Tensor& bias, const Conv1dFuncOptions& options) {
  if (graph::is_watched())
    return graph::call(op, {x, weight, bias},
                       {{"stride", options.stride},
                        {"padding", options.padding},
                        {"dilation", options.dilation},
                        {"groups", options.groups}},
                       [&] { return conv1d(x, weight, bias, options); });
  check_arguments(x, weight, bias, options);
  // A view of the weight would not have the bfloat16 copy that its optimiser wrote.
  const AutocastRounding rounded({x, weight, bias});
  const Tensor input = rounded(x);
  const Tensor w = rounded(weight);
  const Tensor offset = rounded(bias);
  check_same_dtype(op, {{"input", input}, {"weight", w}, {"bias", offset}});
  return conv2d(input.unsqueeze(-2), w.unsqueeze(-2), offset,
                {{1, options.stride}, {0, options.padding}, {1, options.dilation}, options.groups})
      .squeeze(-2);
}

}  // namespace wick
