#include "wick/ops/conv_batch_norm.h"

#include <algorithm>
#include <array>
#include <utility>

#include "wick/autograd/engine.h"
#include "wick/graph/call.h"
#include "wick/ops/autocast.h"
#include "wick/ops/epilogue.h"
#include "wick/ops/precision.h"
#include "wick/tensor/check.h"
#include "wick/tensor/cuda.h"
#include "wick/tensor/grad_mode.h"
#include "wick/tensor/impl.h"
#include "wick/tensor/view.h"

namespace wick {
namespace {

constexpr std::string_view op = "conv_batch_norm";
constexpr MemoryFormat channels_last = MemoryFormat::channels_last;

const ConvBatchNormKernels& gpu_kernels() {
  if constexpr (WICK_HAS_CUDA) {
    return ConvBatchNormKernels::cuda();
  } else {
    fail(op, "a GPU is needed, but Wick was built without CUDA");
  }
}

/// The number of equal parts in which the products of the input's channels are summed, or 0 if only very
/// short parts are equal. Tensor cores round their sums towards zero, so a long sum would bias the variance.
int64_t count_parts(int64_t rows, int64_t channels) {
  constexpr int64_t longest = 8192;
  for (int64_t parts = ceil_div(rows, longest); rows / parts >= 8 * channels; ++parts) {
    if (rows % parts == 0) return parts;
  }
  return 0;
}

/// A dense channels-last batch as a matrix with a row for each pixel.
Tensor as_matrix(const Tensor& x) {
  return view::strided(x, {x.numel() / x.size(1), x.size(1)}, {x.size(1), 1});
}

/// `x` has been rounded.
FoldedConv run_term(const ConvBatchNorm& term, const Tensor& x, const Tensor& y, const GradOut& remainder) {
  const NoGrad no_grad;
  const Device device = x.device();
  const int64_t filters = term.weight.size(0);
  const int64_t channels = term.weight.size(1);
  Tensor input = in_format(x, channels_last);
  if (term.stride != 1) {
    const Tensor picked =
        allocate({x.size(0), channels, y.size(2), y.size(3)}, DType::bfloat16, device, channels_last);
    gpu_kernels().subsample(input, term.stride, picked);
    input = picked;
  }
  const auto floats = [&](const Shape& shape) { return allocate(shape, DType::float32, device); };
  FoldedConv conv{as_matrix(input),
                  as_matrix(in_format(AutocastRounding({term.weight})(term.weight), channels_last)),
                  allocate({filters, channels}, DType::bfloat16, device),
                  floats({channels}),
                  floats({filters, channels}),
                  floats({filters}),
                  floats({filters})};
  gpu_kernels().forward(conv, count_parts(conv.input.size(0), channels), term.norm, term.running,
                        as_matrix(y), remainder);
  for (const Tensor* statistic : {&term.running.mean, &term.running.var, &term.running.batches}) {
    if (statistic->defined()) mark_changed(*statistic);
  }
  return conv;
}

/// The op's inputs are the residual and then these for each term.
enum Input : uint8_t { x_input, weight_input, norm_weight_input, norm_bias_input, inputs_of_a_term };
/// It saves the mask and then these for each term.
constexpr std::array saved_of_a_term{&FoldedConv::input,      &FoldedConv::weight,
                                     &FoldedConv::folded,     &FoldedConv::input_mean,
                                     &FoldedConv::covariance, &FoldedConv::inverse_deviation,
                                     &FoldedConv::scale};

struct Geometry {
  Shape input;
  Size2d stride;
};

void term_backward(autograd::Backward& b, int term, const Geometry& geometry, const Tensor& grad,
                   const Tensor& sums) {
  const int first = 1 + term * inputs_of_a_term;
  FoldedConvGradients out{autograd::gradient_out(b, first + weight_input, channels_last),
                          autograd::gradient_out(b, first + norm_weight_input),
                          autograd::gradient_out(b, first + norm_bias_input)};
  const auto images = [&](const Shape& shape) {
    return allocate(shape, DType::bfloat16, grad.device(), channels_last);
  };
  Tensor x_grad;
  if (b.needs(first + x_input)) {
    x_grad = images({grad.size(0), geometry.input[1], grad.size(2), grad.size(3)});
    out.input = as_matrix(x_grad);
  } else if (!out.weight.wanted() && !out.norm_weight.wanted() && !out.norm_bias.wanted()) {
    return;
  }
  FoldedConv conv;
  int index = 1 + term * static_cast<int>(saved_of_a_term.size());
  for (const auto member : saved_of_a_term) conv.*member = b.saved(index++);
  gpu_kernels().backward(conv, as_matrix(grad), sums, out);
  if (x_grad.defined() && geometry.stride != 1) {
    const Tensor picked = std::exchange(x_grad, images(geometry.input));
    gpu_kernels().spread(picked, geometry.stride, x_grad);
  }
  b.set(first + x_input, x_grad);
}

void backward(autograd::Backward& b, const std::vector<Geometry>& terms) {
  Tensor grad = autograd::take_gradient(b, dim_order(channels_last, 4));
  const Tensor& mask = b.saved(0);
  const Tensor masked = mask.defined() ? autograd::reuse_or_allocate(grad) : Tensor();
  const Tensor sums = allocate({grad.size(1)}, DType::float32, grad.device());
  gpu_kernels().gradient_sums(grad, mask, masked, sums);
  if (mask.defined()) grad = masked;
  for (int term = 0; term < std::ssize(terms); ++term) term_backward(b, term, terms[term], grad, sums);
  b.set(0, grad);
}

}  // namespace

bool ConvBatchNorm::is_foldable(Activation activation) const {
  if (!x.defined() || !x.device().is_cuda() || !is_autocast_enabled() || cuda::settings().prefer_cudnn ||
      is_formula(saves_of(activation)) || x.dim() != 4 || x.numel() == 0 || !is_floating(x.dtype()))
    return false;
  const int64_t filters = weight.size(0);
  const int64_t channels = x.size(1);
  const auto is_per_filter = [&](const Tensor& tensor) {
    return !tensor.defined() || (tensor.device() == x.device() && tensor.dtype() == DType::float32 &&
                                 tensor.shape() == Shape{filters} && tensor.is_contiguous());
  };
  const Shape result = result_shape();
  const int64_t rows = result[0] * result[2] * result[3];
  // The op spares passes over the result, and adds passes over the input and over matrices like the weight.
  return filters >= 2 * channels && rows >= 64 * channels && channels % 8 == 0 && filters % 8 == 0 &&
         weight.shape() == Shape{filters, channels, 1, 1} && weight.dtype() == DType::float32 &&
         weight.device() == x.device() &&
         std::ranges::all_of(std::array{norm.weight, norm.bias, running.mean, running.var}, is_per_filter) &&
         !autograd::is_tracked(running.mean) && !autograd::is_tracked(running.var) &&
         (!running.batches.defined() || running.batches.device() == x.device()) &&
         count_parts(rows, channels) > 0;
}

bool ConvBatchNorm::can_add(const Tensor& residual) const {
  return !residual.defined() || (residual.shape() == result_shape() && residual.dtype() == DType::bfloat16 &&
                                 residual.device() == x.device());
}

Shape ConvBatchNorm::result_shape() const {
  return {x.size(0), weight.size(0), ceil_div(x.size(2), stride.height), ceil_div(x.size(3), stride.width)};
}

Tensor conv_batch_norm(std::span<const ConvBatchNorm> terms, const Tensor& residual, Activation activation) {
  // Only the profile can watch, since a record is made in eval mode.
  if (graph::is_watched())
    return graph::call(op, {}, {}, [&] { return conv_batch_norm(terms, residual, activation); });
  const Device device = terms[0].x.device();
  const auto result = [&] {
    return allocate(terms[0].result_shape(), DType::bfloat16, device, channels_last);
  };
  const Tensor y = result();
  Epilogue epilogue{allocate({y.size(1)}, DType::bfloat16, device),
                    terms.size() > 1 ? result() : in_format(residual, channels_last), activation};
  std::vector<Tensor> inputs{residual};
  std::vector<Tensor> saved(1);
  std::vector<Geometry> geometries;
  for (const ConvBatchNorm& term : terms) {
    const bool is_second = !geometries.empty();
    const Tensor x = AutocastRounding({term.x})(term.x);
    const FoldedConv conv = run_term(term, x, is_second ? epilogue.residual : y, {epilogue.bias, is_second});
    inputs.insert(inputs.end(), {x, term.weight, term.norm.weight, term.norm.bias});
    for (const auto member : saved_of_a_term) saved.push_back(conv.*member);
    geometries.push_back({x.shape(), term.stride});
  }
  if (const auto tracked = std::ranges::find_if(inputs, autograd::is_tracked); tracked != inputs.end())
    epilogue = with_saved(epilogue, y, {*tracked});
  gpu_kernels().finish(epilogue, y);
  saved[0] = epilogue.saved;
  return autograd::record(op, y, inputs, saved,
                          [geometries](autograd::Backward& b) { backward(b, geometries); });
}

}  // namespace wick
