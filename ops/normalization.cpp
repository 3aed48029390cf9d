#include "wick/ops/normalization.h"

#include <algorithm>
#include <limits>

#include "wick/autograd/engine.h"
#include "wick/autograd/remake.h"
#include "wick/graph/call.h"
#include "wick/ops/binary.h"
#include "wick/ops/compare.h"
#include "wick/ops/kernels/group_norm.h"
#include "wick/ops/rounded_layer_norm.h"
#include "wick/ops/unary.h"
#include "wick/tensor/check.h"
#include "wick/tensor/modes.h"
#include "wick/tensor/view.h"

namespace wick {
namespace {

constexpr MemoryFormat row_major = MemoryFormat::contiguous;
constexpr MemoryFormat channels_last = MemoryFormat::channels_last;

void check_input(std::string_view op, const Tensor& x, double eps) {
  check_floating(op, {"input", x});
  if (!(eps >= 0)) fail(op, "eps is {}, but 0 or more is expected", eps);
}

DType result_dtype(const Tensor& x) {
  return autocast_mode() == AutocastMode::off ? x.dtype() : compute_dtype(x.dtype());
}

/// A weight or bias as the kernels take it, after checking that it is undefined or has `shape`.
Tensor parameter(std::string_view op, const Tensor& x, Argument argument, const Shape& shape) {
  const Tensor& tensor = argument.tensor;
  if (!tensor.defined()) return tensor;
  check_same_device(op, {{"input", x}, argument});
  if (tensor.shape() != shape)
    fail(op, "{} is {}, but input {} expects {}", argument.name, tensor.shape(), x.shape(), shape);
  const DType dtype = compute_dtype(x.dtype());
  if (tensor.dtype() != dtype && result_dtype(tensor) != dtype)
    check_same_dtype(op, {{"input", x}, argument});
  return tensor.to(dtype);
}

NormGradients gradients_out(autograd::Backward& b, MemoryFormat format) {
  return {autograd::gradient_out(b, 0, format), autograd::gradient_out(b, 1), autograd::gradient_out(b, 2)};
}

/// With nothing to normalise, the weight and bias get gradients of zero.
Tensor record_empty(std::string_view op, const Tensor& y, const std::vector<Tensor>& inputs) {
  return autograd::record(op, y, inputs, {}, [](autograd::Backward& b) {
    for (int input = 0; input < 3; ++input) {
      const GradOut out = autograd::gradient_out(b, input);
      if (out.wanted() && !out.accumulate) out.tensor.zero_();
    }
  });
}

/// Fills `y`, and returns the statistics of the rows.
Tensor write_normalized(const RowNorm& norm, const Tensor& x, const Tensor& weight, const Tensor& bias,
                        const Tensor& y) {
  Tensor statistics =
      allocate({x.numel() / norm.length, row_statistics_length}, compute_dtype(x.dtype()), x.device());
  kernels<RowNormKernels>(x.device()).forward(norm, x, weight, bias, statistics, y);
  return statistics;
}

Tensor normalize_rows(std::string_view op, const RowNorm& norm, const Tensor& x, const Tensor& weight,
                      const Tensor& bias, bool rounds = false) {
  // PyTorch's autocast leaves RMS norm alone.
  const DType dtype = norm.kind == RowNorm::Kind::rms ? x.dtype() : result_dtype(x);
  const Tensor y =
      allocate(x.shape(), rounds && dtype == DType::float32 ? DType::bfloat16 : dtype, x.device());
  if (x.numel() == 0) return record_empty(op, y, {x, weight, bias});
  const Tensor input = in_format(x, row_major);
  const Tensor gains = in_format(weight, row_major);
  const Tensor shifts = in_format(bias, row_major);
  const Tensor statistics = write_normalized(norm, input, gains, shifts, y);
  Tensor result = autograd::record(
      op, y, {x, weight, bias}, {input, gains, statistics, shifts}, [norm](autograd::Backward& b) {
        const Tensor grad = autograd::take_gradient(b, dim_order(row_major, b.saved(0).dim()));
        kernels<RowNormKernels>(grad.device())
            .backward(norm, grad, b.saved(0), b.saved(1), b.saved(2), gradients_out(b, row_major));
      });
  autograd::offer_remake(result, {0, 1, 3}, [norm, stored = y.dtype()](const std::vector<Tensor>& saved) {
    Tensor again = allocate(saved[0].shape(), stored, saved[0].device());
    write_normalized(norm, saved[0], saved[1], saved[2], again);
    return again;
  });
  return result;
}

Tensor normalize_last(std::string_view op, RowNorm::Kind kind, const Tensor& x, const Shape& shape,
                      const Tensor& weight, const Tensor& bias, double eps, bool rounds = false) {
  if (graph::is_watched())
    return graph::call(op, {x, weight, bias}, {{"normalized_shape", shape}, {"eps", eps}},
                       [&] { return normalize_last(op, kind, x, shape, weight, bias, eps, rounds); });
  check_input(op, x, eps);
  if (shape.empty()) fail(op, "normalized_shape is [], but at least 1 dimension is expected");
  if (shape.size() > x.dim() || !std::equal(shape.begin(), shape.end(), x.shape().end() - shape.size()))
    fail(op, "input is {}, but its last dimensions must be the normalized_shape {}", x.shape(), shape);
  const Tensor gains = parameter(op, x, {"weight", weight}, shape);
  const Tensor shifts = parameter(op, x, {"bias", bias}, shape);
  return normalize_rows(op, {kind, shape.numel(), eps}, x, gains, shifts, rounds);
}

/// The p-norm along `dim`, which is kept. That of a zero vector has a gradient of 0.
Tensor vector_norm(const Tensor& x, double p, int64_t dim) {
  const Tensor sizes = abs(x);
  const auto sum = [dim](const Tensor& terms) { return terms.sum(dim, {.keepdim = true}); };
  if (p == 1) return sum(sizes);
  const Tensor largest = sizes.detach().max(dim, {.keepdim = true}).values;
  if (std::isinf(p)) {
    // Equal maxima share the gradient.
    const Tensor is_largest = sizes == largest;
    return sum(where(is_largest, sizes, 0)) / sum(is_largest);
  }
  // Powers of values up to 1 cannot overflow.
  const Tensor is_zero = largest == 0;
  const Tensor unit = where(is_zero | ~isfinite(largest), 1, largest);
  return largest * pow(sum(pow(sizes / unit, p)) + is_zero, 1 / p);
}

}  // namespace

Tensor layer_norm(const Tensor& x, const Shape& normalized_shape, const Tensor& weight, const Tensor& bias,
                  double eps) {
  return normalize_last("layer_norm", RowNorm::Kind::layer, x, normalized_shape, weight, bias, eps);
}

Tensor rounded_layer_norm(const Tensor& x, const Shape& normalized_shape, const Tensor& weight,
                          const Tensor& bias, double eps) {
  return normalize_last("layer_norm", RowNorm::Kind::layer, x, normalized_shape, weight, bias, eps,
                        /*rounds=*/true);
}

Tensor rms_norm(const Tensor& x, const Shape& normalized_shape, const Tensor& weight,
                std::optional<double> eps) {
  const double machine_eps = x.defined() && x.dtype() == DType::float64
                                 ? std::numeric_limits<double>::epsilon()
                                 : std::numeric_limits<float>::epsilon();
  return normalize_last("rms_norm", RowNorm::Kind::rms, x, normalized_shape, weight, {},
                        eps.value_or(machine_eps));
}

Tensor group_norm(const Tensor& x, int64_t num_groups, const Tensor& weight, const Tensor& bias, double eps) {
  constexpr std::string_view op = "group_norm";
  if (graph::is_watched())
    return graph::call(op, {x, weight, bias}, {{"num_groups", num_groups}, {"eps", eps}},
                       [&] { return group_norm(x, num_groups, weight, bias, eps); });
  check_input(op, x, eps);
  if (x.dim() < 2) fail(op, "input {} has {} dimensions, but [N, C, ...] is expected", x.shape(), x.dim());
  if (num_groups < 1 || x.size(1) % num_groups != 0) {
    fail(op, "num_groups is {}, but input {} expects a positive divisor of its {} channels", num_groups,
         x.shape(), x.size(1));
  }
  const Tensor gains = parameter(op, x, {"weight", weight}, {x.size(1)});
  const Tensor shifts = parameter(op, x, {"bias", bias}, {x.size(1)});
  const Tensor wide = x.to(result_dtype(x));
  const Tensor y = allocate(x.shape(), wide.dtype(), x.device(), channels_last);
  if (x.numel() == 0) return record_empty(op, y, {wide, gains, shifts});

  const Tensor input = in_format(wide, channels_last);
  const GroupNormalization norm{
      eps, in_format(gains, row_major),
      allocate({x.size(0), num_groups, row_statistics_length}, compute_dtype(x.dtype()), x.device())};
  kernels<GroupNormKernels>(x.device()).forward(norm, input, in_format(shifts, row_major), y);
  return autograd::record(
      op, y, {wide, gains, shifts}, {input, norm.weight, norm.statistics}, [eps](autograd::Backward& b) {
        const Tensor grad = autograd::take_gradient(b, dim_order(channels_last, b.saved(0).dim()));
        kernels<GroupNormKernels>(grad.device())
            .backward({eps, b.saved(1), b.saved(2)}, grad, b.saved(0), gradients_out(b, channels_last));
      });
}

Tensor normalize(const Tensor& x, const NormalizeOptions& options) {
  constexpr std::string_view op = "normalize";
  if (graph::is_watched())
    return graph::call(op, {x}, {{"p", options.p}, {"dim", options.dim}, {"eps", options.eps}},
                       [&] { return normalize(x, options); });
  check_input(op, x, options.eps);
  if (!(options.p >= 1)) fail(op, "p is {}, but a norm expects 1 or more", options.p);
  const int64_t dim = wrap_dim(op, options.dim, x.shape());
  if (options.p != 2 && x.numel() > 0) {
    const Tensor wide = x.to(compute_dtype(x.dtype()));
    return (wide / clamp(vector_norm(wide, options.p, dim), options.eps)).to(result_dtype(x));
  }
  // The vectors become rows without a copy if `dim` varies fastest in memory.
  const Shape order = order_with_innermost(x, dim);
  const RowNorm norm{RowNorm::Kind::euclidean, x.dim() == 0 ? 1 : x.size(dim), options.eps};
  return normalize_rows(op, norm, x.permute(order), {}, {}).permute(view::inverse_permutation(order));
}

}  // namespace wick
