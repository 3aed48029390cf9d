// Normalising each sample by statistics of its own, so that the rest of the batch has no part in it.
// A bfloat16 input is computed in float32. Under Autocast the result is float32 too, but for rms_norm's.
#pragma once

#include <optional>

#include "wick/tensor/tensor.h"

namespace wick {

/// Gives the last dimensions of `x`, which must be `normalized_shape`, a mean of 0 and a variance of 1. The
/// weight and bias have that shape, or are `{}`, and float32 may serve a bfloat16 input.
Tensor layer_norm(const Tensor& x, const Shape& normalized_shape, const Tensor& weight = {},
                  const Tensor& bias = {}, double eps = 1e-5);

/// The same, but it only divides by the root mean square. By default `eps` is the machine epsilon of float32,
/// or of float64 for such an input.
Tensor rms_norm(const Tensor& x, const Shape& normalized_shape, const Tensor& weight = {},
                std::optional<double> eps = {});

/// Normalises each of `num_groups` runs of channels in each sample of x [N, C, ...]. The weight and bias are
/// [C], or `{}`. The result is channels-last.
Tensor group_norm(const Tensor& x, int64_t num_groups, const Tensor& weight = {}, const Tensor& bias = {},
                  double eps = 1e-5);

struct NormalizeOptions {
  /// From 1 to infinity.
  double p = 2;
  int64_t dim = 1;
  double eps = 1e-12;
};

/// Divides each vector along `dim` by its p-norm, or by `eps` if that is larger.
Tensor normalize(const Tensor& x, const NormalizeOptions& options = {});

}  // namespace wick
