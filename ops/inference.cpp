#include "wick/ops/inference.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "wick/base/trace.h"
#include "wick/ops/binary.h"
#include "wick/ops/conv_checks.h"
#include "wick/ops/cpu/channel_gates.h"
#include "wick/ops/cpu/packed_depthwise.h"
#include "wick/ops/epilogue.h"
#include "wick/ops/filter_cache.h"
#include "wick/ops/trail.h"
#include "wick/tensor/check.h"
#include "wick/tensor/element_types.h"
#include "wick/tensor/impl.h"
#include "wick/tensor/layout.h"
#include "wick/tensor/view.h"

namespace wick::inference {
namespace {

constexpr MemoryFormat channels_last = MemoryFormat::channels_last;

thread_local Scope* current = nullptr;

bool is_deferring() { return current != nullptr && !is_grad_enabled(); }

bool is_cpu_float(const Tensor& tensor) {
  return tensor.dtype() == DType::float32 && tensor.device().is_cpu();
}

/// Work waits even when later work is to read its result. The model's code then runs in long stretches, and
/// not in short ones between kernels that have emptied the caches.
struct Link : DeferredWork {
  /// It bounds the recursion that runs a chain.
  static constexpr int longest_chain = 40;
  /// A chain of this length is run where that parts no work that could be done jointly.
  static constexpr int long_chain = 32;

  /// How many links, this one included, must run in turn.
  int chain = 1;
  /// Whether later work reads this result, which must then be computed as it is.
  mutable std::atomic<bool> is_read = false;
};

/// The work behind `x`, if it is of this kind and `x` is its result as that lies.
template <class Kind>
std::shared_ptr<const Kind> work_behind(const Tensor& x) {
  auto work = std::dynamic_pointer_cast<const Kind>(deferred_work(x));
  return work && x.shape() == work->result_shape() && x.is_contiguous(channels_last) ? work : nullptr;
}

/// An operand that is read later. Whatever changes it on this thread runs its readers first.
class Held {
 public:
  Held() = default;
  explicit Held(const Tensor& tensor, int longest_chain = Link::longest_chain)
      : tensor_(can_change_unseen(tensor) ? copy_of(tensor) : view::alias(tensor)),
        version_(impl(tensor_).storage->version) {
    const auto link = std::static_pointer_cast<const Link>(deferred_work(tensor_));
    if (!link) return;
    link->is_read = true;
    if (link->chain < longest_chain) {
      chain_ = link->chain;
    } else {
      finish_deferred(*impl(tensor_).storage);
    }
  }

  int chain() const { return chain_; }
  const Shape& shape() const { return tensor_.shape(); }
  bool defined() const { return tensor_.defined(); }
  bool lies_in(const Storage& storage) const { return defined() && impl(tensor_).storage.get() == &storage; }
  /// The work behind it, if that has yet to run and nothing else can ask for its result.
  template <class Kind>
  std::shared_ptr<const Kind> private_work() const {
    return impl(tensor_).storage.use_count() == 1 ? work_behind<Kind>(tensor_) : nullptr;
  }
  const Tensor& get() const {
    if (!defined()) return tensor_;
    finish_deferred(*impl(tensor_).storage);
    if (impl(tensor_).storage->version != version_) {
      fail("optimize_for_inference",
           "another thread changed the tensor {} in place during the call, but it was still needed: clone() "
           "it",
           tensor_.shape());
    }
    return tensor_;
  }

 private:
  Tensor tensor_;
  uint64_t version_ = 0;
  int chain_ = 0;
};

/// activation(convolution * scale + shift + residual). A linear layer convolves images of one pixel.
struct Convolution {
  std::string_view op;
  ConvShape shape;
  Held x;
  std::shared_ptr<const Filters> filters;
  std::shared_ptr<const Affine> affine;
  Held residual{};
  Activation activation = Activation::none;
};

/// The product of images and a gate for each of their channels.
struct Gating final : Link {
  Gating(Held images, Held factors) : x(std::move(images)), gates(std::move(factors)) {
    chain += std::max(x.chain(), gates.chain());
  }

  Shape result_shape() const { return x.shape(); }

  Tensor run() const override {
    const Tensor& factors = gates.get();
    const Tensor& images = x.get();
    const trace::Span span("mul");
    return cpu::gate_channels(images, factors);
  }

  bool reads(const Storage& storage) const override { return x.lies_in(storage) || gates.lies_in(storage); }

  Held x;
  Held gates;
};

/// A convolution. Where it can, it also does the work behind its input, whose result is then never stored.
/// The values are the same either way.
struct Work final : Link {
  explicit Work(Convolution convolution) : conv(std::move(convolution)) {
    chain += std::max(conv.x.chain(), conv.residual.chain());
  }

  Shape result_shape() const {
    return {conv.shape.batch, conv.shape.out_channels, conv.shape.rows.out, conv.shape.columns.out};
  }
  bool is(const cpu::PackedConv& algorithm) const { return &conv.filters->algorithm == &algorithm; }

  Tensor run() const override {
    if (is(cpu::PackedConv::depthwise())) return run_depthwise();
    const bool takes_gates = is(cpu::PackedConv::direct()) && cpu::DirectProducts::takes_gates(conv.shape);
    const auto gating = takes_gates ? conv.x.private_work<Gating>() : nullptr;
    const float* const gates = gating ? elements<float>(gating->gates.get()) : nullptr;
    return compute(gating ? gating->x : conv.x, [&](const Tensor& images, const Tensor& y,
                                                    const cpu::FoldedEpilogue& epilogue) {
      if (gating) return cpu::DirectProducts(conv.shape, images, conv.filters->packed, epilogue).run(gates);
      conv.filters->algorithm.convolve(conv.shape, images, conv.filters->packed, epilogue, y);
    });
  }

  bool reads(const Storage& storage) const override {
    return conv.x.lies_in(storage) || conv.residual.lies_in(storage);
  }

  Convolution conv;
  /// Whether other work is this and then a sum or an activation.
  mutable std::atomic<bool> was_fused = false;
  /// If they are wanted by the time that it runs, a depthwise convolution leaves its result's sum_lines().
  mutable std::atomic<bool> wants_line_sums = false;
  mutable Tensor line_sums;

 private:
  cpu::FoldedEpilogue epilogue(const float* residual, float* y) const {
    if (was_fused) conv.filters->has_shared_result = true;
    return {conv.affine->scale.data(), conv.affine->shift.data(), residual, conv.activation, y,
            conv.shape.out_channels};
  }

  /// Calls `kernel(images, y, epilogue)` once the operands are ready, and returns `y`.
  template <class Kernel>
  Tensor compute(const Held& x, const Kernel& kernel) const {
    const Tensor images = in_format(x.get(), channels_last);
    const float* const residual = elements<float>(conv.residual.get());
    const trace::Span span(conv.op);
    trace_shape(conv.shape);
    Tensor y = allocate(result_shape(), DType::float32, Device::cpu(), channels_last);
    kernel(images, y, epilogue(residual, elements<float>(y)));
    return y;
  }

  Tensor run_depthwise() const {
    const auto source = conv.x.private_work<Work>();
    const bool is_joint = source && source->is(cpu::PackedConv::direct()) &&
                          !source->conv.residual.defined() &&
                          cpu::DepthwiseCall::can_follow(source->conv.shape);
    return compute(is_joint ? source->conv.x : conv.x, [&](const Tensor& images, const Tensor&,
                                                           const cpu::FoldedEpilogue& epilogue) {
      const ConvShape& shape = conv.shape;
      if (wants_line_sums)
        line_sums = allocate({shape.batch * shape.rows.out, shape.groups}, DType::float32, Device::cpu());
      const cpu::DepthwiseCall call{shape, elements<float>(conv.filters->packed), epilogue,
                                    elements<float>(line_sums)};
      if (!is_joint) return call.run(images);
      if (trace::is_on())
        trace::Span::describe(describe_shape(source->conv.shape) + ", then " + describe_shape(shape));
      call.run(cpu::DirectProducts(source->conv.shape, images, source->conv.filters->packed,
                                   source->epilogue(nullptr, nullptr)));
    });
  }
};

/// The mean of each channel of each image.
struct Averaging final : Link {
  explicit Averaging(const Tensor& images) : source(work_behind<Work>(images)) {
    if (source) source->wants_line_sums = true;
    x = Held(images);
    chain += x.chain();
  }

  Tensor run() const override {
    const Tensor& images = x.get();
    const trace::Span span("adaptive_avg_pool2d");
    return source && source->line_sums.defined() ? cpu::means_of_lines(images, source->line_sums)
                                                 : cpu::channel_means(images);
  }

  bool reads(const Storage& storage) const override { return x.lies_in(storage); }

  std::shared_ptr<const Work> source;
  Held x;
};

Shape strides_of(const Shape& result) {
  return dense_strides(result, dim_order(channels_last, result.size()));
}

Tensor defer(Convolution conv, const Shape& shape, const Shape& strides) {
  return current->defer(std::make_shared<Work>(std::move(conv)), shape, strides);
}

Tensor start(std::string_view op, const ConvShape& shape, const Tensor& images, const Tensor& weight,
             const Tensor& bias, const Shape& result) {
  if (!is_cpu_float(images) || images.numel() == 0 || weight.numel() == 0 || can_change_unseen(weight))
    return {};
  const cpu::PackedConv* const algorithm = cpu::PackedConv::choose(shape);
  if (algorithm == nullptr) return {};
  std::shared_ptr<const Filters> filters = current->filters.find(*algorithm, weight);
  std::shared_ptr<const Affine> affine(filters, &filters->identity);
  if (bias.defined())
    affine = affine->then({{Stamp(bias)}}, [&](Affine& next) { next.shift = bias.to_vector<float>(); });
  Trail::note(*affine);
  const bool may_join = shape.groups > 1 || cpu::DirectProducts::takes_gates(shape);
  return defer({op, shape, Held(images, may_join ? Link::longest_chain : Link::long_chain),
                std::move(filters), std::move(affine)},
               result, strides_of(result));
}

/// The work behind `x`, if that is all of its result, in any shape, and has no activation or reader yet.
std::shared_ptr<const Work> open_work(const Tensor& x) {
  if (!x.defined()) return nullptr;
  auto work = std::dynamic_pointer_cast<const Work>(deferred_work(x));
  if (!work || work->is_read || work->conv.activation != Activation::none) return nullptr;
  const ConvShape& shape = work->conv.shape;
  const bool is_whole = x.numel() == shape.batch * shape.out_channels * shape.rows.out * shape.columns.out;
  return is_whole && is_dense(x) ? work : nullptr;
}

/// Whether `work` can still scale and shift `x` along `dim`, which must then be its channels.
bool can_fold(const Work& work, const Tensor& x, int64_t dim) {
  const int64_t channels = work.conv.shape.out_channels;
  return !work.conv.residual.defined() && x.shape()[dim] == channels &&
         (channels == 1 || x.strides()[dim] == 1);
}

/// `x` with the scales and shifts that `step` makes.
template <class Step>
Tensor folded(const Work& work, const Tensor& x, const Affine::Operands& operands, const Step& step) {
  Convolution conv = work.conv;
  conv.affine = conv.affine->then(operands, step);
  Trail::note(*conv.affine);
  return defer(std::move(conv), x.shape(), x.strides());
}

Tensor with_residual(const Tensor& x, const Tensor& residual) {
  const auto work = open_work(x);
  if (!work || work->conv.residual.defined() || work->conv.filters->has_shared_result ||
      !residual.defined() || !is_cpu_float(residual) || residual.shape() != x.shape() ||
      !has_strides(residual, x.strides()) || impl(residual).storage == impl(x).storage)
    return {};
  Convolution conv = work->conv;
  conv.residual = Held(residual);
  work->was_fused = true;
  return defer(std::move(conv), x.shape(), x.strides());
}

Tensor with_factors(const Tensor& x, const Tensor& factors) {
  const auto work = open_work(x);
  if (!work || !factors.defined() || !is_cpu_float(factors) || factors.dim() == 0 ||
      factors.dim() > x.dim() || factors.numel() != work->conv.shape.out_channels || !factors.is_contiguous())
    return {};
  const auto along = std::ranges::find(factors.shape(), factors.numel());
  if (along == factors.shape().end() || !can_fold(*work, x, x.dim() - (factors.shape().end() - along)))
    return {};
  return folded(*work, x, {{Stamp(), Stamp(factors)}}, [&](Affine& next) {
    const float* const factor = elements<float>(factors);
    for (size_t c = 0; c < next.scale.size(); ++c) {
      next.scale[c] *= factor[c];
      next.shift[c] *= factor[c];
    }
  });
}

bool is_dense_images(const Tensor& x) {
  return x.defined() && x.dim() == 4 && x.numel() > 0 && is_cpu_float(x) && x.is_contiguous(channels_last);
}

Tensor with_gates(const Tensor& x, const Tensor& gates) {
  if (!is_dense_images(x) || !is_dense_images(gates) || gates.shape() != Shape{x.size(0), x.size(1), 1, 1})
    return {};
  return current->defer(std::make_shared<Gating>(Held(x), Held(gates)), x.shape(), strides_of(x.shape()));
}

}  // namespace

Scope::Scope(FilterCache& cache) : filters(cache), outer_(std::exchange(current, this)) {}

Scope::~Scope() { current = outer_; }

Tensor conv2d(const ConvShape& shape, const Tensor& x, const Tensor& weight, const Tensor& bias) {
  if (!is_deferring()) return {};
  return start("conv2d", shape, x, weight, bias,
               {shape.batch, shape.out_channels, shape.rows.out, shape.columns.out});
}

Tensor linear(const Tensor& rows, const Tensor& weight, const Tensor& bias) {
  if (!is_deferring()) return {};
  constexpr Window pixel{.in = 1, .out = 1, .kernel = 1, .stride = 1, .padding = 0, .dilation = 1};
  return start("linear", {rows.size(0), rows.size(1), weight.size(0), 1, pixel, pixel},
               view::unsqueeze(view::unsqueeze(rows, 2), 3), weight, bias, {rows.size(0), weight.size(0)});
}

Tensor batch_norm(const Tensor& x, const Tensor& mean, const Tensor& var,
                  const BatchNormFuncOptions& options) {
  const auto work = is_deferring() && !options.training ? open_work(x) : nullptr;
  if (!work || !can_fold(*work, x, 1) || !x.is_contiguous(channels_last)) return {};
  const Affine::Operands operands{
      {Stamp(), Stamp(), Stamp(mean), Stamp(var), Stamp(options.weight), Stamp(options.bias)}, options.eps};
  return folded(*work, x, operands, [&](Affine& next) {
    const auto values_or = [&](const Tensor& tensor, float value) {
      return tensor.defined() ? tensor.to_vector<float>() : std::vector(next.scale.size(), value);
    };
    const std::vector<float> means = mean.to_vector<float>();
    const std::vector<float> vars = var.to_vector<float>();
    const std::vector<float> weights = values_or(options.weight, 1);
    const std::vector<float> biases = values_or(options.bias, 0);
    for (size_t c = 0; c < next.scale.size(); ++c) {
      const double factor = weights[c] / std::sqrt(vars[c] + options.eps);
      next.scale[c] = static_cast<float>(next.scale[c] * factor);
      next.shift[c] = static_cast<float>((next.shift[c] - double{means[c]}) * factor + biases[c]);
    }
  });
}

Tensor global_average(const Tensor& x) {
  if (!is_deferring() || !is_dense_images(x)) return {};
  const Shape result{x.size(0), x.size(1), 1, 1};
  return current->defer(std::make_shared<Averaging>(x), result, strides_of(result));
}

Tensor activate(Activation activation, const Tensor& x) {
  const auto work = is_deferring() ? open_work(x) : nullptr;
  if (!work || work->conv.filters->has_shared_result) return {};
  Convolution conv = work->conv;
  conv.activation = activation;
  work->was_fused = true;
  return defer(std::move(conv), x.shape(), x.strides());
}

Tensor add(const Tensor& a, const Tensor& b) {
  if (!is_deferring()) return {};
  const Tensor sum = with_residual(a, b);
  return sum.defined() ? sum : with_residual(b, a);
}

Tensor multiply(const Tensor& a, const Tensor& b) {
  if (!is_deferring()) return {};
  for (const auto way : {with_factors, with_gates}) {
    if (Tensor product = way(a, b); product.defined()) return product;
    if (Tensor product = way(b, a); product.defined()) return product;
  }
  return {};
}

Tensor add_and_activate(const Tensor& x, const Tensor& residual, Activation activation) {
  return wick::activate(activation, residual.defined() ? x + residual : x);
}

}  // namespace wick::inference
