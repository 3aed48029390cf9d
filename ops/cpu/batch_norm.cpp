// Batch norm on the CPU: two passes over memory in each direction, with the addition and the activation
// inside them.
#include "wick/ops/kernels/batch_norm.h"

#include <cmath>

#include "wick/ops/cpu/float_formulas.h"
#include "wick/ops/cpu/lines.h"
#include "wick/ops/cpu/vector_math.h"

namespace wick {
namespace cpu {
namespace {

/// The input of the activation is (x - mean) * scale + shift. The input's gradient is that of the
/// activation's input times the scale, less offset + (x - mean) * slope.
enum Factor : uint8_t { mean_factor, scale_factor, shift_factor, offset_factor, slope_factor };

/// A Normalization and its bias with their elements at hand.
template <class C>
struct Channels {
  Channels(const Normalization& norm, const Epilogue& epilogue)
      : count(norm.mean.numel()),
        mean(elements<C>(norm.mean)),
        bias(elements<C>(epilogue.bias)),
        inverse_deviations(count),
        scales(count) {
    vectorized([count = count, var = elements<C>(norm.var), weight = elements<C>(norm.weight), eps = norm.eps,
                inverse = inverse_deviations.data(), scale = scales.data()] {
#pragma omp simd
      for (int64_t c = 0; c < count; ++c) inverse[c] = 1 / std::sqrt(var[c] + eps);
      for (int64_t c = 0; c < count; ++c)
        scale[c] = static_cast<C>(weight == nullptr ? inverse[c] : inverse[c] * weight[c]);
    });
  }

  template <class T>
  Pass<T> pass(const Arrays& arrays) const {
    return Pass<T>(arrays, {mean, scales.data(), bias});
  }

  int64_t count;
  const C* mean;
  const C* bias;
  std::vector<double> inverse_deviations;
  std::vector<C> scales;
};

template <class P>
[[gnu::always_inline]] inline void load_deviations(const P& at, typename P::Band& to) {
  typename P::Vector mean;
  at.load_factor(mean, mean_factor);
  at.load(to, at.block.x);
  at.for_each_way([&](int64_t way) { to[way] -= mean; });
}

/// The backward pass finds the activation's input again by these very steps.
template <class P>
[[gnu::always_inline]] inline void scale_and_shift(const P& at, typename P::Band& to,
                                                   const typename P::Band& deviations) {
  typename P::Vector scale;
  typename P::Vector shift;
  at.load_factor(scale, scale_factor);
  at.load_factor(shift, shift_factor);
  at.for_each_way([&](int64_t way) { to[way] = deviations[way] * scale + shift; });
}

/// The input is rounded as if it had been stored, so that fusing changes no result.
template <class Formula, class P, class C = typename P::C>
[[gnu::always_inline]] inline void apply_formula(const P& at, typename P::Band& values) {
  at.round(values);
  at.map(values, values, values, [](C input, C) { return FormulaIn<Formula, C>::value(input); });
}

/// Takes `grad` back through a ReLU: by its mask, or else by finding its input again.
template <class P, class C = typename P::C>
[[gnu::always_inline]] inline void clamp_gradient(const P& at, const typename P::Band& deviations,
                                                  typename P::Band& grad) {
  if (at.block.mask) return at.for_each_way([&](int64_t way) { at.lanes.keep(grad[way], at.flags(way)); });
  typename P::Band inputs;
  scale_and_shift(at, inputs, deviations);
  at.map(grad, grad, inputs,
         [six_from = at.block.six_from](C g, C input) { return input <= 0 || input >= six_from ? 0 : g; });
}

/// The kernel of `Step` for an activation. ReLU stands for ReLU6 too, from which it differs by a limit.
template <template <class> class Step, class T>
typename Pass<T>::Kernel kernel_for(Activation activation) {
  typename Pass<T>::Kernel kernel = nullptr;
  visit_activation(activation, [&]<class Formula>(Formula) {
    kernel = everywhere<Step<std::conditional_t<Formula::saves == Saves::mask, formula::Relu, Formula>>, T>;
  });
  return kernel;
}

/// The mean of a few rows.
template <class T>
std::vector<Compute<T>> pilot_means(const Tensor& input, int64_t rows) {
  using C = Compute<T>;
  std::vector<C> means(input.size(1));
  vectorized(
      [=, x = elements<T>(input), pitch = row_pitch(input), channels = input.size(1), mean = means.data()] {
        // Summing distances from the first row keeps a channel of equal values exact.
        const int64_t samples = std::min<int64_t>(rows, 16);
        const auto sample = [&](int64_t i) { return x + (2 * i + 1) * rows / (2 * samples) * pitch; };
        const T* const first = sample(0);
        for (int64_t i = 1; i < samples; ++i) {
          const T* const row = sample(i);
#pragma omp simd
          for (int64_t c = 0; c < channels; ++c) mean[c] += row[c] - first[c];
        }
#pragma omp simd
        for (int64_t c = 0; c < channels; ++c) {
          const C pilot = first[c] + mean[c] / static_cast<C>(samples);
          mean[c] = std::isfinite(pilot) ? pilot : 0;
        }
      });
  return means;
}

/// Sums x - mean and its square.
struct SumDeviations {
  template <class P>
  [[gnu::always_inline]] static void run(const P& at) {
    typename P::Band deviations;
    load_deviations(at, deviations);
    at.add_to_sums(deviations, deviations);
  }
};

/// `sums` [2, channels] are those of each channel's `count` deviations from its `pilot`, and of their
/// squares. A pilot that is near the mean keeps a large mean from cancelling a small variance.
template <class C>
void finish_statistics(int64_t count, int64_t channels, const C* pilot, const double* sums,
                       const Tensor& mean, const Tensor& var, const RunningStatistics& running) {
  if (running.batches.defined()) ++*elements<int64_t>(running.batches);
  vectorized([=, n = static_cast<double>(count), known = mean.numel() - channels, means = elements<C>(mean),
              vars = elements<C>(var), running_mean = elements<C>(running.mean),
              running_var = elements<C>(running.var), momentum = running.momentum] {
#pragma omp simd
    for (int64_t c = 0; c < channels; ++c) {
      const double offset = sums[c] / n;
      const double variance = sums[channels + c] / n - offset * offset;
      means[known + c] = static_cast<C>(pilot[c] + offset);
      vars[known + c] = static_cast<C>(variance < 0 ? 0 : variance);
    }
    if (running_mean == nullptr) return;
    const double unbiasing = n / (n - 1);
#pragma omp simd
    for (int64_t c = 0; c < known + channels; ++c) {
      running_mean[c] = static_cast<C>((1 - momentum) * running_mean[c] + momentum * means[c]);
      running_var[c] = static_cast<C>((1 - momentum) * running_var[c] + momentum * unbiasing * vars[c]);
    }
  });
}

template <class T>
void find_statistics(const Tensor& x, const Tensor& mean, const Tensor& var,
                     const RunningStatistics& running) {
  const int64_t rows = x.numel() / x.size(1);
  const std::vector<Compute<T>> pilot = pilot_means<T>(x, rows);
  const std::vector<double> sums = Pass<T>({x}, {pilot.data()}).sum(everywhere<SumDeviations, T>);
  finish_statistics(rows, x.size(1), pilot.data(), sums.data(), mean, var, running);
}

/// out = activation(normalised x + other).
template <class Formula>
struct Normalize {
  template <class P, class C = typename P::C>
  [[gnu::always_inline]] static void run(const P& at) {
    typename P::Band y;
    load_deviations(at, y);
    scale_and_shift(at, y, y);
    if constexpr (is_formula(Formula::saves)) {
      apply_formula<Formula>(at, y);
    } else if (at.block.other) {
      at.add(y, at.block.other);
    }
    if constexpr (Formula::saves == Saves::mask) {
      const C six_from = at.block.six_from;
      if (at.block.mask)
        at.for_each_way([&](int64_t way) { at.flags(way) = at.lanes.between(y[way], six_from); });
      at.map(y, y, y, [=](C input, C) { return input <= 0 ? 0 : input >= six_from ? 6 : input; });
    }
    at.write_out(y);
  }
};

/// Sums g and g * (x - mean), where g is `other` taken back through the activation. A formula is too dear to
/// compute twice, so its g goes to `out`, if there is one.
template <class Formula>
struct SumGradients {
  template <class P, class C = typename P::C>
  [[gnu::always_inline]] static void run(const P& at) {
    typename P::Band deviations;
    typename P::Band grad;
    load_deviations(at, deviations);
    at.load(grad, at.block.other);
    if constexpr (Formula::saves == Saves::mask) {
      clamp_gradient(at, deviations, grad);
    } else if constexpr (is_formula(Formula::saves)) {
      typename P::Band saved;
      scale_and_shift(at, saved, deviations);
      if constexpr (Formula::saves == Saves::output) apply_formula<Formula>(at, saved);
      at.round(saved);
      at.map(grad, grad, saved, [](C g, C value) { return FormulaIn<Formula, C>::gradient(g, value); });
      if (at.block.out) at.store(at.block.out, grad);
      at.round(grad);
    }
    at.add_to_sums(grad, deviations);
  }
};

/// With g as `other`, taken back through a ReLU if it `clamps`: other_out = g, and out = the input's
/// gradient. There is no x unless the statistics are the batch's.
template <bool clamps>
struct MapGradient {
  template <class P>
  [[gnu::always_inline]] static void run(const P& at) {
    typename P::Band deviations{};
    typename P::Band grad;
    if (at.block.x) load_deviations(at, deviations);
    at.load(grad, at.block.other);
    if constexpr (clamps) {
      clamp_gradient(at, deviations, grad);
      if (at.block.other_out) at.store(at.block.other_out, grad);
      if (!at.block.out) return;
    }
    typename P::Vector scale;
    typename P::Vector offset;
    typename P::Vector slope;
    at.load_factor(scale, scale_factor);
    at.load_factor(offset, offset_factor);
    at.load_factor(slope, slope_factor);
    at.for_each_way([&](int64_t way) { grad[way] = (grad[way] - offset - deviations[way] * slope) * scale; });
    if (at.block.accumulate) at.add(grad, at.block.out);
    at.write_out(grad);
  }
};

/// One backward pass. Its first half may leave the second a gradient that has been through the activation.
template <class T>
class Backward {
 public:
  using C = Compute<T>;

  Backward(const Tensor& grad, const Epilogue& epilogue, const Tensor& x, const Normalization& norm)
      : grad_(grad),
        x_(x),
        mask_(epilogue.mask()),
        activation_(epilogue.activation),
        six_from_(epilogue.six_from(grad.dtype())),
        norm_(norm, epilogue) {}

  bool has_formula() const { return is_formula(saves_of(activation_)); }

  /// Returns the means of gradient_sums(). `x_grad` is that of the map() to come, if any.
  std::vector<C> sum(const GradOut& weight_grad, const GradOut& bias_grad, const GradOut& x_grad) {
    Tensor through;
    if (has_formula() && x_grad.wanted())
      through = x_grad.accumulate ? allocate_like(grad_, grad_.dtype()) : x_grad.tensor;
    std::vector<double> sums = norm_.template pass<T>({x_, grad_, through, {}, mask_, six_from_})
                                   .sum(kernel_for<SumGradients, T>(activation_));
    if (through.defined()) {
      grad_ = through;
      activation_ = Activation::none;
    }
    const int64_t channels = norm_.count;
    for (int64_t c = 0; c < channels; ++c) sums[channels + c] *= norm_.inverse_deviations[c];
    write(bias_grad, sums.data());
    write(weight_grad, sums.data() + channels);
    const double share = static_cast<double>(channels) / static_cast<double>(x_.numel());
    std::vector<C> means(sums.size());
    std::ranges::transform(sums, means.begin(), [&](double sum) { return static_cast<C>(sum * share); });
    return means;
  }

  /// `means` is null if the statistics did not come from the batch.
  void map(const C* means, const GradOut& x_grad, const Tensor& residual_grad) {
    if (has_formula()) sum({}, {}, x_grad);
    std::vector<C> slopes(norm_.count);
    for (int64_t c = 0; means != nullptr && c < norm_.count; ++c)
      slopes[c] = static_cast<C>(means[norm_.count + c] * norm_.inverse_deviations[c]);
    const Pass<T> pass({means != nullptr ? x_ : Tensor(), grad_, x_grad.tensor, residual_grad, mask_,
                        six_from_, x_grad.accumulate},
                       {norm_.mean, norm_.scales.data(), norm_.bias, means, slopes.data()});
    pass.map(activation_ == Activation::none ? everywhere<MapGradient<false>, T>
                                             : everywhere<MapGradient<true>, T>);
  }

 private:
  void write(const GradOut& out, const double* values) const {
    C* const target = elements<C>(out.tensor);
    for (int64_t c = 0; target != nullptr && c < norm_.count; ++c)
      target[c] = static_cast<C>(values[c] + (out.accumulate ? target[c] : 0));
  }

  Tensor grad_;
  Tensor x_;
  Tensor mask_;
  Activation activation_;
  float six_from_;
  Channels<C> norm_;
};

struct CpuBatchNorm final : BatchNormKernels {
  void statistics(const Tensor& x, const Tensor& mean, const Tensor& var,
                  const RunningStatistics& running) const override {
    visit_floating(x.dtype(), [&]<class T>() { find_statistics<T>(x, mean, var, running); });
  }

  void join_statistics(const Tensor& parts, const Normalization& norm, const RunningStatistics& running,
                       const Tensor& share) const override {
    visit_floating(parts.dtype(), [&]<class T>() {
      const JoinedStatistics<Compute<T>> statistics(parts, norm, running, share);
      for (int64_t c = 0; c < statistics.channels; ++c) statistics.join(c);
    });
  }

  void normalize(const Tensor& x, const Normalization& norm, const Epilogue& epilogue,
                 const Tensor& y) const override {
    visit_floating(x.dtype(), [&]<class T>() {
      const Arrays arrays{x, epilogue.residual, y, {}, epilogue.mask(), epilogue.six_from(x.dtype())};
      Channels<Compute<T>>(norm, epilogue)
          .template pass<T>(arrays)
          .map(kernel_for<Normalize, T>(epilogue.activation));
    });
  }

  void gradient_sums(const Tensor& grad, const Epilogue& epilogue, const Tensor& x, const Normalization& norm,
                     const Tensor& means, const GradOut& weight_grad,
                     const GradOut& bias_grad) const override {
    visit_floating(x.dtype(), [&]<class T>() {
      std::ranges::copy(Backward<T>(grad, epilogue, x, norm).sum(weight_grad, bias_grad, {}),
                        elements<Compute<T>>(means));
    });
  }

  void input_gradient(const Tensor& grad, const Epilogue& epilogue, const Tensor& x,
                      const Normalization& norm, const Tensor& means, const GradOut& x_grad,
                      const Tensor& residual_grad) const override {
    visit_floating(x.dtype(), [&]<class T>() {
      Backward<T>(grad, epilogue, x, norm).map(elements<Compute<T>>(means), x_grad, residual_grad);
    });
  }

  void backward(bool training, const Tensor& grad, const Epilogue& epilogue, const Tensor& x,
                const Normalization& norm, const BatchNormGradients& out) const override {
    visit_floating(x.dtype(), [&]<class T>() {
      Backward<T> pass(grad, epilogue, x, norm);
      std::vector<Compute<T>> means;
      if (out.need_sums(training)) means = pass.sum(out.weight, out.bias, out.x);
      if (out.need_map()) pass.map(training && out.x.wanted() ? means.data() : nullptr, out.x, out.residual);
    });
  }

  // Both passes of training read x anyway.
  bool needs_mask(bool training, const Epilogue& epilogue) const override {
    return !training || epilogue.residual.defined();
  }
};

}  // namespace
}  // namespace cpu

const BatchNormKernels& BatchNormKernels::cpu() { return instance<cpu::CpuBatchNorm>; }

}  // namespace wick
