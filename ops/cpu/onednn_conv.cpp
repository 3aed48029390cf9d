// Convolution on oneDNN 2 or 3. Images stay channels-last; only the filters are reordered for each call.
#include "wick/ops/cpu/conv_algorithm.h"
#include "wick/ops/cpu/onednn.h"
#include "wick/ops/cpu/onednn_primitive.h"
#include "wick/ops/cpu/onednn_signals.h"
#include "wick/tensor/kernels.h"
#include "wick/tensor/layout.h"

namespace wick::cpu {
namespace onednn {
namespace {

constexpr auto direct = dnnl::algorithm::convolution_direct;

struct Convolution {
  ConvShape shape;
  ConvPass pass;
  DType dtype;
  bool has_bias = false;

  auto operator<=>(const Convolution&) const = default;
};

struct Plan {
  Desc x;
  Desc y;
  Desc bias;
  Desc weight;
  /// The layout that the primitive wants the filters in, or leaves their gradient in.
  Desc packed_weight;
  Desc scratchpad;
  dnnl::primitive convolution;
  dnnl::reorder reorder;
};

/// For the weight gradient of a strided 1 x 1 convolution, oneDNN 2.6 gathers the input in whole vectors of
/// channels, but asks only for memory for the real ones.
bool may_overrun_scratchpad(const ConvShape& shape, ConvPass pass) {
  constexpr int64_t widest_vector = 16;
  return pass == ConvPass::weight_gradient && shape.rows.kernel == 1 && shape.columns.kernel == 1 &&
         (shape.rows.stride > 1 || shape.columns.stride > 1) &&
         shape.in_channels / shape.groups % widest_vector != 0;
}

/// oneDNN 3.7 can crash on a window that holds nothing but padding.
bool has_empty_window(const Window& axis) {
  for (int64_t out = 0; out < axis.out; ++out) {
    const Span taps = axis.taps_inside(out);
    if (taps.begin >= taps.end) return true;
  }
  return false;
}

std::optional<Plan> make_plan(const Convolution& convolution) {
  const ConvShape& shape = convolution.shape;
  const ConvPass pass = convolution.pass;
  const auto type =
      convolution.dtype == DType::bfloat16 ? dnnl::memory::data_type::bf16 : dnnl::memory::data_type::f32;
  if (may_overrun_scratchpad(shape, pass)) return std::nullopt;
  if (has_empty_window(shape.rows) || has_empty_window(shape.columns)) return std::nullopt;
  const auto& [batch, channels, filters, groups, rows, columns] = shape;
  const Sizes weight_sizes =
      groups == 1 ? Sizes{filters, channels, rows.kernel, columns.kernel}
                  : Sizes{groups, filters / groups, channels / groups, rows.kernel, columns.kernel};
  const Desc x({batch, channels, rows.in, columns.in}, type, Tag::nhwc);
  const Desc y({batch, filters, rows.out, columns.out}, type, Tag::nhwc);
  const Desc bias = convolution.has_bias ? Desc({filters}, type, Tag::x) : Desc();
  // abdec is gohwi, a name that early releases of oneDNN 2 lack.
  const Desc weight(weight_sizes, type, groups == 1 ? Tag::ohwi : Tag::abdec);
  const Desc any_weight(weight_sizes, type, Tag::any);
  const Sizes padding{rows.padding, columns.padding};
  // oneDNN counts dilation from 0.
  const std::tuple window(Sizes{rows.stride, columns.stride}, Sizes{rows.dilation - 1, columns.dilation - 1},
                          padding, padding);
  const auto operation = [&](const auto&... head) { return std::tuple_cat(std::tuple(head...), window); };

  const auto finish = [&](const dnnl::primitive_desc& chosen, const Desc& packed) -> std::optional<Plan> {
    if (!is_fast(chosen, convolution.dtype)) return std::nullopt;
    const bool unpacks = pass == ConvPass::weight_gradient;
    const dnnl::reorder::primitive_desc reorder(engine(), unpacks ? packed : weight, engine(),
                                                unpacks ? weight : packed);
    return Plan{x,
                y,
                bias,
                weight,
                packed,
                chosen.scratchpad_desc(),
                dnnl::primitive(chosen),
                dnnl::reorder(reorder)};
  };
  const auto forward = describe<dnnl::convolution_forward>(
      operation(dnnl::prop_kind::forward_training, direct, x, any_weight, bias, y), {});
  if (pass == ConvPass::forward) return finish(forward, forward.weights_desc());
  if (pass == ConvPass::input_gradient) {
    const auto backward =
        describe<dnnl::convolution_backward_data>(operation(direct, x, any_weight, y), {}, forward);
    return finish(backward, backward.weights_desc());
  }
  const auto backward =
      describe<dnnl::convolution_backward_weights>(operation(direct, x, any_weight, y), {}, forward);
  return finish(backward, backward.diff_weights_desc());
}

/// One call of a plan, with its working memory from Wick's allocator.
class Run {
 public:
  explicit Run(const Plan& plan)
      : plan_(plan), packed_(buffer(plan.packed_weight)), scratchpad_(buffer(plan.scratchpad)) {}

  Run& with(int argument, const Desc& desc, const Tensor& tensor) {
    if (tensor.defined()) arguments_.emplace(argument, memory(desc, tensor));
    return *this;
  }

  void reading_filters(const Tensor& weight) {
    execute(
        "conv2d", plan_.reorder,
        {{DNNL_ARG_FROM, memory(plan_.weight, weight)}, {DNNL_ARG_TO, memory(plan_.packed_weight, packed_)}});
    convolve(DNNL_ARG_WEIGHTS);
  }

  void writing_filters(const Tensor& weight) {
    convolve(DNNL_ARG_DIFF_WEIGHTS);
    execute(
        "conv2d", plan_.reorder,
        {{DNNL_ARG_FROM, memory(plan_.packed_weight, packed_)}, {DNNL_ARG_TO, memory(plan_.weight, weight)}});
  }

 private:
  void convolve(int filters_argument) {
    with(filters_argument, plan_.packed_weight, packed_)
        .with(DNNL_ARG_SCRATCHPAD, plan_.scratchpad, scratchpad_);
    const SignalBlock block;
    execute("conv2d", plan_.convolution, arguments_);
  }

  const Plan& plan_;
  Tensor packed_;
  Tensor scratchpad_;
  Arguments arguments_;
};

/// oneDNN's gradient primitives can only overwrite.
template <class Overwrite>
void write(const GradOut& out, const Overwrite& overwrite) {
  if (!out.accumulate) return overwrite(out.tensor);
  const Tensor part = allocate_like(out.tensor, out.tensor.dtype());
  overwrite(part);
  CopyKernels::cpu().add(out.tensor, part, 1);
}

}  // namespace

bool forward(const ConvShape& shape, const Tensor& x, const Tensor& weight, const Tensor& bias,
             const Tensor& y) {
  const Plan* plan = find_plan("conv2d", {shape, ConvPass::forward, x.dtype(), bias.defined()}, make_plan);
  if (plan == nullptr) return false;
  Run(*plan)
      .with(DNNL_ARG_SRC, plan->x, x)
      .with(DNNL_ARG_BIAS, plan->bias, bias)
      .with(DNNL_ARG_DST, plan->y, y)
      .reading_filters(weight);
  return true;
}

bool input_gradient(const ConvShape& shape, const Tensor& grad, const Tensor& weight, const GradOut& out) {
  const Plan* plan = find_plan("conv2d", {shape, ConvPass::input_gradient, grad.dtype()}, make_plan);
  if (plan == nullptr) return false;
  write(out, [&](const Tensor& result) {
    Run(*plan)
        .with(DNNL_ARG_DIFF_DST, plan->y, grad)
        .with(DNNL_ARG_DIFF_SRC, plan->x, result)
        .reading_filters(weight);
  });
  return true;
}

bool weight_gradient(const ConvShape& shape, const Tensor& grad, const Tensor& x, const GradOut& out) {
  const Plan* plan = find_plan("conv2d", {shape, ConvPass::weight_gradient, grad.dtype()}, make_plan);
  if (plan == nullptr) return false;
  write(out, [&](const Tensor& result) {
    Run(*plan).with(DNNL_ARG_DIFF_DST, plan->y, grad).with(DNNL_ARG_SRC, plan->x, x).writing_filters(result);
  });
  return true;
}

}  // namespace onednn

namespace {

struct OneDnn final : ConvAlgorithm {
  void forward(const ConvShape& shape, const Tensor& x, const Tensor& weight, const Tensor& bias,
               const Tensor& y) const override {
    if (!onednn::forward(shape, x, weight, bias, y)) im2col().forward(shape, x, weight, bias, y);
  }

  void input_gradient(const ConvShape& shape, const Tensor& grad, const Tensor& weight,
                      const GradOut& out) const override {
    if (!onednn::input_gradient(shape, grad, weight, out)) im2col().input_gradient(shape, grad, weight, out);
  }

  void weight_gradient(const ConvShape& shape, const Tensor& grad, const Tensor& x,
                       const GradOut& out) const override {
    if (!onednn::weight_gradient(shape, grad, x, out)) im2col().weight_gradient(shape, grad, x, out);
  }
};

}  // namespace

const ConvAlgorithm& ConvAlgorithm::library() { return instance<OneDnn>; }

}  // namespace wick::cpu
