// Batch norm folded into a 1x1 convolution. For an input a and a weight W, the convolution's result has the
// mean W mean(a), and the covariance P = W cov(a) with a. Its variance is the diagonal of P W'.
#include "wick/ops/cuda/epilogue.h"
#include "wick/ops/cuda/group.cuh"
#include "wick/ops/cuda/matmul.h"
#include "wick/ops/cuda/reduce_columns.cuh"
#include "wick/ops/kernels/conv_batch_norm.h"
#include "wick/tensor/view.h"

namespace wick {
namespace cuda {
namespace {

/// The sizes of a channels-last image, with its channels in octets.
struct Image {
  explicit Image(const Tensor& x) : height(x.size(2)), width(x.size(3)), octets(x.size(1) / octet) {}

  int64_t height;
  int64_t width;
  int64_t octets;
};

/// `from` is the larger image if the kernel `picks`, and otherwise `to` is.
template <bool picks>
__global__ void stride_kernel(int64_t octets, const BFloat16* from, Image source, Size2d stride, BFloat16* to,
                              Image target) {
  for_each_item(octets, [&](int64_t item) {
    const int64_t pixel = item / target.octets;
    const int64_t line = pixel / target.width;
    const int64_t image = line / target.height;
    const int64_t row = line - image * target.height;
    const int64_t column = pixel - line * target.width;
    const int64_t source_row = picks ? row * stride.height : row / stride.height;
    const int64_t source_column = picks ? column * stride.width : column / stride.width;
    float values[octet] = {};
    if (picks || (source_row * stride.height == row && source_column * stride.width == column)) {
      const int64_t source_pixel = (image * source.height + source_row) * source.width + source_column;
      const int64_t first = (item + (source_pixel - pixel) * target.octets) * octet;
      load(from, first, first + octet, values);
    }
    store(to, item * octet, octets * octet, values);
  });
}

template <bool picks>
void launch_stride(const char* name, const Tensor& from, Size2d stride, const Tensor& to) {
  const int64_t octets = to.numel() / octet;
  launch(name, to.device(), octets, stride_kernel<picks>, octets, elements<BFloat16>(from), Image(from),
         stride, elements<BFloat16>(to), Image(to));
}

/// The sums of the columns of `x`, taken through `mask` and copied to `masked` if those are given.
struct MaskedSums {
  using State = float;

  __device__ State identity() const { return 0; }

  __device__ void accumulate(const Columns& columns, State (&states)[octet]) const {
#pragma unroll
    for (State& state : states) state = 0;
    columns.for_each_octet<octets_in_flight<BFloat16, 1>>(Operands<BFloat16>{x, nullptr, mask},
                                                          [&](int64_t first, auto& values, auto&) {
                                                            if (masked != nullptr)
                                                              store(masked, first, columns.total, values);
#pragma unroll
                                                            for (int lane = 0; lane < octet; ++lane)
                                                              states[lane] += values[lane];
                                                          });
  }

  __device__ State merge(State a, State b) const { return a + b; }
  __device__ void finish(int64_t c, State sum) const { sums[c] = sum; }

  const BFloat16* x;
  const uint8_t* mask;
  BFloat16* masked;
  float* sums;
};

/// The means of the input's channels. The same launch finds the means of their products, from those of the
/// parts.
struct InputMoments : MaskedSums {
  __device__ void accumulate(const Columns& columns, State (&states)[octet]) const {
    const int64_t size = columns.channels * columns.channels;
    const int64_t block = int64_t{blockIdx.y} * gridDim.x + blockIdx.x;
    for (int64_t i = block * block_threads + threadIdx.x; i < size;
         i += int64_t{gridDim.x} * gridDim.y * block_threads) {
      float sum = 0;
#pragma unroll 8
      for (int64_t part = 0; part < parts; ++part) sum += products_of_parts[part * size + i];
      mean_products[i] = sum / rows;
    }
    MaskedSums::accumulate(columns, states);
  }

  __device__ void finish(int64_t c, State sum) const { sums[c] = sum / rows; }

  const float* products_of_parts;
  int64_t parts;
  float* mean_products;
  float rows;
};

/// What both directions need of a FoldedConv, as kernels take it. A warp works on each filter.
struct Filters {
  explicit Filters(const FoldedConv& conv)
      : count(conv.weight.size(0)),
        channels(conv.weight.size(1)),
        rows(static_cast<float>(conv.input.size(0))),
        weight(elements<BFloat16>(conv.weight)),
        input_mean(elements<float>(conv.input_mean)),
        covariance(elements<float>(conv.covariance)),
        inverse_deviation(elements<float>(conv.inverse_deviation)),
        scale(elements<float>(conv.scale)) {}

  template <class Term>
  __device__ float sum(const Term& term) const {
    return sum_row<warp_threads>(channels, term);
  }

  int64_t count;
  int64_t channels;
  float rows;
  const BFloat16* weight;
  const float* input_mean;
  float* covariance;
  float* inverse_deviation;
  float* scale;
};

/// Fills filter k's row of the covariance, and returns the variance of its result.
__device__ __forceinline__ float find_variance(const Filters& filters, int64_t k,
                                               const float* mean_products) {
  const int64_t channels = filters.channels;
  const BFloat16* const weight = filters.weight + k * channels;
  const float variance = sum_row<warp_threads>(channels / octet, [&](int64_t pack) {
    const int64_t first = pack * octet;
    float means[octet];
    load(filters.input_mean, first, channels, means);
    float sums[octet] = {};
#pragma unroll 8
    for (int64_t c = 0; c < channels; ++c) {
      const auto products =
          *reinterpret_cast<const Pack<float, octet>*>(mean_products + c * channels + first);
#pragma unroll
      for (int lane = 0; lane < octet; ++lane)
        sums[lane] += weight[c] * fmaf(-filters.input_mean[c], means[lane], products.values[lane]);
    }
    store(filters.covariance + k * channels, first, channels, sums);
    float share = 0;
#pragma unroll
    for (int lane = 0; lane < octet; ++lane) share += sums[lane] * weight[first + lane];
    return share;
  });
  return variance < 0 ? 0 : variance;
}

struct Folding {
  const float* mean_products;
  const float* norm_weight;
  const float* norm_bias;
  float eps;
  float* running_mean;
  float* running_var;
  int64_t* batches;
  float momentum;
  BFloat16* folded;
  BFloat16* shift;
  /// It is null, or `remainder` itself.
  const BFloat16* remainder_so_far;
  BFloat16* remainder;
};

__global__ void fold_kernel(Filters filters, Folding to) {
  for_each_item<warp_threads>(filters.count, [&](int64_t k) {
    const int64_t row = k * filters.channels;
    const auto term_of_mean = [&](int64_t c) { return filters.weight[row + c] * filters.input_mean[c]; };
    const float mean = filters.sum(term_of_mean);
    const float variance = find_variance(filters, k, to.mean_products);
    // A variance this far below the squared means is lost in the rounding of the products' sums. It would be
    // lost in a bfloat16 result too. The floor keeps such a channel from being scaled up, and lets NaN pass.
    const float least =
        0x1p-16F * (mean * mean + filters.sum([&](int64_t c) { return term_of_mean(c) * term_of_mean(c); }));
    const float inverse_deviation = rsqrtf((variance < least ? least : variance) + to.eps);
    const float scale = inverse_deviation * (to.norm_weight == nullptr ? 1 : to.norm_weight[k]);
    // The mean that is taken off is that of the rounded filter, so the result's own mean is exact.
    const float folded_mean = filters.sum([&](int64_t c) {
      const BFloat16 folded(scale * filters.weight[row + c]);
      to.folded[row + c] = folded;
      return folded * filters.input_mean[c];
    });
    if (threadIdx.x % warp_threads != 0) return;

    filters.inverse_deviation[k] = inverse_deviation;
    filters.scale[k] = scale;
    const float shift = (to.norm_bias == nullptr ? 0 : to.norm_bias[k]) - folded_mean;
    const BFloat16 rounded_shift(shift);
    to.shift[k] = rounded_shift;
    to.remainder[k] = BFloat16(shift - rounded_shift +
                               (to.remainder_so_far == nullptr ? 0 : convert<float>(to.remainder_so_far[k])));
    if (k == 0 && to.batches != nullptr) ++*to.batches;
    if (to.running_mean == nullptr) return;
    const float unbiased = variance * (filters.rows / (filters.rows - 1));
    to.running_mean[k] = (1 - to.momentum) * to.running_mean[k] + to.momentum * mean;
    to.running_var[k] = (1 - to.momentum) * to.running_var[k] + to.momentum * unbiased;
  });
}

/// `products` [K, C] is the gradient's transpose times the input. Through the batch's statistics, each
/// channel of the convolution's result gets a gradient that is affine in the input. Its row of `affine`
/// [K, C + 8] gets the C slopes, the offset and zeros.
__global__ void parameter_gradients_kernel(Filters filters, const float* products, const float* sums,
                                           Sink weight_grad, Sink norm_weight_grad, Sink norm_bias_grad,
                                           BFloat16* affine) {
  for_each_item<warp_threads>(filters.count, [&](int64_t k) {
    const int64_t row = k * filters.channels;
    const int64_t affine_row = k * (filters.channels + octet);
    const float sum = sums[k];
    const float scale = filters.scale[k];
    const float inverse_deviation = filters.inverse_deviation[k];
    const auto centred = [&](int64_t c) { return fmaf(-sum, filters.input_mean[c], products[row + c]); };
    const float normalized =
        inverse_deviation * filters.sum([&](int64_t c) { return filters.weight[row + c] * centred(c); });
    const float pull = normalized * inverse_deviation;
    const float at_mean = filters.sum([&](int64_t c) {
      weight_grad.put(row + c, scale * (centred(c) - pull * filters.covariance[row + c]));
      const BFloat16 slope(-scale * (pull / filters.rows) * filters.weight[row + c]);
      affine[affine_row + c] = slope;
      return slope * filters.input_mean[c];
    });
    const int64_t lane = threadIdx.x % warp_threads;
    if (lane < octet)
      affine[affine_row + filters.channels + lane] =
          BFloat16(lane == 0 ? -scale * (sum / filters.rows) - at_mean : 0);
    if (lane != 0) return;
    norm_weight_grad.put(k, normalized);
    norm_bias_grad.put(k, sum);
  });
}

Tensor transposed(const Tensor& x) { return view::transpose(x, -1, -2); }

void multiply(const Tensor& a, const Tensor& b, const GradOut& out, const Tensor& bias = {}) {
  product(view::unsqueeze(a, 0), view::unsqueeze(b, 0), bias,
          {view::unsqueeze(out.tensor, 0), out.accumulate});
}

/// `y` [R, K] gets the term's normalised result, less a remainder for each channel: the part of the shift
/// that one bfloat16 cannot hold. That goes to `remainder` [K], also in bfloat16.
void normalize(const FoldedTerm& term, const Tensor& y, const GradOut& remainder) {
  const auto& [conv, norm, running, mean_products] = term;
  const Filters filters(conv);
  const Tensor shift = allocate({filters.count}, DType::bfloat16, y.device());
  launch("conv_batch_norm_fold", y.device(), filters.count * warp_threads, fold_kernel, filters,
         Folding{elements<float>(mean_products), elements<float>(norm.weight), elements<float>(norm.bias),
                 static_cast<float>(norm.eps), elements<float>(running.mean), elements<float>(running.var),
                 elements<int64_t>(running.batches), static_cast<float>(running.momentum),
                 elements<BFloat16>(conv.folded), elements<BFloat16>(shift),
                 elements<BFloat16>(remainder.accumulate ? remainder.tensor : Tensor()),
                 elements<BFloat16>(remainder.tensor)});
  multiply(conv.input, transposed(conv.folded),
           {view::strided(y, {conv.input.size(0), filters.count}, {filters.count, 1})}, shift);
}

struct CudaStride final : StrideKernels {
  void subsample(const Tensor& x, Size2d stride, const Tensor& picked) const override {
    launch_stride<true>("conv_batch_norm_subsample", x, stride, picked);
  }

  void spread(const Tensor& picked, Size2d stride, const Tensor& x) const override {
    launch_stride<false>("conv_batch_norm_spread", picked, stride, x);
  }
};

struct CudaConvBatchNorm final : ConvBatchNormKernels {
  // The moments are the mean product of each two channels. The host does not wait to judge them.
  bool find_moments(const FoldedTerm& term) const override {
    const FoldedConv& conv = term.conv;
    const Device device = conv.input.device();
    const int64_t rows = conv.input.size(0);
    const int64_t channels = conv.input.size(1);
    const int64_t parts = count_moment_parts(rows, channels);
    const Tensor input = view::reshape(conv.input, {parts, rows / parts, channels});
    const Tensor products = allocate({parts, channels, channels}, DType::float32, device);
    product(transposed(input), input, {}, {products});
    reduce_columns(
        "conv_batch_norm_moments", device, input.numel(), channels,
        InputMoments{{elements<BFloat16>(input), nullptr, nullptr, elements<float>(conv.input_mean)},
                     elements<float>(products),
                     parts,
                     elements<float>(term.moments),
                     static_cast<float>(rows)});
    return true;
  }

  void forward(std::span<const FoldedTerm> terms, const Epilogue& epilogue, const Tensor& y) const override {
    Epilogue rest = epilogue;
    rest.bias = allocate({y.size(1)}, DType::bfloat16, y.device());
    normalize(terms[0], y, {rest.bias});
    if (terms.size() > 1) {
      rest.residual = allocate_like(y, DType::bfloat16);
      normalize(terms[1], rest.residual, {rest.bias, true});
    }
    // cuBLASLt could add the residual and apply a ReLU, but it does not promise to keep a NaN.
    apply_epilogue(y, rest, y);
  }

  void gradient_sums(const Tensor& grad, const Epilogue& epilogue, const Tensor& out,
                     const Tensor& sums) const override {
    reduce_columns("conv_batch_norm_gradient_sums", grad.device(), grad.numel(), sums.numel(),
                   MaskedSums{elements<BFloat16>(grad), elements<uint8_t>(epilogue.mask()),
                              elements<BFloat16>(out), elements<float>(sums)});
  }

  void backward(const FoldedConv& conv, const Tensor& grad, const Tensor& sums,
                const FoldedConvGradients& out) const override {
    const Device device = grad.device();
    const Filters filters(conv);
    const int64_t channels = filters.channels;
    const Tensor products = allocate(conv.weight.shape(), DType::float32, device);
    multiply(transposed(grad), conv.input, {products});
    const Tensor affine = allocate({filters.count, channels + octet}, DType::bfloat16, device);
    launch("conv_batch_norm_backward", device, filters.count * warp_threads, parameter_gradients_kernel,
           filters, elements<float>(products), elements<float>(sums), Sink(out.weight), Sink(out.norm_weight),
           Sink(out.norm_bias), elements<BFloat16>(affine));
    if (!out.input.defined()) return;

    const Tensor map = allocate({channels + octet, channels}, DType::bfloat16, device);
    multiply(transposed(affine), conv.weight, {map});
    // The small term goes first. If it were added to a rounded sum, it would be rounded away in every row.
    multiply(conv.input, view::slice(map, 0, 0, channels), {out.input}, view::select(map, 0, channels));
    multiply(grad, conv.folded, {out.input, true});
  }
};

}  // namespace
}  // namespace cuda

const ConvBatchNormKernels& ConvBatchNormKernels::cuda() { return instance<cuda::CudaConvBatchNorm>; }

const StrideKernels& StrideKernels::cuda() { return instance<cuda::CudaStride>; }

}  // namespace wick
