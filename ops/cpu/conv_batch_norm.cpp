// Batch norm folded into a 1x1 convolution, in float32. With an input a and a weight W, the convolution's
// result has the mean W mean(a), and its covariance with a is P = W cov(a). The diagonal of P W' is its
// variance.
#include "wick/ops/kernels/conv_batch_norm.h"

#include <cmath>

#include "wick/ops/cpu/covariance.h"
#include "wick/ops/cpu/lines.h"
#include "wick/ops/cpu/packed_conv.h"
#include "wick/ops/kernels/matmul.h"
#include "wick/ops/kernels/reduce.h"
#include "wick/tensor/view.h"

namespace wick {
namespace cpu {
namespace {

/// A variance is a sum of terms, and is taken from deviations around a mean. Beyond these multiples of it,
/// the terms' squares or the mean's square would leave it about four digits.
constexpr double most_squares = 256;
constexpr double most_mean_square = 4096;

Tensor floats(const Shape& shape) { return allocate(shape, DType::float32, Device::cpu()); }

Tensor transposed(const Tensor& x) { return view::transpose(x, 0, 1); }

void multiply(const Tensor& a, const Tensor& b, const GradOut& out, const Tensor& bias = {}) {
  MatmulKernels::cpu().multiply(view::unsqueeze(a, 0), view::unsqueeze(b, 0), {bias},
                                {view::unsqueeze(out.tensor, 0), out.accumulate});
}

void put(const GradOut& out, float* data, int64_t index, double value) {
  if (data != nullptr) data[index] = static_cast<float>(out.accumulate ? data[index] + value : value);
}

/// A FoldedConv with its elements at hand.
struct Filters {
  explicit Filters(const FoldedConv& conv)
      : count(conv.weight.size(0)),
        channels(conv.weight.size(1)),
        rows(static_cast<double>(conv.input.size(0))),
        weight(elements<float>(conv.weight)),
        input_mean(elements<float>(conv.input_mean)),
        covariance(elements<float>(conv.covariance)),
        inverse_deviation(elements<float>(conv.inverse_deviation)),
        scale(elements<float>(conv.scale)) {}

  /// The sum of filter k times `term(c)`.
  template <class Term>
  double weigh(int64_t k, const Term& term) const {
    double sum = 0;
    for (int64_t c = 0; c < channels; ++c) sum += double{weight[k * channels + c]} * term(c);
    return sum;
  }

  double mean(int64_t k) const {
    return weigh(k, [&](int64_t c) { return input_mean[c]; });
  }

  double variance(int64_t k) const {
    return std::max(weigh(k, [&](int64_t c) { return covariance[k * channels + c]; }), 0.0);
  }

  int64_t count;
  int64_t channels;
  double rows;
  const float* weight;
  const float* input_mean;
  const float* covariance;
  float* inverse_deviation;
  float* scale;
};

/// The input less its means. Products of the input itself would lose digits to those.
Tensor centred_input(const FoldedConv& conv) {
  Tensor result = floats(conv.input.shape());
  const int64_t channels = result.size(1);
  parallel_vectorized(result.size(0), channels,
                      [=, input = elements<float>(conv.input), mean = elements<float>(conv.input_mean),
                       out = elements<float>(result)](int64_t first, int64_t last) {
                        for (int64_t row = first * channels; row < last * channels; row += channels) {
#pragma omp simd
                          for (int64_t c = 0; c < channels; ++c) out[row + c] = input[row + c] - mean[c];
                        }
                      });
  return result;
}

/// Fills the rest of the term's FoldedConv, moves its running statistics, and returns each filter's shift.
std::vector<float> fold(const FoldedTerm& term) {
  const Filters filters(term.conv);
  const float* const norm_weight = elements<float>(term.norm.weight);
  const float* const norm_bias = elements<float>(term.norm.bias);
  float* const folded = elements<float>(term.conv.folded);
  float* const running_mean = elements<float>(term.running.mean);
  float* const running_var = elements<float>(term.running.var);
  if (term.running.batches.defined()) ++*elements<int64_t>(term.running.batches);
  std::vector<float> shifts(filters.count);
  parallel_for(filters.count, 8 * filters.channels, [&](int64_t first, int64_t last) {
    for (int64_t k = first; k < last; ++k) {
      const double mean = filters.mean(k);
      const double variance = filters.variance(k);
      const double inverse_deviation = 1 / std::sqrt(variance + term.norm.eps);
      const auto scale =
          static_cast<float>(inverse_deviation * (norm_weight == nullptr ? 1 : norm_weight[k]));
      filters.inverse_deviation[k] = static_cast<float>(inverse_deviation);
      filters.scale[k] = scale;
      shifts[k] = static_cast<float>((norm_bias == nullptr ? 0 : norm_bias[k]) - scale * mean);
      for (int64_t i = k * filters.channels; i < (k + 1) * filters.channels; ++i)
        folded[i] = scale * filters.weight[i];
      if (running_mean == nullptr) continue;
      const double momentum = term.running.momentum;
      const double unbiased = variance * filters.rows / (filters.rows - 1);
      running_mean[k] = static_cast<float>((1 - momentum) * running_mean[k] + momentum * mean);
      running_var[k] = static_cast<float>((1 - momentum) * running_var[k] + momentum * unbiased);
    }
  });
  return shifts;
}

/// Takes `other` back through a ReLU whose result is `x`, into `out`, and sums that.
struct SumThroughRelu {
  template <class P>
  [[gnu::always_inline]] static void run(const P& at) {
    typename P::Band results;
    typename P::Band grad;
    at.load(results, at.block.x);
    at.load(grad, at.block.other);
    at.map(grad, grad, results,
           [six_from = at.block.six_from](float g, float y) { return y <= 0 || y >= six_from ? 0 : g; });
    at.store(at.block.out, grad);
    at.add_to_sums(grad, grad);
  }
};

struct CpuConvBatchNorm final : ConvBatchNormKernels {
  // The moments are the covariances of the input's channels.
  bool find_moments(const FoldedTerm& term) const override {
    const FoldedConv& conv = term.conv;
    const Filters filters(conv);
    const int64_t channels = filters.channels;
    ReduceKernels::cpu().sum(view::unsqueeze(conv.input, 0), filters.rows, conv.input_mean);
    find_covariance(conv.input, conv.input_mean, term.moments);
    const float* const moments = elements<float>(term.moments);
    multiply(conv.weight, term.moments, {conv.covariance});
    for (int64_t k = 0; k < filters.count; ++k) {
      const double squares = filters.weigh(
          k, [&](int64_t c) { return filters.weight[k * channels + c] * moments[c * channels + c]; });
      const double mean = filters.mean(k);
      const double variance = filters.variance(k) + term.norm.eps;
      // NaN and infinity fail this too.
      if (!(squares < most_squares * variance && mean * mean < most_mean_square * variance)) return false;
    }
    return true;
  }

  bool needs_mask() const override { return false; }

  void forward(std::span<const FoldedTerm> terms, const Epilogue& epilogue, const Tensor& y) const override {
    const FoldedConv& conv = terms.front().conv;
    const std::vector<float> shifts = fold(terms.front());
    const int64_t rows = conv.input.size(0);
    const int64_t channels = conv.input.size(1);
    const auto pointwise = [](int64_t size) { return Window{size, size, 1, 1, 0, 1}; };
    const Tensor line =
        view::strided(conv.input, {1, channels, 1, rows}, {rows * channels, 1, rows * channels, channels});
    const PackedConv& direct = PackedConv::direct();
    direct.convolve({1, channels, y.size(1), 1, pointwise(1), pointwise(rows)}, line,
                    direct.pack(conv.weight),
                    {elements<float>(conv.scale), shifts.data(), elements<float>(epilogue.residual),
                     epilogue.activation, elements<float>(y), y.size(1)},
                    y);
  }

  void gradient_sums(const Tensor& grad, const Epilogue& epilogue, const Tensor& out,
                     const Tensor& sums) const override {
    const int64_t filters = sums.numel();
    if (!out.defined()) {
      const Tensor rows =
          view::strided(grad, {1, grad.numel() / filters, filters}, {grad.numel(), filters, 1});
      return ReduceKernels::cpu().sum(rows, 1, sums);
    }
    const std::vector<double> totals =
        Pass<float>({epilogue.saved, grad, out, {}, {}, epilogue.six_from(DType::float32)}, {})
            .sum(everywhere<SumThroughRelu, float>);
    std::copy_n(totals.begin(), filters, elements<float>(sums));
  }

  /// Through the batch's statistics, each channel of the convolution's result gets a gradient that is affine
  /// in the centred input. Its row of `affine` holds the slopes and then the offset.
  void backward(const FoldedConv& conv, const Tensor& grad, const Tensor& sums,
                const FoldedConvGradients& out) const override {
    const Filters filters(conv);
    const int64_t channels = filters.channels;
    const Tensor products = floats(conv.weight.shape());
    const Tensor centred = centred_input(conv);
    multiply(transposed(grad), centred, {products});
    // What rounding has left of the means would otherwise count once for each row.
    const Tensor leftover = floats({channels});
    ReduceKernels::cpu().sum(view::unsqueeze(centred, 0), filters.rows, leftover);
    const Tensor affine = floats({filters.count, channels + 1});
    const auto for_filters =
        [&, all_sums = elements<float>(sums), all_products = elements<float>(products),
         means = elements<float>(leftover), all_slopes = elements<float>(affine),
         weight = elements<float>(out.weight.tensor), norm_weight = elements<float>(out.norm_weight.tensor),
         norm_bias = elements<float>(out.norm_bias.tensor)](int64_t first, int64_t last) {
          for (int64_t k = first; k < last; ++k) {
            const int64_t row = k * channels;
            const double sum = all_sums[k];
            const double scale = filters.scale[k];
            const auto product = [&](int64_t c) { return all_products[row + c] - sum * means[c]; };
            const double normalized = filters.inverse_deviation[k] * filters.weigh(k, product);
            const double pull = normalized * filters.inverse_deviation[k];
            const double slope = -scale * pull / filters.rows;
            float* const slopes = all_slopes + k * (channels + 1);
            for (int64_t c = 0; c < channels; ++c) {
              put(out.weight, weight, row + c, scale * (product(c) - pull * filters.covariance[row + c]));
              slopes[c] = static_cast<float>(slope * filters.weight[row + c]);
            }
            slopes[channels] = static_cast<float>(-scale * sum / filters.rows);
            put(out.norm_weight, norm_weight, k, normalized);
            put(out.norm_bias, norm_bias, k, sum);
          }
        };
    parallel_for(filters.count, 16 * channels, for_filters);
    if (!out.input.defined()) return;

    const Tensor map = floats({channels + 1, channels});
    multiply(transposed(affine), conv.weight, {map});
    // The slopes' map is symmetric, and the kernel that adds a bias takes its transpose.
    multiply(centred, transposed(view::slice(map, 0, 0, channels)), {out.input},
             view::select(map, 0, channels));
    multiply(grad, conv.folded, {out.input, true});
  }
};

}  // namespace
}  // namespace cpu

const ConvBatchNormKernels& ConvBatchNormKernels::cpu() { return instance<cpu::CpuConvBatchNorm>; }

}  // namespace wick
