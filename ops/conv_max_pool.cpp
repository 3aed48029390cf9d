#include "wick/ops/conv_max_pool.h"

#include <algorithm>
#include <optional>

#include "wick/autograd/engine.h"
#include "wick/autograd/recomputation.h"
#include "wick/graph/call.h"
#include "wick/ops/bias.h"
#include "wick/ops/conv_checks.h"
#include "wick/ops/kernels/conv.h"
#include "wick/ops/kernels/max_pool.h"
#include "wick/ops/precision.h"
#include "wick/tensor/check.h"
#include "wick/tensor/creation.h"
#include "wick/tensor/element_types.h"
#include "wick/tensor/layout.h"
#include "wick/tensor/view.h"

namespace wick {
namespace {

constexpr MemoryFormat channels_last = MemoryFormat::channels_last;

/// A batch, cut into slices of nearly one size.
struct Slices {
  /// Calls `body(shape, part, results)` for each. `part` gives a batch's slice, and `results` is room for the
  /// convolution's.
  template <class Body>
  void for_each(DType dtype, const Body& body) const {
    const Tensor room =
        allocate({ceil_div(conv.batch, count), conv.out_channels, conv.rows.out, conv.columns.out}, dtype,
                 Device::cpu(), channels_last);
    for (int64_t index = 0; index < count; ++index) {
      const int64_t begin = conv.batch * index / count;
      const int64_t end = conv.batch * (index + 1) / count;
      ConvShape shape = conv;
      shape.batch = end - begin;
      body(
          shape, [=](const Tensor& batch) { return view::slice(batch, 0, begin, end); },
          view::slice(room, 0, 0, shape.batch));
    }
  }

  ConvShape conv;
  PoolShape pool;
  int64_t count;
};

int64_t count_slices(const ConvShape& shape, const Tensor& weight) {
  // Each slice packs the filters again, which must stay a small share of each thread's work.
  constexpr int64_t most_weights = int64_t{64} * 1024;
  constexpr int64_t least_pixels = 1024;
  constexpr int64_t cached_results = int64_t{128} * 1024;
  if (weight.numel() > most_weights) return 1;
  const int64_t pixels = get_num_threads() * std::max(least_pixels, cached_results / shape.out_channels);
  return shape.batch / ceil_div(pixels, shape.rows.out * shape.columns.out);
}

/// The usual small windows, if they fit.
std::optional<PoolShape> plain_windows(const ConvShape& conv, Size2d size, const MaxPool2dOptions& options) {
  const Size2d stride = options.stride == 0 ? size : options.stride;
  const auto [least, most] = std::minmax({size.height, size.width, stride.height, stride.width});
  if (least < 1 || most > std::min<int64_t>({3, conv.rows.out, conv.columns.out}) || options.padding != 0 ||
      options.dilation != 1 || options.ceil_mode)
    return std::nullopt;
  const auto axis = [](int64_t in, int64_t kernel, int64_t step) {
    return Window{in, (in - kernel) / step + 1, kernel, step, 0, 1};
  };
  return PoolShape{axis(conv.rows.out, size.height, stride.height),
                   axis(conv.columns.out, size.width, stride.width)};
}

/// A parameter's gradient, summed over the slices in float32 at least.
class GradientSum {
 public:
  explicit GradientSum(GradOut out) : out_(std::move(out)) {
    if (!out_.wanted() || out_.tensor.dtype() != DType::bfloat16) return;
    total_ = allocate_like(out_.tensor, DType::float32).zero_();
    if (out_.accumulate) copy_into(total_, out_.tensor);
    out_.accumulate = false;
  }

  /// `write(out)` gives one slice's term.
  template <class Write>
  void add(const Write& write) {
    if (!out_.wanted()) return;
    write(out_);
    if (total_.defined()) {
      total_.add_(out_.tensor);
    } else {
      out_.accumulate = true;
    }
  }

  void finish() const {
    if (total_.defined()) copy_into(out_.tensor, total_);
  }

 private:
  GradOut out_;
  Tensor total_;
};

void backward(const Slices& slices, autograd::Backward& b) {
  const Tensor grad = in_format(b.grad(), channels_last);
  const GradOut x_grad = autograd::gradient_out(b, 0, channels_last);
  GradientSum weight_grad(autograd::gradient_out(b, 1, channels_last));
  GradientSum bias_grad(autograd::gradient_out(b, 2));
  const ConvKernels& conv = ConvKernels::cpu();
  slices.for_each(grad.dtype(), [&](const ConvShape& shape, const auto& part, const Tensor& results) {
    MaxPoolKernels::cpu().backward(slices.pool, part(grad), {part(b.saved(2)), {}, {}}, results);
    bias_grad.add([&](const GradOut& out) { bias_gradient(results, out); });
    weight_grad.add([&](const GradOut& out) { conv.weight_gradient(shape, results, part(b.saved(0)), out); });
    if (x_grad.wanted())
      conv.input_gradient(shape, results, b.saved(1), {part(x_grad.tensor), x_grad.accumulate});
  });
  weight_grad.finish();
  bias_grad.finish();
}

Tensor run(const ConvMaxPool& operands, const Slices& slices) {
  // Only the profile can watch, since a record is made in eval mode.
  if (graph::is_watched()) return graph::call("conv_max_pool", {}, {}, [&] { return run(operands, slices); });
  const AutocastRounding rounded({operands.x, operands.weight, operands.bias});
  const Tensor x = rounded(operands.x);
  const Tensor weight = rounded(operands.weight);
  const Tensor bias = rounded(operands.bias);
  check_same_dtype("conv2d", {{"input", x}, {"weight", weight}, {"bias", bias}});
  const Tensor images = in_format(x, channels_last);
  const Tensor filters = in_format(weight, channels_last);
  const Epilogue epilogue{in_format(bias, MemoryFormat::contiguous)};
  const Shape pooled{slices.conv.batch, slices.conv.out_channels, slices.pool.rows.out,
                     slices.pool.columns.out};
  const Tensor y = allocate(pooled, x.dtype(), x.device(), channels_last);
  const Tensor choices = allocate(pooled, slices.pool.choice_dtype(), x.device(), channels_last);
  slices.for_each(x.dtype(), [&](const ConvShape& shape, const auto& part, const Tensor& results) {
    ConvKernels::cpu().forward(shape, part(images), filters, epilogue, results);
    MaxPoolKernels::cpu().forward(slices.pool, operands.relu, results, part(y), part(choices));
  });
  return autograd::record("conv_max_pool", y, {x, weight, bias},
                          {autograd::saved_for(weight, images), autograd::saved_for(x, filters), choices},
                          [slices](autograd::Backward& b) { backward(slices, b); });
}

}  // namespace

Tensor conv_max_pool(const ConvMaxPool& operands) {
  const Tensor& x = operands.x;
  if (!x.defined() || !x.device().is_cpu() || x.dim() != 4 || !autograd::is_tracked(operands.weight))
    return {};
  const ConvShape shape = conv2d_shape(x, operands.weight, operands.bias, operands.conv);
  const std::optional<PoolShape> pool = plain_windows(shape, operands.pool_size, operands.pool);
  const int64_t count = count_slices(shape, operands.weight);
  // The count follows the threads, and a checkpoint's second run must fuse as its first did.
  if (!pool || !autograd::as_in_first_run(count > 1)) return {};
  return run(operands, {shape, *pool, std::max<int64_t>(count, 1)});
}

}  // namespace wick
