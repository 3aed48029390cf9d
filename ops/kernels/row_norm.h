// The kernels that normalise each row of a tensor by itself, and their maths for every back end. Layer norm,
// RMS norm and normalize() differ only in how a row's sums become its statistics.
#pragma once

#include <cmath>

#include "wick/tensor/element_types.h"

namespace wick {

/// The sum of some terms, and the sum of their products with others.
template <class C>
struct RowSums {
  C plain;
  C products;

  WICK_HOST_DEVICE RowSums operator+(RowSums other) const {
    return {plain + other.plain, products + other.products};
  }
};

template <class C>
struct alignas(4 * sizeof(C)) RowStatistics {
  /// Any value near the mean. `shift` makes up the rest, so a large mean costs no digits.
  C centre;
  C scale;
  C shift;
  /// The factor of the gradient that reaches the row through `scale`.
  C feedback;

  WICK_HOST_DEVICE C normalized(C x) const { return (x - centre) * scale + shift; }
};

/// The elements of the compute type that hold one RowStatistics.
inline constexpr int64_t row_statistics_length = sizeof(RowStatistics<float>) / sizeof(float);

/// Once the sums of a row are known, each result is linear in its own element x and its own gradient g.
template <class C>
struct LinearMap {
  C centre;
  C by_gradient;
  C by_deviation;
  C constant;

  WICK_HOST_DEVICE C operator()(C g, C x) const {
    return g * by_gradient + ((x - centre) * by_deviation + constant);
  }
};

struct RowNorm {
  enum class Kind : uint8_t { layer, rms, euclidean };
  Kind kind;
  int64_t length;
  double eps;

  /// If not, a row's centre is 0.
  WICK_HOST_DEVICE bool subtracts_mean() const { return kind == Kind::layer; }

  /// `sums` are those of x - centre and of its square.
  template <class C>
  WICK_HOST_DEVICE RowStatistics<C> statistics(C centre, RowSums<C> sums) const {
    const auto epsilon = static_cast<C>(eps);
    if (kind == Kind::euclidean) {
      const C norm = std::sqrt(sums.products);
      return norm < epsilon ? RowStatistics<C>{0, 1 / epsilon, 0, 0} : RowStatistics<C>{0, 1 / norm, 0, 1};
    }
    const C share = 1 / static_cast<C>(length);
    const C offset = subtracts_mean() ? sums.plain * share : 0;
    const C variance = sums.products * share - offset * offset;
    const C scale = 1 / std::sqrt((variance < 0 ? 0 : variance) + epsilon);
    return {centre, scale, -offset * scale, share};
  }

  /// The map to the gradient of x from g, that of the normalised x. `sums` are those of g and of its product
  /// with the normalised x.
  template <class C>
  WICK_HOST_DEVICE LinearMap<C> gradient(const RowStatistics<C>& row, RowSums<C> sums) const {
    const C through_scale = -sums.products * row.feedback * row.scale;
    const C through_mean = subtracts_mean() ? -sums.plain * row.feedback * row.scale : 0;
    return {row.centre, row.scale, through_scale * row.scale, through_scale * row.shift + through_mean};
  }
};

/// Where a backward pass puts its results. Any of them may be unwanted.
struct NormGradients {
  GradOut x;
  GradOut weight;
  GradOut bias;
};

/// All tensors are row-major and not empty. The weight and bias, either of which may be undefined, have a
/// row's length; they and the `statistics` of each row are in the compute type. The result and its gradient
/// have the type of `x`, or the other one of float32 and bfloat16.
struct RowNormKernels : KernelFamily {
  static const RowNormKernels& cpu();
  static const RowNormKernels& cuda();

  /// y = normalised x * weight + bias. It fills `statistics`.
  virtual void forward(const RowNorm& norm, const Tensor& x, const Tensor& weight, const Tensor& bias,
                       const Tensor& statistics, const Tensor& y) const = 0;
  /// The gradients of the weight and bias are summed in a fixed order.
  virtual void backward(const RowNorm& norm, const Tensor& grad, const Tensor& x, const Tensor& weight,
                        const Tensor& statistics, const NormGradients& out) const = 0;
};

}  // namespace wick
