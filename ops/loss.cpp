#include "wick/ops/loss.h"

#include <cmath>

#include "wick/autograd/engine.h"
#include "wick/graph/call.h"
#include "wick/ops/binary.h"
#include "wick/ops/kernels/class_loss.h"
#include "wick/ops/loss_log.h"
#include "wick/ops/softmax.h"
#include "wick/ops/unary.h"
#include "wick/tensor/check.h"
#include "wick/tensor/element_types.h"
#include "wick/tensor/layout.h"
#include "wick/tensor/modes.h"
#include "wick/tensor/view.h"

namespace wick {
namespace {

/// Losses made of several ops are worked out in the compute type, and rounded once at the end.
Tensor widened(const Tensor& x) { return x.to(compute_dtype(x.dtype())); }

Tensor rounded_like(const Tensor& loss, const Tensor& input) {
  return autocast_mode() == AutocastMode::off ? loss.to(input.dtype()) : loss;
}

std::string name_of(Reduction reduction) {
  return reduction == Reduction::none ? "none" : reduction == Reduction::mean ? "mean" : "sum";
}

Tensor reduce(const Tensor& losses, Reduction reduction) {
  if (reduction == Reduction::none) return losses;
  return reduction == Reduction::mean ? losses.mean() : losses.sum();
}

void check_paired(std::string_view op, const Tensor& input, const Tensor& target) {
  check_floating(op, {"input", input});
  check_floating(op, {"target", target});
  check_same_device(op, {{"input", input}, {"target", target}});
  if (input.shape() != target.shape())
    fail(op, "target is {}, but input {} expects its own shape", target.shape(), input.shape());
}

template <class Penalty>
Tensor regression_loss(std::string_view op, const Tensor& input, const Tensor& target, Reduction reduction,
                       const Penalty& penalty) {
  check_paired(op, input, target);
  const Tensor loss = reduce(penalty(widened(input) - widened(target)), reduction);
  return rounded_like(loss, input.dtype() > target.dtype() ? input : target);
}

int64_t class_dim(const Tensor& scores) { return scores.dim() == 1 ? 0 : 1; }

void check_scores(std::string_view op, const Tensor& scores, const Tensor& target, const Tensor& weight) {
  check_floating(op, {"input", scores});
  check_defined(op, {"target", target});
  check_same_device(op, {{"input", scores}, {"target", target}, {"weight", weight}});
  if (scores.dim() == 0 || scores.size(class_dim(scores)) == 0) {
    fail(op, "input is {}, but [N, C, ...] or [C] with at least 1 class is expected", scores.shape());
  }
  if (!weight.defined()) return;
  check_floating(op, {"weight", weight});
  if (const int64_t classes = scores.size(class_dim(scores)); weight.shape() != Shape{classes}) {
    fail(op, "input {} has {} classes, but weight is {}", scores.shape(), classes, weight.shape());
  }
}

void class_loss_backward(autograd::Backward& b, const ClassLoss& loss, const Shape& shape) {
  const ClassLossTensors tensors{b.saved(0), b.saved(1), b.saved(2), b.saved(3), b.saved(4)};
  const Tensor out =
      allocate(shape, tensors.scores.dtype(), tensors.scores.device(), MemoryFormat::channels_last);
  kernels<ClassLossKernels>(out.device())
      .backward(loss, tensors, in_format(b.grad(), MemoryFormat::contiguous), out);
  b.set(0, out);
}

Tensor class_loss(std::string_view op, const ClassLoss& loss, const Tensor& scores, const Tensor& target,
                  const Tensor& weight) {
  const int64_t classes = scores.size(class_dim(scores));
  Shape label_shape = scores.shape();
  label_shape.erase(class_dim(scores));
  if (target.dtype() != DType::int64 && target.dtype() != DType::uint8) {
    fail(op, "target {} is {}, but int64 labels are expected", target.shape(), target.dtype());
  }
  if (target.shape() != label_shape)
    fail(op, "target is {}, but input {} expects {}", target.shape(), scores.shape(), label_shape);
  if (autograd::is_tracked(weight))
    fail(op, "weight {} needs a gradient, but it cannot get one: detach() it", weight.shape());

  const DType dtype = compute_dtype(scores.dtype());
  const Device device = scores.device();
  const int64_t rows = target.numel();
  const ClassLossTensors tensors{
      .scores = view::strided(in_format(scores, MemoryFormat::channels_last), {rows, classes}, {classes, 1}),
      .labels = in_format(in_dtype(target, DType::int64), MemoryFormat::contiguous),
      .weight = in_format(in_dtype(weight, dtype), MemoryFormat::contiguous),
      .normalizers = allocate({rows, 2}, dtype, device),
      .divisor = allocate({}, dtype, device)};
  const Tensor row_losses = allocate(label_shape, dtype, device);
  const Tensor out = loss.reduction == Reduction::none ? row_losses : allocate({}, dtype, device);
  kernels<ClassLossKernels>(device).forward(loss, tensors, row_losses, out);
  const Tensor recorded = autograd::record(
      op, out, {scores},
      {tensors.scores, tensors.labels, tensors.weight, tensors.normalizers, tensors.divisor},
      [loss, shape = scores.shape()](autograd::Backward& b) { class_loss_backward(b, loss, shape); });
  return rounded_like(recorded, scores);
}

Tensor soft_cross_entropy(const Tensor& logits, const Tensor& target, const CrossEntropyOptions& options) {
  if (target.shape() != logits.shape()) {
    fail("cross_entropy",
         "target {} is {}, but input {} expects int64 labels, or probabilities of its own shape",
         target.shape(), target.dtype(), logits.shape());
  }
  if (options.ignore_index >= 0)
    fail("cross_entropy", "ignore_index is {}, but a target of probabilities has no labels to ignore",
         options.ignore_index);
  const int64_t d = class_dim(logits);
  const int64_t classes = logits.size(d);
  const Tensor log_probabilities = log_softmax(widened(logits), d);
  const DType dtype = log_probabilities.dtype();
  const double smoothing = options.label_smoothing;
  Tensor wanted = target.to(dtype);
  if (smoothing > 0) wanted = wanted * (1 - smoothing) + smoothing / static_cast<double>(classes);
  if (options.weight.defined()) {
    Shape per_class{classes};
    for (int64_t i = d + 1; i < logits.dim(); ++i) per_class.push_back(1);
    wanted = wanted * options.weight.to(dtype).reshape(per_class);
  }
  return rounded_like(reduce(-(log_probabilities * wanted).sum(d), options.reduction), logits);
}

}  // namespace

LossLog& loss_log() {
  thread_local LossLog log;
  return log;
}

Tensor cross_entropy(const Tensor& logits, const Tensor& target, const CrossEntropyOptions& options) {
  if (graph::is_watched())
    return graph::call("cross_entropy", {logits, target, options.weight},
                       {{"ignore_index", options.ignore_index},
                        {"reduction", name_of(options.reduction)},
                        {"label_smoothing", options.label_smoothing}},
                       [&] { return cross_entropy(logits, target, options); });
  check_scores("cross_entropy", logits, target, options.weight);
  loss_log().categorical |= autograd::is_tracked(logits);
  const double smoothing = options.label_smoothing;
  if (!(smoothing >= 0 && smoothing <= 1))
    fail("cross_entropy", "label_smoothing is {}, but 0 to 1 is expected", smoothing);
  if (is_floating(target.dtype())) return soft_cross_entropy(logits, target, options);
  return class_loss("cross_entropy", {true, options.ignore_index, smoothing, options.reduction}, logits,
                    target, options.weight);
}

Tensor nll_loss(const Tensor& log_probabilities, const Tensor& target, const NllLossOptions& options) {
  if (graph::is_watched())
    return graph::call("nll_loss", {log_probabilities, target, options.weight},
                       {{"ignore_index", options.ignore_index}, {"reduction", name_of(options.reduction)}},
                       [&] { return nll_loss(log_probabilities, target, options); });
  check_scores("nll_loss", log_probabilities, target, options.weight);
  loss_log().categorical |= autograd::is_tracked(log_probabilities);
  return class_loss("nll_loss", {false, options.ignore_index, 0, options.reduction}, log_probabilities,
                    target, options.weight);
}

Tensor mse_loss(const Tensor& input, const Tensor& target, MseLossOptions options) {
  if (graph::is_watched())
    return graph::call("mse_loss", {input, target}, {{"reduction", name_of(options.reduction)}},
                       [&] { return mse_loss(input, target, options); });
  return regression_loss("mse_loss", input, target, options.reduction,
                         [](const Tensor& error) { return pow(error, 2); });
}

Tensor l1_loss(const Tensor& input, const Tensor& target, L1LossOptions options) {
  if (graph::is_watched())
    return graph::call("l1_loss", {input, target}, {{"reduction", name_of(options.reduction)}},
                       [&] { return l1_loss(input, target, options); });
  return regression_loss("l1_loss", input, target, options.reduction,
                         [](const Tensor& error) { return abs(error); });
}

Tensor smooth_l1_loss(const Tensor& input, const Tensor& target, SmoothL1LossOptions options) {
  if (graph::is_watched())
    return graph::call("smooth_l1_loss", {input, target},
                       {{"reduction", name_of(options.reduction)}, {"beta", options.beta}},
                       [&] { return smooth_l1_loss(input, target, options); });
  const double beta = options.beta;
  if (!(beta >= 0) || std::isinf(beta))
    fail("smooth_l1_loss", "beta is {}, but a finite 0 or more is expected", beta);
  return regression_loss("smooth_l1_loss", input, target, options.reduction, [beta](const Tensor& error) {
    if (beta == 0) return abs(error);
    // One formula for both pieces, whose gradient is the slope itself.
    const Tensor slope = clamp(error.detach() / beta, -1, 1);
    return slope * (error - slope * (beta / 2));
  });
}

Tensor binary_cross_entropy_with_logits(const Tensor& logits, const Tensor& target,
                                        const BinaryCrossEntropyOptions& options) {
  if (graph::is_watched())
    return graph::call("binary_cross_entropy_with_logits",
                       {logits, target, options.weight, options.pos_weight},
                       {{"reduction", name_of(options.reduction)}},
                       [&] { return binary_cross_entropy_with_logits(logits, target, options); });
  constexpr std::string_view op = "binary_cross_entropy_with_logits";
  check_paired(op, logits, target);
  loss_log().binary |= autograd::is_tracked(logits);
  for (const Argument& weight :
       {Argument{"weight", options.weight}, Argument{"pos_weight", options.pos_weight}}) {
    check_same_device(op, {{"input", logits}, weight});
    if (weight.tensor.defined() && !broadcasts_to(weight.tensor.shape(), logits.shape())) {
      fail(op, "{} is {}, but a shape that broadcasts to input {} is expected", weight.name,
           weight.tensor.shape(), logits.shape());
    }
  }
  // Each side has its own log-sigmoid, so that a confident right answer keeps its small loss and gradient.
  const Tensor x = widened(logits);
  const Tensor wanted = target.to(x.dtype());
  const Tensor positive = options.pos_weight.defined() ? wanted * options.pos_weight.to(x.dtype()) : wanted;
  Tensor losses = (wanted - 1) * log_sigmoid(-x) - positive * log_sigmoid(x);
  if (options.weight.defined()) losses = losses * options.weight.to(x.dtype());
  return rounded_like(reduce(losses, options.reduction), logits);
}

}  // namespace wick
