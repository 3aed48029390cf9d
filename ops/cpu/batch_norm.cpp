// Batch norm on the CPU: two passes over memory in each direction, with the addition and the activation
// inside them.
#include "wick/ops/kernels/batch_norm.h"

#include <cmath>

#include "wick/ops/cpu/activation.h"
#include "wick/ops/cpu/channels.h"
#include "wick/ops/cpu/mask.h"
#include "wick/ops/cpu/prefetch.h"

namespace wick {
namespace {

using cpu::Aligned;
using cpu::MaskWords;
using cpu::tile_channels;

/// A Normalization with its elements at hand.
template <class C>
struct Channels {
  explicit Channels(const Normalization& norm)
      : count(norm.mean.numel()),
        mean(elements<C>(norm.mean)),
        var(elements<C>(norm.var)),
        weight(elements<C>(norm.weight)),
        eps(norm.eps) {}

  double inverse_deviation(int64_t c) const { return 1 / std::sqrt(var[c] + eps); }
  double scale(int64_t c) const { return inverse_deviation(c) * (weight == nullptr ? 1 : weight[c]); }
  Aligned<C> tiled_means() const {
    return tile_channels<C>(count, [&](int64_t c) { return mean[c]; });
  }
  Aligned<C> tiled_scales() const {
    return tile_channels<C>(count, [&](int64_t c) { return scale(c); });
  }

  Aligned<C> tiled_biases(const Epilogue& epilogue) const {
    return tile_channels<C>(
        count, [bias = elements<C>(epilogue.bias)](int64_t c) { return bias == nullptr ? 0 : bias[c]; });
  }

  int64_t count;
  const C* mean;
  const C* var;
  const C* weight;
  double eps;
};

/// The mean of a few rows. Squares are summed about it, so that a large mean cannot cancel a small variance.
template <class T>
Aligned<Compute<T>> pilot_means(const T* x, int64_t rows, int64_t channels) {
  const int64_t samples = std::min<int64_t>(rows, 16);
  std::vector<double> sums(channels);
  for (int64_t i = 0; i < samples; ++i) {
    const T* row = x + (2 * i + 1) * rows / (2 * samples) * channels;
    for (int64_t c = 0; c < channels; ++c) sums[c] += row[c];
  }
  return tile_channels<Compute<T>>(channels, [&](int64_t c) {
    return std::isfinite(sums[c]) ? sums[c] / static_cast<double>(samples) : 0;
  });
}

template <class T>
void find_statistics(const Tensor& input, const Tensor& mean_out, const Tensor& var_out,
                     const RunningStatistics& running) {
  using C = Compute<T>;
  const T* x = elements<T>(input);
  const int64_t channels = input.size(1);
  const int64_t rows = input.numel() / channels;
  const Aligned<C> pilot = pilot_means(x, rows, channels);
  const auto add = [x, channels, centres = pilot.data()](int64_t begin, int64_t count,
                                                         std::array<C*, 2> sums) {
    cpu::prefetch(x + begin, count * sizeof(T));
    const C* centre = centres + begin % channels;
#pragma omp simd
    for (int64_t i = 0; i < count; ++i) {
      const C deviation = x[begin + i] - centre[i];
      sums[0][i] += deviation;
      sums[1][i] += deviation * deviation;
    }
  };
  const std::vector<double> sums = cpu::sum_channels<C, double, 2>(input.numel(), channels, add);

  C* mean = elements<C>(mean_out);
  C* var = elements<C>(var_out);
  C* running_mean = elements<C>(running.mean);
  C* running_var = elements<C>(running.var);
  const auto n = static_cast<double>(rows);
  const double momentum = running.momentum;
  for (int64_t c = 0; c < channels; ++c) {
    const double offset = sums[c] / n;
    const double variance = std::max(sums[channels + c] / n - offset * offset, 0.0);
    mean[c] = static_cast<C>(pilot[c] + offset);
    var[c] = static_cast<C>(variance);
    if (running_mean == nullptr) continue;
    running_mean[c] = static_cast<C>((1 - momentum) * running_mean[c] + momentum * mean[c]);
    running_var[c] = static_cast<C>((1 - momentum) * running_var[c] + momentum * variance * n / (n - 1));
  }
}

template <class T>
void apply_normalization(const Tensor& input, const Channels<Compute<T>>& norm, const Epilogue& epilogue,
                         T* y) {
  using C = Compute<T>;
  const Aligned<C> means = norm.tiled_means();
  const Aligned<C> scales = norm.tiled_scales();
  const Aligned<C> biases = norm.tiled_biases(epilogue);
  const auto block = [=, x = elements<T>(input), channels = norm.count, mean = means.data(),
                      scale = scales.data(), shift = biases.data(), residual = elements<T>(epilogue.residual),
                      activation = epilogue.activation, saves = epilogue.saves(),
                      six_from = epilogue.six_from(input.dtype()),
                      mask = elements<MaskWords>(epilogue.mask())](int64_t begin, int64_t count) {
    cpu::prefetch(x + begin, count * sizeof(T));
    cpu::prefetch(y + begin, count * sizeof(T));
    const auto write = [=](const auto& value) {
      if (saves == Saves::mask) return cpu::relu_block(begin, count, value, six_from, y + begin, mask);
#pragma omp simd
      for (int64_t i = 0; i < count; ++i) y[begin + i] = convert<T>(value(i));
      if (is_formula(saves)) cpu::activate_block(activation, count, y + begin, y + begin);
    };
    const int64_t c = begin % channels;
    const auto normalized = [=](int64_t i) {
      return (x[begin + i] - mean[c + i]) * scale[c + i] + shift[c + i];
    };
    if (residual == nullptr) return write(normalized);
    write([=](int64_t i) { return normalized(i) + residual[begin + i]; });
  };
  cpu::for_each_mask_block(input.numel(), block);
}

/// Takes the gradient back through the activation, a block at a time.
template <class T>
class GradientBefore {
 public:
  using C = Compute<T>;

  GradientBefore(const Tensor& grad, const Epilogue& epilogue, const T* x, const Channels<C>& norm)
      : grad_(elements<T>(grad)),
        x_(x),
        mask_(elements<MaskWords>(epilogue.mask())),
        activation_(epilogue.activation),
        saves_(epilogue.saves()),
        channels_(norm.count) {
    if (is_formula(saves_)) tiles_ = {norm.tiled_means(), norm.tiled_scales(), norm.tiled_biases(epilogue)};
  }

  /// The block's gradient before the activation. It is in `buffer`, unless there is no activation.
  const T* block(int64_t begin, int64_t count, T* buffer) const {
    if (saves_ == Saves::mask) cpu::mask_block_gradient(begin, count, grad_ + begin, mask_, buffer);
    if (is_formula(saves_)) {
      const T* x = x_ + begin;
      const C* mean = tiles_[0].data() + begin % channels_;
      const C* scale = tiles_[1].data() + begin % channels_;
      const C* shift = tiles_[2].data() + begin % channels_;
#pragma omp simd
      for (int64_t i = 0; i < count; ++i) buffer[i] = convert<T>((x[i] - mean[i]) * scale[i] + shift[i]);
      if (saves_ == Saves::output) cpu::activate_block(activation_, count, buffer, buffer);
      cpu::activation_gradient_block(activation_, count, grad_ + begin, buffer, buffer);
    }
    cpu::prefetch(grad_ + begin, count * sizeof(T));
    return saves_ == Saves::nothing ? grad_ + begin : buffer;
  }

 private:
  const T* grad_;
  const T* x_;
  const MaskWords* mask_;
  Activation activation_;
  Saves saves_;
  int64_t channels_;
  std::array<Aligned<C>, 3> tiles_;
};

template <class C>
void write_gradient(const GradOut& out, const double* values, int64_t count) {
  C* target = elements<C>(out.tensor);
  for (int64_t c = 0; target != nullptr && c < count; ++c)
    target[c] = static_cast<C>(values[c] + (out.accumulate ? target[c] : 0));
}

template <class T>
std::vector<double> sum_gradients(const Tensor& gradient, const Epilogue& epilogue, const T* x,
                                  const Channels<Compute<T>>& norm) {
  using C = Compute<T>;
  const Aligned<C> means = norm.tiled_means();
  const GradientBefore<T> gradient_before(gradient, epilogue, x, norm);
  const auto add = [=, before = &gradient_before, channels = norm.count, centres = means.data()](
                       int64_t begin, int64_t count, std::array<C*, 2> sums) {
    alignas(64) std::array<T, mask_block> buffer;
    cpu::prefetch(x + begin, count * sizeof(T));
    const T* g = before->block(begin, count, buffer.data());
    const C* mean = centres + begin % channels;
#pragma omp simd
    for (int64_t i = 0; i < count; ++i) {
      const C value = g[i];
      sums[0][i] += value;
      sums[1][i] += value * (x[begin + i] - mean[i]);
    }
  };
  std::vector<double> sums = cpu::sum_channels<C, double, 2>(gradient.numel(), norm.count, add);
  for (int64_t c = 0; c < norm.count; ++c) sums[norm.count + c] *= norm.inverse_deviation(c);
  return sums;
}

template <class T>
void map_gradient(const Tensor& gradient, const Epilogue& epilogue, const T* x,
                  const Channels<Compute<T>>& norm, const Compute<T>* sum_means, T* x_grad,
                  T* residual_grad) {
  using C = Compute<T>;
  const int64_t channels = norm.count;
  const Aligned<C> means = norm.tiled_means();
  const Aligned<C> scales = norm.tiled_scales();
  const Aligned<C> offsets =
      tile_channels<C>(channels, [&](int64_t c) { return sum_means == nullptr ? 0 : sum_means[c]; });
  const Aligned<C> slopes = tile_channels<C>(channels, [&](int64_t c) {
    return sum_means == nullptr ? 0 : sum_means[channels + c] * norm.inverse_deviation(c);
  });
  const GradientBefore<T> gradient_before(gradient, epilogue, x, norm);
  const auto block = [=, before = &gradient_before, mean = means.data(), scale = scales.data(),
                      offset = offsets.data(), slope = slopes.data()](int64_t begin, int64_t count) {
    alignas(64) std::array<T, mask_block> buffer;
    if (x != nullptr) cpu::prefetch(x + begin, count * sizeof(T));
    const T* g =
        before->block(begin, count, residual_grad == nullptr ? buffer.data() : residual_grad + begin);
    if (x_grad == nullptr) return;
    const int64_t c = begin % channels;
    if (sum_means == nullptr) {
#pragma omp simd
      for (int64_t i = 0; i < count; ++i) x_grad[begin + i] = convert<T>(g[i] * scale[c + i]);
    } else {
#pragma omp simd
      for (int64_t i = 0; i < count; ++i) {
        x_grad[begin + i] =
            convert<T>((g[i] - offset[c + i] - (x[begin + i] - mean[c + i]) * slope[c + i]) * scale[c + i]);
      }
    }
  };
  cpu::for_each_mask_block(gradient.numel(), block);
}

struct CpuBatchNorm final : BatchNormKernels {
  void statistics(const Tensor& x, const Tensor& mean, const Tensor& var,
                  const RunningStatistics& running) const override {
    visit_floating(x.dtype(), [&]<class T>() { find_statistics<T>(x, mean, var, running); });
    if (running.batches.defined()) ++*elements<int64_t>(running.batches);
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
      using C = Compute<T>;
      apply_normalization<T>(x, Channels<C>(norm), epilogue, elements<T>(y));
    });
  }

  void gradient_sums(const Tensor& grad, const Epilogue& epilogue, const Tensor& x, const Normalization& norm,
                     const Tensor& means, const GradOut& weight_grad,
                     const GradOut& bias_grad) const override {
    visit_floating(x.dtype(), [&]<class T>() {
      using C = Compute<T>;
      const int64_t channels = x.size(1);
      const int64_t rows = x.numel() / channels;
      const std::vector<double> sums = sum_gradients<T>(grad, epilogue, elements<T>(x), Channels<C>(norm));
      write_gradient<C>(bias_grad, sums.data(), channels);
      write_gradient<C>(weight_grad, sums.data() + channels, channels);
      std::ranges::transform(sums, elements<C>(means),
                             [&](double sum) { return static_cast<C>(sum / static_cast<double>(rows)); });
    });
  }

  void input_gradient(const Tensor& grad, const Epilogue& epilogue, const Tensor& x,
                      const Normalization& norm, const Tensor& means, const Tensor& x_grad,
                      const Tensor& residual_grad) const override {
    visit_floating(grad.dtype(), [&]<class T>() {
      using C = Compute<T>;
      map_gradient<T>(grad, epilogue, elements<T>(x), Channels<C>(norm), elements<C>(means),
                      elements<T>(x_grad), elements<T>(residual_grad));
    });
  }
};

}  // namespace

const BatchNormKernels& BatchNormKernels::cpu() { return instance<CpuBatchNorm>; }

}  // namespace wick
