// Group-norm kernels. A group is a layer norm's row whose elements lie apart in a channels-last sample. So
// each direction sums every channel, joins the sums of each group, and then maps every channel.
#pragma once

#include "wick/ops/kernels/row_norm.h"
#include "wick/tensor/layout.h"

namespace wick {

/// Dense tensors in the input's compute type.
struct GroupNormalization {
  double eps;
  Tensor weight;  ///< [C], or undefined.
  /// [N, groups, row_statistics_length]. The forward pass fills it.
  Tensor statistics;
};

/// The steps between the passes over memory, for every back end. Groups and channels are numbered through the
/// whole batch.
template <class C>
struct Groups {
  /// Memory for `maps` and `sums`.
  static Tensor scratch_for(const Tensor& x) {
    return allocate({x.size(0), x.size(1), sizeof(LinearMap<C>) + sizeof(RowSums<C>)}, DType::uint8,
                    x.device());
  }

  Groups(const GroupNormalization& norm, const Tensor& x, const Tensor& scratch)
      : samples(x.size(0)),
        channels(x.size(1)),
        pixels(x.numel() / (samples * channels)),
        per_sample(norm.statistics.size(1)),
        width(channels / per_sample),
        rule{RowNorm::Kind::layer, pixels * width, norm.eps},
        weight(elements<C>(norm.weight)),
        statistics(elements<RowStatistics<C>>(norm.statistics)),
        maps(elements<LinearMap<C>>(scratch)),
        sums(reinterpret_cast<RowSums<C>*>(maps + samples * channels)) {}

  /// Takes the mean of a few elements as the centre, so that a large mean cannot cancel a small variance.
  template <class T>
  WICK_HOST_DEVICE void find_centre(const T* x, int64_t group) const {
    constexpr int64_t picks = 16;
    const T* first = x + group / per_sample * pixels * channels + group % per_sample * width;
    C sum = 0;
    for (int64_t i = 0; i < picks; ++i)
      sum += first[(2 * i + 1) * pixels / (2 * picks) * channels + i * width / picks];
    statistics[group].centre = sum / picks;
  }

  WICK_HOST_DEVICE C centre_of(int64_t channel) const { return statistics[channel / width].centre; }

  /// From the sums of x - centre and of its square, finds the statistics and the maps from x to y.
  WICK_HOST_DEVICE void join_forward(int64_t group, const C* bias) const {
    RowSums<C> total{};
    for (int64_t i = 0; i < width; ++i) total = total + sums[group * width + i];
    const RowStatistics<C> row = rule.statistics(statistics[group].centre, total);
    statistics[group] = row;
    const int64_t first = group % per_sample * width;
    for (int64_t i = 0; i < width; ++i) {
      const C gain = weight_of(first + i);
      maps[group * width + i] = {row.centre, 0, row.scale * gain,
                                 row.shift * gain + (bias == nullptr ? 0 : bias[first + i])};
    }
  }

  /// From the sums of y's gradient and of its product with x - centre, finds the maps to x's gradient. It
  /// leaves the sums of the product with the normalised x.
  WICK_HOST_DEVICE void join_backward(int64_t group) const {
    const RowStatistics<C> row = statistics[group];
    const int64_t first = group % per_sample * width;
    RowSums<C> total{};
    for (int64_t i = 0; i < width; ++i) {
      RowSums<C>& own = sums[group * width + i];
      own.products = own.products * row.scale + own.plain * row.shift;
      total = total + RowSums<C>{own.plain * weight_of(first + i), own.products * weight_of(first + i)};
    }
    LinearMap<C> map = rule.gradient(row, total);
    for (int64_t i = 0; i < width; ++i) {
      map.by_gradient = row.scale * weight_of(first + i);
      maps[group * width + i] = map;
    }
  }

  /// The gradients of the bias and the weight at `c`, once every group is joined.
  WICK_HOST_DEVICE RowSums<C> sums_over_samples(int64_t c) const {
    RowSums<C> total{};
    for (int64_t sample = 0; sample < samples; ++sample) total = total + sums[sample * channels + c];
    return total;
  }

  WICK_HOST_DEVICE C weight_of(int64_t c) const { return weight == nullptr ? 1 : weight[c]; }

  int64_t samples;
  int64_t channels;
  int64_t pixels;
  /// The groups in a sample, and the channels in a group.
  int64_t per_sample;
  int64_t width;
  RowNorm rule;
  const C* weight;
  RowStatistics<C>* statistics;
  /// One of each for every channel. The forward pass's maps take a gradient of 0.
  LinearMap<C>* maps;
  RowSums<C>* sums;
};

/// Inputs, results and their gradients are dense, channels-last [N, C, ...] of one type, and never empty.
struct GroupNormKernels : KernelFamily {
  static const GroupNormKernels& cpu();
  static const GroupNormKernels& cuda();

  /// `bias` is like the weight.
  virtual void forward(const GroupNormalization& norm, const Tensor& x, const Tensor& bias,
                       const Tensor& y) const = 0;
  virtual void backward(const GroupNormalization& norm, const Tensor& grad, const Tensor& x,
                        const NormGradients& out) const = 0;
};

}  // namespace wick
