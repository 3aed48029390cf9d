// Convolution on oneDNN 2 or 3. Images stay channels-last; only the filters are reordered for each call.
#include <oneapi/dnnl/dnnl.hpp>

#include <map>
#include <optional>
#include <tuple>

#include "wick/ops/cpu/conv_algorithm.h"
#include "wick/ops/cpu/onednn_signals.h"
#include "wick/tensor/check.h"
#include "wick/tensor/cpu/contention.h"
#include "wick/tensor/kernels.h"
#include "wick/tensor/layout.h"

namespace wick::cpu {
namespace {

using Desc = dnnl::memory::desc;
using Tag = dnnl::memory::format_tag;
using Sizes = dnnl::memory::dims;

constexpr auto f32 = dnnl::memory::data_type::f32;
constexpr auto direct = dnnl::algorithm::convolution_direct;
/// Plans are cheap to make again, so a program whose shapes keep changing starts afresh at this many.
constexpr size_t most_plans = 1024;

const dnnl::engine& engine() {
  static const dnnl::engine cpu(dnnl::engine::kind::cpu, 0);
  return cpu;
}

/// oneDNN 3 merged the operation's descriptor into the primitive's. `hint` is the forward one, or nothing.
template <class Primitive, class... Operation, class... Hint>
typename Primitive::primitive_desc describe(const std::tuple<Operation...>& operation, const Hint&... hint) {
  dnnl::primitive_attr attributes;
  attributes.set_scratchpad_mode(dnnl::scratchpad_mode::user);
  const auto make = [&](const Operation&... arguments) {
#if DNNL_VERSION_MAJOR >= 3
    return typename Primitive::primitive_desc(engine(), arguments..., hint..., attributes);
#else
    return typename Primitive::primitive_desc(typename Primitive::desc(arguments...), attributes, engine(),
                                              hint...);
#endif
  };
  return std::apply(make, operation);
}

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

std::optional<Plan> make_plan(const ConvShape& shape, ConvPass pass, bool has_bias) {
  if (may_overrun_scratchpad(shape, pass)) return std::nullopt;
  if (has_empty_window(shape.rows) || has_empty_window(shape.columns)) return std::nullopt;
  const auto& [batch, channels, filters, groups, rows, columns] = shape;
  const Sizes weight_sizes =
      groups == 1 ? Sizes{filters, channels, rows.kernel, columns.kernel}
                  : Sizes{groups, filters / groups, channels / groups, rows.kernel, columns.kernel};
  const Desc x({batch, channels, rows.in, columns.in}, f32, Tag::nhwc);
  const Desc y({batch, filters, rows.out, columns.out}, f32, Tag::nhwc);
  const Desc bias = has_bias ? Desc({filters}, f32, Tag::x) : Desc();
  // abdec is gohwi, a name that early releases of oneDNN 2 lack.
  const Desc weight(weight_sizes, f32, groups == 1 ? Tag::ohwi : Tag::abdec);
  const Desc any_weight(weight_sizes, f32, Tag::any);
  const Sizes padding{rows.padding, columns.padding};
  // oneDNN counts dilation from 0.
  const std::tuple window(Sizes{rows.stride, columns.stride}, Sizes{rows.dilation - 1, columns.dilation - 1},
                          padding, padding);
  const auto operation = [&](const auto&... head) { return std::tuple_cat(std::tuple(head...), window); };

  const auto finish = [&](const dnnl::primitive_desc& chosen, const Desc& packed) -> std::optional<Plan> {
    if (std::string_view(chosen.impl_info_str()).starts_with("ref")) return std::nullopt;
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
      operation(dnnl::prop_kind::forward_training, direct, x, any_weight, bias, y));
  if (pass == ConvPass::forward) return finish(forward, forward.weights_desc());
  if (pass == ConvPass::input_gradient) {
    const auto backward =
        describe<dnnl::convolution_backward_data>(operation(direct, x, any_weight, y), forward);
    return finish(backward, backward.weights_desc());
  }
  const auto backward =
      describe<dnnl::convolution_backward_weights>(operation(direct, x, any_weight, y), forward);
  return finish(backward, backward.diff_weights_desc());
}

/// The plan, or null if oneDNN has no fast kernel for the shape. Each number of threads needs its own.
const Plan* find_plan(const ConvShape& shape, ConvPass pass, bool has_bias) {
  thread_local std::map<std::tuple<ConvShape, ConvPass, bool, int>, std::optional<Plan>> plans;
  const std::tuple key(shape, pass, has_bias, get_num_threads());
  auto found = plans.find(key);
  if (found == plans.end()) {
    if (plans.size() == most_plans) plans.clear();
    std::optional<Plan> plan;
    try {
      plan = make_plan(shape, pass, has_bias);
    } catch (const dnnl::error& error) {
      if (error.status != dnnl_unimplemented) fail("conv2d", "oneDNN could not plan it: {}", error.what());
    }
    found = plans.emplace(key, std::move(plan)).first;
  }
  const std::optional<Plan>& plan = found->second;
  return plan ? &*plan : nullptr;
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
    execute(plan_.reorder, {{DNNL_ARG_FROM, memory(plan_.weight, weight)},
                            {DNNL_ARG_TO, memory(plan_.packed_weight, packed_)}});
    convolve(DNNL_ARG_WEIGHTS);
  }

  void writing_filters(const Tensor& weight) {
    convolve(DNNL_ARG_DIFF_WEIGHTS);
    execute(plan_.reorder, {{DNNL_ARG_FROM, memory(plan_.packed_weight, packed_)},
                            {DNNL_ARG_TO, memory(plan_.weight, weight)}});
  }

 private:
  using Arguments = std::unordered_map<int, dnnl::memory>;

  static Tensor buffer(const Desc& desc) {
    return allocate({static_cast<int64_t>(desc.get_size())}, DType::uint8, Device::cpu());
  }

  static dnnl::memory memory(const Desc& desc, const Tensor& tensor) {
    return {desc, engine(), borrow_address(tensor)};
  }

  static void execute(const dnnl::primitive& primitive, const Arguments& arguments) {
    thread_local dnnl::stream stream(engine());
    try {
      primitive.execute(stream, arguments);
      stream.wait();
    } catch (const dnnl::error& error) {
      fail("conv2d", "oneDNN could not run it: {}", error.what());
    }
  }

  void convolve(int filters_argument) {
    with(filters_argument, plan_.packed_weight, packed_)
        .with(DNNL_ARG_SCRATCHPAD, plan_.scratchpad, scratchpad_);
    adapt_to_contention();
    const SignalBlock block;
    execute(plan_.convolution, arguments_);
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
  const Tensor part = allocate_like(out.tensor, DType::float32);
  overwrite(part);
  CopyKernels::cpu().add(out.tensor, part, 1);
}

struct OneDnn final : ConvAlgorithm {
  void forward(const ConvShape& shape, const Tensor& x, const Tensor& weight, const Tensor& bias,
               const Tensor& y) const override {
    const Plan* plan = find_plan(shape, ConvPass::forward, bias.defined());
    if (plan == nullptr) return im2col().forward(shape, x, weight, bias, y);
    Run(*plan)
        .with(DNNL_ARG_SRC, plan->x, x)
        .with(DNNL_ARG_BIAS, plan->bias, bias)
        .with(DNNL_ARG_DST, plan->y, y)
        .reading_filters(weight);
  }

  void input_gradient(const ConvShape& shape, const Tensor& grad, const Tensor& weight,
                      const GradOut& out) const override {
    const Plan* plan = find_plan(shape, ConvPass::input_gradient, false);
    if (plan == nullptr) return im2col().input_gradient(shape, grad, weight, out);
    write(out, [&](const Tensor& result) {
      Run(*plan)
          .with(DNNL_ARG_DIFF_DST, plan->y, grad)
          .with(DNNL_ARG_DIFF_SRC, plan->x, result)
          .reading_filters(weight);
    });
  }

  void weight_gradient(const ConvShape& shape, const Tensor& grad, const Tensor& x,
                       const GradOut& out) const override {
    const Plan* plan = find_plan(shape, ConvPass::weight_gradient, false);
    if (plan == nullptr) return im2col().weight_gradient(shape, grad, x, out);
    write(out, [&](const Tensor& result) {
      Run(*plan)
          .with(DNNL_ARG_DIFF_DST, plan->y, grad)
          .with(DNNL_ARG_SRC, plan->x, x)
          .writing_filters(result);
    });
  }
};

}  // namespace

const ConvAlgorithm& ConvAlgorithm::library() { return instance<OneDnn>; }

}  // namespace wick::cpu
