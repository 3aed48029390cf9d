// Batch-norm kernels. Each direction is a reduction and then a map, apart so that ranks can join their sums
// between.
#pragma once

#include "wick/ops/kernels/epilogue.h"
#include "wick/tensor/element_types.h"
#include "wick/tensor/layout.h"

namespace wick {

/// Dense [C] tensors in the input's compute type.
struct Normalization {
  Tensor mean;
  /// The biased variance.
  Tensor var;
  double eps;
  Tensor weight;  ///< May be undefined.
};

/// Either both statistics are defined or neither is.
struct RunningStatistics {
  Tensor mean;
  Tensor var;
  double momentum;
  /// One int64, to which each call adds 1. May be undefined.
  Tensor batches{};
};

/// Where a backward pass puts its results. Any of them may be unwanted.
struct BatchNormGradients {
  bool need_sums(bool training) const { return (training && x.wanted()) || weight.wanted() || bias.wanted(); }
  bool need_map() const { return x.wanted() || residual.defined(); }

  GradOut weight;
  GradOut bias;
  GradOut x{};
  Tensor residual{};
};

/// The elements from one row of channels to the next, in a channels-last [N, C, ...].
int64_t row_pitch(const Tensor& x);
/// Whether `x` is dense and channels-last, or a slice of the channels of such a tensor at multiples of 16.
bool is_in_rows(const Tensor& x);
/// `x` if it is_in_rows(), and otherwise a copy that is.
Tensor as_rows(const Tensor& x);

/// The statistics of a batch from those of its parts. Distances between means are squared, and never the
/// means themselves, so that a large mean cannot cancel a small variance.
template <class T>
struct JoinedStatistics {
  JoinedStatistics(const Tensor& parts, const Normalization& norm, const RunningStatistics& running,
                   const Tensor& share)
      : parts(elements<T>(parts)),
        part_count(parts.size(0)),
        channels(norm.mean.numel()),
        mean(elements<T>(norm.mean)),
        var(elements<T>(norm.var)),
        running_mean(elements<T>(running.mean)),
        running_var(elements<T>(running.var)),
        batches(elements<int64_t>(running.batches)),
        momentum(static_cast<T>(running.momentum)),
        share(elements<T>(share)) {}

  WICK_HOST_DEVICE void join(int64_t c) const {
    T total = 0;
    T centre = 0;
    T squares = 0;
    for (int64_t index = 0; index < part_count; ++index) {
      const T* part = parts + index * (2 * channels + 1);
      const T count = part[2 * channels];
      if (count == 0) continue;
      const T distance = part[c] - centre;
      const T step = distance * (count / (total + count));
      squares += part[channels + c] * count + distance * total * step;
      centre += step;
      total += count;
    }
    mean[c] = centre;
    var[c] = total == 0 ? 0 : squares / total;
    if (c == 0 && batches != nullptr) ++*batches;
    if (c == 0 && total > 0) *share /= total;
    if (running_mean == nullptr || total < 2) return;
    running_mean[c] = (1 - momentum) * running_mean[c] + momentum * centre;
    running_var[c] = (1 - momentum) * running_var[c] + momentum * squares / (total - 1);
  }

  const T* parts;
  int64_t part_count;
  int64_t channels;
  T* mean;
  T* var;
  T* running_mean;
  T* running_var;
  int64_t* batches;
  T momentum;
  T* share;
};

/// Inputs, results and their gradients are dense, channels-last [N, C, ...], and never empty. But x,
/// and a gradient of x that is added to, may be any slice that is_in_rows(). The other tensors are dense and
/// in the compute type. The backward pass gets the forward one's `epilogue`, less its residual. An activation
/// with a formula saves nothing, since its input is found again from x and the bias; it excludes a residual.
struct BatchNormKernels : KernelFamily {
  static const BatchNormKernels& cpu();
  static const BatchNormKernels& cuda();
  static const BatchNormKernels* cudnn(const Tensor& x, const Normalization& norm, const Epilogue& epilogue);

  /// Finds `mean` and the biased `var`, and moves `running` towards the mean and the unbiased variance. Where
  /// these are longer than x has channels, x has the last, and `mean` and `var` hold the others already.
  virtual void statistics(const Tensor& x, const Tensor& mean, const Tensor& var,
                          const RunningStatistics& running) const = 0;
  /// The same for a batch in `parts` [P, 2 C + 1], each a mean, a biased variance and a count of values.
  /// Divides the one element of `share` by the total count.
  virtual void join_statistics(const Tensor& parts, const Normalization& norm,
                               const RunningStatistics& running, const Tensor& share) const = 0;
  /// y = epilogue((x - mean) / sqrt(var + eps) * weight).
  virtual void normalize(const Tensor& x, const Normalization& norm, const Epilogue& epilogue,
                         const Tensor& y) const = 0;

  /// With g the gradient before the activation, fills `means` [2, C] with the means of g and of g times the
  /// normalised x. The sums behind them are the gradients of the bias and the weight.
  virtual void gradient_sums(const Tensor& grad, const Epilogue& epilogue, const Tensor& x,
                             const Normalization& norm, const Tensor& means, const GradOut& weight_grad,
                             const GradOut& bias_grad) const = 0;
  /// `means` is undefined if the statistics did not come from the batch. The residual's gradient is g. Either
  /// result may be undefined, or be `grad` itself; `residual_grad` always is undefined without a mask.
  virtual void input_gradient(const Tensor& grad, const Epilogue& epilogue, const Tensor& x,
                              const Normalization& norm, const Tensor& means, const GradOut& x_grad,
                              const Tensor& residual_grad) const = 0;

  // Whole passes, for a library that does not offer their halves.

  /// Fills `norm.mean` and `norm.var` in whatever form this implementation's backward() reads them.
  virtual void forward_training(const Tensor& x, const Normalization& norm, const RunningStatistics& running,
                                const Epilogue& epilogue, const Tensor& y) const {
    statistics(x, norm.mean, norm.var, running);
    normalize(x, norm, epilogue, y);
  }

  virtual void backward(bool training, const Tensor& grad, const Epilogue& epilogue, const Tensor& x,
                        const Normalization& norm, const BatchNormGradients& out) const {
    Tensor means;
    if (out.need_sums(training)) {
      means = allocate({2, x.size(1)}, norm.mean.dtype(), x.device());
      gradient_sums(grad, epilogue, x, norm, means, out.weight, out.bias);
    }
    if (out.need_map())
      input_gradient(grad, epilogue, x, norm, training ? means : Tensor(), out.x, out.residual);
  }
  /// Whether the input's gradient may be `grad` itself, or be added to.
  virtual bool works_in_place() const { return true; }
  /// Whether a ReLU saves its mask. If not, the backward pass finds its input again, as it does a formula's.
  virtual bool needs_mask(bool /*training*/, const Epilogue& /*epilogue*/) const { return true; }
};

}  // namespace wick
