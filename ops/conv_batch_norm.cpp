#include "wick/ops/conv_batch_norm.h"

#include <algorithm>
#include <array>
#include <utility>

#include "wick/autograd/engine.h"
#include "wick/autograd/recomputation.h"
#include "wick/autograd/remake.h"
#include "wick/graph/call.h"
#include "wick/ops/autocast.h"
#include "wick/ops/conv_checks.h"
#include "wick/ops/epilogue.h"
#include "wick/ops/precision.h"
#include "wick/tensor/check.h"
#include "wick/tensor/cpu/parallel.h"
#include "wick/tensor/cuda.h"
#include "wick/tensor/grad_mode.h"
#include "wick/tensor/impl.h"
#include "wick/tensor/view.h"

namespace wick {
namespace {

constexpr std::string_view op = "conv_batch_norm";
constexpr MemoryFormat channels_last = MemoryFormat::channels_last;

const StrideKernels& stride_kernels() {
  if constexpr (WICK_HAS_CUDA) {
    return StrideKernels::cuda();
  } else {
    fail(op, "a stride needs a GPU, but Wick was built without CUDA");
  }
}

/// The type of the images that a device's kernels take.
DType dtype_on(Device device) { return device.is_cpu() ? DType::float32 : DType::bfloat16; }

Tensor allocate_images(const Shape& shape, Device device) {
  return allocate(shape, dtype_on(device), device, channels_last);
}

/// A dense channels-last batch as a matrix with a row for each pixel.
Tensor as_matrix(const Tensor& x) {
  return view::strided(x, {x.numel() / x.size(1), x.size(1)}, {x.size(1), 1});
}

/// The pixels of `x` that the pair's stride reaches, dense and channels-last.
Tensor reached_pixels(const ConvBatchNorm& pair, const Tensor& x) {
  Tensor input = in_format(x, channels_last);
  if (pair.stride == 1) return input;
  Shape shape = pair.result_shape();
  shape[1] = x.size(1);
  Tensor picked = allocate_images(shape, x.device());
  stride_kernels().subsample(input, pair.stride, picked);
  return picked;
}

Tensor rounded_filters(const ConvBatchNorm& pair) {
  const NoGrad no_grad;
  return in_format(AutocastRounding({pair.weight})(pair.weight), channels_last);
}

FoldedTerm prepare(const ConvBatchNorm& pair, const Tensor& input, const Tensor& weight) {
  const Device device = input.device();
  const int64_t filters = weight.size(0);
  const int64_t channels = weight.size(1);
  const auto floats = [&](const Shape& shape) { return allocate(shape, DType::float32, device); };
  return {{as_matrix(input), as_matrix(weight), allocate({filters, channels}, dtype_on(device), device),
           floats({channels}), floats({filters, channels}), floats({filters}), floats({filters})},
          pair.norm,
          pair.running,
          floats({channels, channels})};
}

bool gains_on_a_gpu(const ConvBatchNorm& pair, int64_t rows) {
  return is_autocast_enabled() && !cuda::settings().prefer_cudnn && is_floating(pair.x.dtype()) &&
         count_moment_parts(rows, pair.x.size(1)) > 0;
}

/// The op adds 2 C C multiplications for each pixel, and spares passes over its K results. Those cost about
/// as much as 64 multiplications each, unless they stay in the cache.
bool gains_on_the_cpu(const ConvBatchNorm& pair, int64_t rows) {
  const int64_t filters = pair.weight.size(0);
  const int64_t channels = pair.x.size(1);
  return pair.x.dtype() == DType::float32 &&
         AutocastRounding({pair.x, pair.weight}).dtype_of(pair.x) == DType::float32 && pair.stride == 1 &&
         cpu::supports(cpu::Feature::avx2) && channels * channels <= 32 * filters &&
         rows * filters >= 1 << 20;
}

/// The op's inputs are the residual and then these for each term.
enum Input : uint8_t { x_input, weight_input, norm_weight_input, norm_bias_input, inputs_of_a_term };
/// It saves what the activation needs. For each term it then saves the input and the weight, in the shapes
/// that an error should name, and these.
constexpr std::array found_by_a_term{&FoldedConv::folded, &FoldedConv::input_mean, &FoldedConv::covariance,
                                     &FoldedConv::inverse_deviation, &FoldedConv::scale};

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
  Tensor x_grad;
  if (b.needs(first + x_input)) {
    x_grad = allocate_images({grad.size(0), geometry.input[1], grad.size(2), grad.size(3)}, grad.device());
    out.input = as_matrix(x_grad);
  } else if (!out.weight.wanted() && !out.norm_weight.wanted() && !out.norm_bias.wanted()) {
    return;
  }
  FoldedConv conv;
  int index = 1 + term * (2 + static_cast<int>(found_by_a_term.size()));
  conv.input = as_matrix(b.saved(index++));
  conv.weight = as_matrix(b.saved(index++));
  for (const auto member : found_by_a_term) conv.*member = b.saved(index++);
  kernels<ConvBatchNormKernels>(grad.device()).backward(conv, as_matrix(grad), sums, out);
  if (x_grad.defined() && geometry.stride != 1) {
    const Tensor picked = std::exchange(x_grad, allocate_images(geometry.input, grad.device()));
    stride_kernels().spread(picked, geometry.stride, x_grad);
  }
  b.set(first + x_input, x_grad);
}

void backward(autograd::Backward& b, const std::vector<Geometry>& terms, Activation activation) {
  Tensor grad = autograd::take_gradient(b, dim_order(channels_last, 4));
  const Tensor masked = activation != Activation::none ? autograd::reuse_or_allocate(grad) : Tensor();
  const Tensor sums = allocate({grad.size(1)}, DType::float32, grad.device());
  kernels<ConvBatchNormKernels>(grad.device())
      .gradient_sums(grad, {.activation = activation, .saved = b.saved(0)}, masked, sums);
  if (masked.defined()) grad = masked;
  for (int term = 0; term < std::ssize(terms); ++term) term_backward(b, term, terms[term], grad, sums);
  b.set(0, grad);
}

}  // namespace

bool ConvBatchNorm::is_foldable(Activation activation) const {
  if (!x.defined() || is_formula(saves_of(activation)) || x.dim() != 4 || x.numel() == 0) return false;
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
         (x.device().is_cpu() ? gains_on_the_cpu : gains_on_a_gpu)(*this, rows);
}

bool ConvBatchNorm::can_add(const Tensor& residual) const {
  return !residual.defined() || (residual.shape() == result_shape() &&
                                 residual.dtype() == dtype_on(x.device()) && residual.device() == x.device());
}

Shape ConvBatchNorm::result_shape() const {
  return {x.size(0), weight.size(0), ceil_div(x.size(2), stride.height), ceil_div(x.size(3), stride.width)};
}

Tensor conv_batch_norm(std::span<const ConvBatchNorm> terms, const Tensor& residual, Activation activation) {
  // Only the profile can watch, since a record is made in eval mode.
  if (graph::is_watched())
    return graph::call(op, {}, {}, [&] { return conv_batch_norm(terms, residual, activation); });
  const Device device = terms[0].x.device();
  const auto& kernel = kernels<ConvBatchNormKernels>(device);
  std::vector<FoldedTerm> folded;
  std::vector<Tensor> inputs{residual};
  std::vector<Tensor> saved(1);
  std::vector<Geometry> geometries;
  for (const ConvBatchNorm& term : terms) {
    const Tensor x = AutocastRounding({term.x})(term.x);
    const Tensor input = reached_pixels(term, x);
    const Tensor weight = rounded_filters(term);
    folded.push_back(prepare(term, input, weight));
    // The rounding follows the threads, and a checkpoint's second run must fold as its first did.
    if (!autograd::as_in_first_run(kernel.find_moments(folded.back()))) return {};
    inputs.insert(inputs.end(), {x, term.weight, term.norm.weight, term.norm.bias});
    saved.insert(saved.end(), {input, weight});
    for (const auto member : found_by_a_term) saved.push_back(folded.back().conv.*member);
    geometries.push_back({x.shape(), term.stride});
  }
  const Tensor y = allocate_images(terms[0].result_shape(), device);
  Epilogue epilogue{{}, in_format(residual, channels_last), activation};
  if (const auto tracked = std::ranges::find_if(inputs, autograd::is_tracked);
      tracked != inputs.end() && activation != Activation::none)
    saved[0] = epilogue.saved = kernel.needs_mask() ? with_saved(epilogue, y, {*tracked}).saved : y;
  kernel.forward(folded, epilogue, y);
  for (const ConvBatchNorm& term : terms) {
    for (const Tensor* statistic : {&term.running.mean, &term.running.var, &term.running.batches}) {
      if (statistic->defined()) mark_changed(*statistic);
    }
  }
  Tensor result = autograd::record(op, y, inputs, saved, [geometries, activation](autograd::Backward& b) {
    backward(b, geometries, activation);
  });
  // The first term's input has the same place among the inputs and the saved tensors.
  if (dwarfs_a_pass(conv2d_shape(terms[0].x, terms[0].weight, {}, {.stride = terms[0].stride})))
    autograd::accept_remake(result, 1 + x_input);
  return result;
}

}  // namespace wick
