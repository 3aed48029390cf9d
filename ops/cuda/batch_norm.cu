// Batch norm on a GPU: two passes over memory in each direction, with the addition and the activation inside
// them.
#include "wick/ops/cuda/activation.cuh"
#include "wick/ops/cuda/reduce_columns.cuh"
#include "wick/ops/kernels/batch_norm.h"

namespace wick {
namespace cuda {
namespace {

/// A Normalization as kernels take it.
struct Channels {
  explicit Channels(const Normalization& norm)
      : mean(elements<float>(norm.mean)),
        var(elements<float>(norm.var)),
        weight(elements<float>(norm.weight)),
        eps(static_cast<float>(norm.eps)) {}

  __device__ float inverse_deviation(int64_t c) const { return rsqrtf(var[c] + eps); }
  __device__ float scale(int64_t c) const {
    return inverse_deviation(c) * (weight == nullptr ? 1 : weight[c]);
  }

  const float* mean;
  const float* var;
  const float* weight;
  float eps;
};

/// The elements between one row of `x` and the next. Only a slice has any, and its rows are its stretches.
int64_t gap_of(const Tensor& x) { return x.defined() ? row_pitch(x) - x.size(1) : 0; }

struct Moments {
  float count;
  /// Counted from the channel's first value, so that a large mean costs no digits.
  float mean;
  float squared_deviations;
};

/// One pass that is as stable as two: a thread sums about its own first value, and the threads' moments are
/// joined by the rule of Chan, Golub and LeVeque.
template <class T>
struct Statistics {
  using State = Moments;

  __device__ State identity() const { return {0, 0, 0}; }

  __device__ void accumulate(const Columns& columns, State (&states)[octet]) const {
    if (blockIdx.y == 0)
      for_each_item(known, [&](int64_t c) { move_running(c, mean[c], var[c] * rows, rows); });
    float centres[octet] = {};
    float sums[octet] = {};
    float squares[octet] = {};
    int64_t octets = 0;
    int64_t last_length = octet;
    const Operands<T> operands{.first = x, .first_gap = gap};
    columns.for_each_octet<octets_in_flight<T, 1>>(operands, [&](int64_t first, auto& values, auto&) {
      last_length = columns.total - first;
#pragma unroll
      for (int lane = 0; lane < octet; ++lane) {
        if (octets == 0) centres[lane] = values[lane];
        const float deviation = lane < last_length ? values[lane] - centres[lane] : 0;
        sums[lane] += deviation;
        squares[lane] += deviation * deviation;
      }
      ++octets;
    });
    columns.for_each_channel([&](int lane, int64_t c) {
      const auto count = static_cast<float>(lane < last_length ? octets : octets - 1);
      const float offset = sums[lane] / count;
      states[lane] = count == 0
                         ? identity()
                         : State{count, centres[lane] - x[c] + offset, squares[lane] - sums[lane] * offset};
    });
  }

  __device__ State merge(State a, State b) const {
    if (a.count == 0 || b.count == 0) return a.count == 0 ? b : a;
    const float count = a.count + b.count;
    const float distance = b.mean - a.mean;
    const float step = distance * (b.count / count);
    return {count, a.mean + step, a.squared_deviations + b.squared_deviations + distance * step * a.count};
  }

  __device__ void finish(int64_t c, State state) const {
    const float squares = state.squared_deviations < 0 ? 0 : state.squared_deviations;
    mean[known + c] = x[c] + state.mean;
    var[known + c] = squares / state.count;
    if (c == 0 && batches != nullptr) ++*batches;
    move_running(known + c, mean[known + c], squares, state.count);
  }

  __device__ void move_running(int64_t c, float centre, float squares, float count) const {
    if (running_mean == nullptr) return;
    running_mean[c] = (1 - momentum) * running_mean[c] + momentum * centre;
    running_var[c] = (1 - momentum) * running_var[c] + momentum * squares / (count - 1);
  }

  const T* x;
  int64_t gap;
  float rows;
  /// The leading channels of the statistics, which x does not have.
  int64_t known;
  float* mean;
  float* var;
  float* running_mean;
  float* running_var;
  int64_t* batches;
  float momentum;
};

__global__ void join_kernel(JoinedStatistics<float> statistics) {
  for_each_item(statistics.channels, [&](int64_t c) { statistics.join(c); });
}

template <class T, bool with_formula>
__global__ void __launch_bounds__(block_threads, column_blocks)
    normalize_kernel(Columns columns, const T* x, int64_t gap, Channels norm, const float* bias,
                     const T* residual, Activator<T, with_formula> activator, T* y) {
  float means[octet];
  float scales[octet];
  float shifts[octet];
  columns.for_each_channel([&](int lane, int64_t c) {
    means[lane] = norm.mean[c];
    scales[lane] = norm.scale(c);
    shifts[lane] = bias == nullptr ? 0 : bias[c];
  });
  const Operands<T> operands{x, residual, nullptr, gap};
  columns.for_each_octet<octets_in_flight<T, 2>>(operands, [&](int64_t first, auto& values, auto& added) {
#pragma unroll
    for (int lane = 0; lane < octet; ++lane)
      values[lane] = (values[lane] - means[lane]) * scales[lane] + shifts[lane] + added[lane];
    activator.apply(values, first);
    store(y, first, columns.total, values);
  });
}

/// Takes a thread's gradients back through a formula, whose input it finds again. A mask is applied as they
/// are loaded.
template <class T, bool with_formula>
struct FormulaGradient {
  __device__ void set_channel(int lane, int64_t c, const Channels& norm, const float* bias) {
    if constexpr (with_formula) {
      scales[lane] = norm.scale(c);
      shifts[lane] = bias == nullptr ? 0 : bias[c];
    }
  }

  __device__ void apply(const Activator<T, with_formula>& activator, const float (&x)[octet],
                        const float (&means)[octet], float (&grad)[octet]) const {
    if constexpr (with_formula) {
      float input[octet];
#pragma unroll
      for (int lane = 0; lane < octet; ++lane)
        input[lane] = (x[lane] - means[lane]) * scales[lane] + shifts[lane];
      activator.differentiate_at(grad, input);
    }
  }

  float scales[octet];
  float shifts[octet];
};

struct SumPair {
  float plain;
  float centred;
};

template <class T, bool with_formula>
struct GradientSums {
  using State = SumPair;

  __device__ State identity() const { return {0, 0}; }

  __device__ void accumulate(const Columns& columns, State (&states)[octet]) const {
    float centres[octet];
    FormulaGradient<T, with_formula> formula;
    columns.for_each_channel([&](int lane, int64_t c) {
      formula.set_channel(lane, c, norm, bias);
      centres[lane] = norm.mean[c];
      states[lane] = identity();
    });
    const Operands<T> operands{grad, x, activator.mask, 0, gap};
    columns.for_each_octet<octets_in_flight<T, 2>>(operands, [&](int64_t /*first*/, auto& g, auto& values) {
      formula.apply(activator, values, centres, g);
#pragma unroll
      for (int lane = 0; lane < octet; ++lane)
        states[lane] = merge(states[lane], {g[lane], g[lane] * (values[lane] - centres[lane])});
    });
  }

  __device__ State merge(State a, State b) const { return {a.plain + b.plain, a.centred + b.centred}; }

  __device__ void finish(int64_t c, State sums) const {
    const float normalized = sums.centred * norm.inverse_deviation(c);
    bias_grad.put(c, sums.plain);
    weight_grad.put(c, normalized);
    means[c] = sums.plain / rows;
    means[channels + c] = normalized / rows;
  }

  const T* grad;
  Activator<T, with_formula> activator;
  const float* bias;
  const T* x;
  int64_t gap;
  Channels norm;
  float* means;
  Sink weight_grad;
  Sink bias_grad;
  int64_t channels;
  float rows;
};

/// The input's gradient as its kernel takes it.
template <class T>
struct InputGradient {
  explicit InputGradient(const GradOut& out)
      : data(elements<T>(out.tensor)), gap(gap_of(out.tensor)), accumulate(out.accumulate) {}

  T* data;
  int64_t gap;
  bool accumulate;
};

template <class T, bool with_formula>
__global__ void __launch_bounds__(block_threads, column_blocks)
    input_gradient_kernel(Columns columns, const T* grad, Activator<T, with_formula> activator,
                          const float* bias, const T* x, int64_t gap, Channels norm, const float* sum_means,
                          InputGradient<T> x_grad, T* residual_grad) {
  float means[octet];
  float scales[octet];
  float offsets[octet];
  float slopes[octet];
  FormulaGradient<T, with_formula> formula;
  const bool from_batch = sum_means != nullptr && x_grad.data != nullptr;
  columns.for_each_channel([&](int lane, int64_t c) {
    formula.set_channel(lane, c, norm, bias);
    scales[lane] = norm.scale(c);
    means[lane] = from_batch || with_formula ? norm.mean[c] : 0;
    offsets[lane] = from_batch ? sum_means[c] : 0;
    slopes[lane] = from_batch ? sum_means[columns.channels + c] * norm.inverse_deviation(c) : 0;
  });
  const bool reads_x = from_batch || with_formula;
  const Operands<T> operands{grad, reads_x ? x : nullptr, activator.mask, 0, reads_x ? gap : 0};
  T* out = x_grad.data + columns.first_stretch() * x_grad.gap;
  columns.for_each_octet<octets_in_flight<T, 2>>(operands, [&](int64_t first, auto& g, auto& values) {
    formula.apply(activator, values, means, g);
    if (residual_grad != nullptr) store(residual_grad, first, columns.total, g);
    if (x_grad.data == nullptr) return;
#pragma unroll
    for (int lane = 0; lane < octet; ++lane)
      values[lane] =
          (g[lane] - offsets[lane] - (from_batch ? values[lane] - means[lane] : 0) * slopes[lane]) *
          scales[lane];
    if (x_grad.accumulate) {
      load(out, first, columns.total, g);
#pragma unroll
      for (int lane = 0; lane < octet; ++lane) values[lane] += g[lane];
    }
    store(out, first, columns.total, values);
    out += columns.stretch_step() * x_grad.gap;
  });
}

Columns columns_of(const Tensor& x) { return {x.numel(), x.size(1)}; }

struct CudaBatchNorm final : BatchNormKernels {
  void statistics(const Tensor& x, const Tensor& mean, const Tensor& var,
                  const RunningStatistics& running) const override {
    const int64_t rows = x.numel() / x.size(1);
    visit_real(x.dtype(), [&]<class T>() {
      reduce_columns("batch_norm_statistics", x.device(), x.numel(), x.size(1),
                     Statistics<T>{elements<T>(x), gap_of(x), static_cast<float>(rows),
                                   mean.numel() - x.size(1), elements<float>(mean), elements<float>(var),
                                   elements<float>(running.mean), elements<float>(running.var),
                                   elements<int64_t>(running.batches), static_cast<float>(running.momentum)});
    });
  }

  void join_statistics(const Tensor& parts, const Normalization& norm, const RunningStatistics& running,
                       const Tensor& share) const override {
    launch("batch_norm_join", parts.device(), norm.mean.numel(), join_kernel,
           JoinedStatistics<float>(parts, norm, running, share));
  }

  void normalize(const Tensor& x, const Normalization& norm, const Epilogue& epilogue,
                 const Tensor& y) const override {
    const Columns columns = columns_of(x);
    visit_activator(x.dtype(), epilogue, [&]<class T, bool with_formula>() {
      launch_grid("batch_norm", x.device(), columns.grid(x.device()), normalize_kernel<T, with_formula>,
                  columns, elements<T>(x), gap_of(x), Channels(norm), elements<float>(epilogue.bias),
                  elements<T>(epilogue.residual), Activator<T, with_formula>(epilogue), elements<T>(y));
    });
  }

  void gradient_sums(const Tensor& grad, const Epilogue& epilogue, const Tensor& x, const Normalization& norm,
                     const Tensor& means, const GradOut& weight_grad,
                     const GradOut& bias_grad) const override {
    const int64_t rows = x.numel() / x.size(1);
    visit_activator(x.dtype(), epilogue, [&]<class T, bool with_formula>() {
      reduce_columns("batch_norm_gradient_sums", x.device(), x.numel(), x.size(1),
                     GradientSums<T, with_formula>{elements<T>(grad), Activator<T, with_formula>(epilogue),
                                                   elements<float>(epilogue.bias), elements<T>(x), gap_of(x),
                                                   Channels(norm), elements<float>(means), Sink(weight_grad),
                                                   Sink(bias_grad), x.size(1), static_cast<float>(rows)});
    });
  }

  void input_gradient(const Tensor& grad, const Epilogue& epilogue, const Tensor& x,
                      const Normalization& norm, const Tensor& means, const GradOut& x_grad,
                      const Tensor& residual_grad) const override {
    const Columns columns = columns_of(grad);
    visit_activator(grad.dtype(), epilogue, [&]<class T, bool with_formula>() {
      launch_grid("batch_norm_backward", grad.device(), columns.grid(grad.device()),
                  input_gradient_kernel<T, with_formula>, columns, elements<T>(grad),
                  Activator<T, with_formula>(epilogue), elements<float>(epilogue.bias), elements<T>(x),
                  gap_of(x), Channels(norm), elements<float>(means), InputGradient<T>(x_grad),
                  elements<T>(residual_grad));
    });
  }
};

}  // namespace
}  // namespace cuda

const BatchNormKernels& BatchNormKernels::cuda() { return instance<cuda::CudaBatchNorm>; }

}  // namespace wick
