#include "wick/ops/batch_norm.h"

#include "wick/autograd/engine.h"
#include "wick/autograd/recomputation.h"
#include "wick/autograd/remake.h"
#include "wick/base/trace.h"
#include "wick/graph/call.h"
#include "wick/ops/binary.h"
#include "wick/ops/channel_buffer.h"
#include "wick/ops/epilogue.h"
#include "wick/ops/inference.h"
#include "wick/ops/kernels/batch_norm.h"
#include "wick/ops/kernels/second_path.h"
#include "wick/ops/sync_batch_norm.h"
#include "wick/tensor/check.h"
#include "wick/tensor/element_types.h"
#include "wick/tensor/impl.h"
#include "wick/tensor/layout.h"
#include "wick/tensor/view.h"

namespace wick {
namespace {

constexpr std::string_view op = "batch_norm";
constexpr MemoryFormat channels_last = MemoryFormat::channels_last;

void check_per_channel(const Tensor& x, Argument argument) {
  const Tensor& tensor = argument.tensor;
  if (!tensor.defined()) return;
  check_same_device(op, {{"input", x}, argument});
  if (tensor.shape() != Shape{x.size(1)}) {
    fail(op, "input {} has {} channels, but {} is {}", x.shape(), x.size(1), argument.name, tensor.shape());
  }
  if (tensor.dtype() != compute_dtype(x.dtype())) check_same_dtype(op, {{"input", x}, argument});
}

void check_arguments(const Tensor& x, const Tensor& running_mean, const Tensor& running_var,
                     const BatchNormFuncOptions& options) {
  check_floating(op, {"input", x});
  if (x.dim() < 2) fail(op, "input {} has {} dimensions, but [N, C, ...] is expected", x.shape(), x.dim());
  check_per_channel(x, {"running_mean", running_mean});
  check_per_channel(x, {"running_var", running_var});
  check_per_channel(x, {"weight", options.weight});
  check_per_channel(x, {"bias", options.bias});
  if (running_mean.defined() != running_var.defined() || !(running_mean.defined() || options.training)) {
    fail(op, "{} is undefined, but {} expects both running statistics",
         running_mean.defined() ? "running_var" : "running_mean",
         options.training ? "tracking" : "evaluation");
  }
  if (autograd::is_tracked(running_mean) || autograd::is_tracked(running_var)) {
    fail(op, "the running statistics need a gradient, but they cannot get one: detach() them");
  }
  if (!(options.eps >= 0)) fail(op, "eps is {}, but 0 or more is expected", options.eps);
  check_same_device(op, {{"input", x}, {"residual", options.residual}});
  if (options.residual.defined() && options.residual.shape() != x.shape()) {
    fail(op, "residual is {}, but input {} expects its own shape", options.residual.shape(), x.shape());
  }
}

[[noreturn]] void fail_for_one_value(const Tensor& x, std::string_view joined = "") {
  fail(op, "input {}{} has 1 value in each channel, but training expects more: use a larger batch, or eval()",
       x.shape(), joined);
}

/// A per-channel tensor as the kernels take it.
Tensor packed(const Tensor& tensor, DType dtype) {
  return in_format(in_dtype(tensor, dtype), MemoryFormat::contiguous);
}

/// Room for the batch's statistics.
Normalization for_batch(const Tensor& x, DType dtype, const BatchNormFuncOptions& options) {
  return {allocate({x.size(1)}, dtype, x.device()), allocate({x.size(1)}, dtype, x.device()), options.eps,
          packed(options.weight, dtype)};
}

void write_back(const Tensor& statistic, const Tensor& updated) {
  if (!statistic.defined()) return;
  if (!is_same(statistic, updated)) copy_into(statistic, updated);
  mark_changed(statistic);
}

Normalization from_running(const Tensor& mean, const Tensor& var, DType dtype,
                           const BatchNormFuncOptions& options) {
  // A backward pass gets copies, since a later call in training may move the originals first.
  const auto own = [&](const Tensor& tensor) {
    return is_grad_enabled() ? copy_as(tensor, dtype, tensor.device()) : packed(tensor, dtype);
  };
  return {own(mean), own(var), options.eps, packed(options.weight, dtype)};
}

void add_nothing(const GradOut& out) {
  if (out.wanted() && !out.accumulate) out.tensor.zero_();
}

/// Fills `norm` with the statistics of the joined batch, and returns the fraction of it that `x` is.
Tensor join_statistics(const BatchPeers& peers, const BatchNormKernels& kernel, const Tensor& x,
                       const Normalization& norm, const RunningStatistics& running) {
  const int64_t channels = x.size(1);
  const int64_t count = x.numel() / channels;
  const Tensor part = allocate({2 * channels + 1}, norm.mean.dtype(), x.device()).fill_(count);
  if (count > 0)
    kernel.statistics(x, view::slice(part, 0, 0, channels), view::slice(part, 0, channels, -1), {});
  // A collective in a checkpoint's second run would come between the gradients' buckets unannounced.
  const Tensor parts = autograd::only_once([&] { return peers.gather(part); });
  // A GPU's count is not worth waiting for.
  if (count <= 1 && x.device().is_cpu() && view::select(parts, 1, -1).sum().item() == 1)
    fail_for_one_value(x, ", joined with those of the other ranks,");
  Tensor share = view::select(part, 0, -1);
  kernel.join_statistics(parts, norm, running, share);
  return share;
}

void joined_backward(const BatchPeers& peers, const BatchNormKernels& kernel, const Tensor& grad,
                     const Epilogue& epilogue, const Tensor& x, const Normalization& norm,
                     const Tensor& share, const BatchNormGradients& out) {
  const Tensor means = allocate({2, x.size(1)}, norm.mean.dtype(), x.device());
  if (x.numel() > 0) {
    kernel.gradient_sums(grad, epilogue, x, norm, means, out.weight, out.bias);
  } else {
    for (const GradOut& sums : {GradOut{means}, out.weight, out.bias}) add_nothing(sums);
  }
  if (out.x.wanted()) peers.add_up(means.mul_(share));
  if (x.numel() > 0 && out.need_map())
    kernel.input_gradient(grad, epilogue, x, norm, means, out.x, out.residual);
}

enum Input : uint8_t { x_input, weight_input, bias_input, residual_input };

GradOut input_gradient_out(autograd::Backward& b, const BatchNormKernels& kernel, const Tensor& grad) {
  if (!kernel.works_in_place()) return {empty_like(grad)};
  if (const Tensor sum = autograd::exclusive_sum(b, x_input); sum.defined() && is_in_rows(sum))
    return {sum, true};
  return {autograd::reuse_or_allocate(grad)};
}

void backward(autograd::Backward& b, const BatchPeers* peers, const BatchNormKernels& kernel, bool training,
              double eps, Activation activation) {
  const Tensor& x = b.saved(0);
  const Tensor& mask = b.saved(1);
  const Epilogue epilogue{b.saved(6), {}, activation, mask};
  const Normalization norm{b.saved(2), b.saved(3), eps, b.saved(4)};
  const Tensor grad = autograd::take_gradient(b, dim_order(channels_last, x.dim()));

  BatchNormGradients out{autograd::gradient_out(b, weight_input), autograd::gradient_out(b, bias_input)};
  if (!mask.defined()) b.set(residual_input, grad);
  if (mask.defined() && b.needs(residual_input)) out.residual = autograd::reuse_or_allocate(grad);
  if (b.needs(x_input)) out.x = input_gradient_out(b, kernel, grad);
  if (peers != nullptr) {
    joined_backward(*peers, kernel, grad, epilogue, x, norm, b.saved(5), out);
  } else {
    kernel.backward(training, grad, epilogue, x, norm, out);
  }
  if (!out.x.accumulate) b.set(x_input, out.x.tensor);
  b.set(residual_input, out.residual);
}

/// One pass makes the result again from what the backward pass keeps anyway.
void offer_to_remake(const Tensor& result, double eps, Activation activation) {
  autograd::offer_remake(result, {0, 2, 3, 4, 6}, [eps, activation](const std::vector<Tensor>& saved) {
    const trace::Span span("batch_norm's result");
    const Tensor& x = saved[0];
    Tensor y = allocate(x.shape(), x.dtype(), x.device(), channels_last);
    kernels<BatchNormKernels>(x.device())
        .normalize(x, {saved[1], saved[2], eps, saved[3]}, {saved[4], {}, activation}, y);
    return y;
  });
}

/// Nothing to normalise: the statistics stay, and the weight and bias get gradients of zero.
Tensor record_empty(const Tensor& x, const BatchNormFuncOptions& options) {
  return autograd::record(op, empty_like(x), {x, options.weight, options.bias, options.residual}, {},
                          [](autograd::Backward& b) {
                            for (const int input : {x_input, weight_input, bias_input, residual_input})
                              add_nothing(autograd::gradient_out(b, input));
                          });
}

}  // namespace

int64_t row_pitch(const Tensor& x) {
  for (int64_t d = x.dim() - 1; d >= 0; --d) {
    if (d != 1 && x.shape()[d] > 1) return x.strides()[d];
  }
  return x.size(1);
}

bool is_in_rows(const Tensor& x) {
  constexpr int64_t unit = 16;
  Shape whole = x.shape();
  whole[1] = row_pitch(x);
  const bool is_aligned = x.size(1) % unit == 0 && whole[1] % unit == 0 && impl(x).offset % unit == 0;
  return (whole[1] == x.size(1) || (whole[1] > x.size(1) && is_aligned)) &&
         has_strides(x, dense_strides(whole, dim_order(channels_last, x.dim())));
}

Tensor as_rows(const Tensor& x) { return is_in_rows(x) ? x : in_format(x, channels_last); }

Tensor batch_norm(const Tensor& x, const Tensor& running_mean, const Tensor& running_var,
                  const BatchNormFuncOptions& options, Activation activation) {
  return sync_batch_norm(nullptr, x, running_mean, running_var, options, activation);
}

Tensor sync_batch_norm(const std::shared_ptr<const BatchPeers>& peers, const Tensor& x,
                       const Tensor& running_mean, const Tensor& running_var,
                       const BatchNormFuncOptions& options, Activation activation, const Tensor& batches) {
  if (graph::is_watched())
    return graph::call(
        op, {x, running_mean, running_var, options.weight, options.bias, options.residual},
        with_activation(activation, {{"training", options.training}, {"eps", options.eps}}),
        [&] { return sync_batch_norm(peers, x, running_mean, running_var, options, activation, batches); });
  // A checkpoint's first run has counted this batch already.
  if (options.training && running_mean.defined() && autograd::is_recomputing())
    return sync_batch_norm(peers, x, {}, {}, options, activation);
  check_arguments(x, running_mean, running_var, options);
  check_same_device(op, {{"input", x}, {"num_batches_tracked", batches}});
  if (options.training && !peers && x.size(1) > 0 && x.numel() == x.size(1)) fail_for_one_value(x);
  if (const Tensor y = inference::batch_norm(x, running_mean, running_var, options); y.defined())
    return inference::add_and_activate(y, options.residual, activation);
  if (!can_fuse(options.residual, x.shape(), x)) {
    BatchNormFuncOptions plain = options;
    plain.residual = {};
    const Tensor sum =
        sync_batch_norm(peers, x, running_mean, running_var, plain, Activation::none, batches) +
        options.residual;
    return activate(activation, sum);
  }
  const bool has_formula = is_formula(saves_of(activation));
  if (has_formula && options.residual.defined())
    return activate(activation,
                    sync_batch_norm(peers, x, running_mean, running_var, options, Activation::none, batches));
  if (x.numel() == 0 && !peers) {
    if (options.training && batches.defined()) batches.add_(1);
    return record_empty(x, options);
  }

  const DType dtype = compute_dtype(x.dtype());
  const Tensor weight = options.weight.defined() ? options.weight.to(dtype) : Tensor();
  const Tensor bias = options.bias.defined() ? options.bias.to(dtype) : Tensor();
  const Tensor input = as_rows(x);
  Normalization norm = options.training ? for_batch(input, dtype, options)
                                        : from_running(running_mean, running_var, dtype, options);
  const Tensor y = allocate(x.shape(), x.dtype(), x.device(), channels_last);
  Epilogue epilogue{packed(bias, dtype), in_format(options.residual, channels_last), activation};
  const auto& kernel =
      peers ? kernels<BatchNormKernels>(x.device()) : kernels_for<BatchNormKernels>(input, norm, epilogue);
  if (!has_formula && kernel.needs_mask(options.training, epilogue))
    epilogue = with_saved(epilogue, y, {x, weight, bias, options.residual});
  Tensor share;
  if (options.training) {
    const RunningStatistics running{packed(running_mean, dtype), packed(running_var, dtype), options.momentum,
                                    packed(batches, DType::int64)};
    if (peers) {
      share = join_statistics(*peers, kernel, input, norm, running);
      if (x.numel() > 0) kernel.normalize(input, norm, epilogue, y);
    } else if (&kernel == &kernels<BatchNormKernels>(x.device()) &&
               ChannelBuffer::find_statistics(kernel, x, norm, running)) {
      kernel.normalize(input, norm, epilogue, y);
    } else {
      kernel.forward_training(input, norm, running, epilogue, y);
    }
    write_back(running_mean, running.mean);
    write_back(running_var, running.var);
    write_back(batches, running.batches);
  } else {
    kernel.normalize(input, norm, epilogue, y);
  }
  const bool can_remake = x.device().is_cpu() && !options.residual.defined();
  const bool reads_bias = can_remake || (activation != Activation::none && !epilogue.saved.defined());
  Tensor saved_bias = reads_bias ? epilogue.bias : Tensor();
  // PyTorch does not save the bias, so a program may change it. On a GPU the copy would cost a launch.
  if (saved_bias.defined() && x.device().is_cpu() && is_grad_enabled())
    saved_bias = copy_as(saved_bias, dtype, x.device());
  Tensor result = autograd::record(
      op, y, {x, weight, bias, options.residual},
      {input, epilogue.saved, norm.mean, norm.var, norm.weight, share, saved_bias},
      [peers, &kernel, training = options.training, eps = options.eps, activation](autograd::Backward& b) {
        backward(b, peers.get(), kernel, training, eps, activation);
      });
  if (autograd::is_tracked(x)) impl(result).node->collective = peers.get();
  if (can_remake) offer_to_remake(result, options.eps, activation);
  return result;
}

}  // namespace wick
