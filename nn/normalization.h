// Layers that normalise each sample by its own statistics. They work alike in training and in eval mode.
#pragma once

#include <optional>

#include "wick/nn/module.h"

namespace wick::nn {

struct LayerNormOptions {
  double eps = 1e-5;
  bool elementwise_affine = true;
  bool bias = true;
};

/// Takes [..., normalized_shape].
class LayerNorm : public Layer {
 public:
  explicit LayerNorm(const Shape& normalized_shape, const LayerNormOptions& options = {});
  explicit LayerNorm(int64_t features, const LayerNormOptions& options = {})
      : LayerNorm(Shape{features}, options) {}
  Tensor forward(const Tensor& x) override;

  const Shape& normalized_shape() const { return normalized_shape_; }
  // Each has the normalized shape, or is undefined if the options leave it out.
  const Tensor& weight() const { return weight_; }
  const Tensor& bias() const { return bias_; }
  double eps() const { return eps_; }
  /// For weights that were trained with another epsilon.
  void set_eps(double eps);

 protected:
  std::string extra_repr() const override;

 private:
  Shape normalized_shape_;
  double eps_;
  Tensor weight_;
  Tensor bias_;
};

/// Normalises the channels of each pixel of [N, C, H, W]. It does not copy a channels-last image.
class LayerNorm2d : public LayerNorm {
 public:
  explicit LayerNorm2d(int64_t channels, const LayerNormOptions& options = {})
      : LayerNorm(channels, options) {}
  Tensor forward(const Tensor& x) override;
};

struct RMSNormOptions {
  /// By default, that of rms_norm().
  std::optional<double> eps{};
  bool elementwise_affine = true;
};

/// Takes [..., normalized_shape].
class RMSNorm : public Layer {
 public:
  explicit RMSNorm(const Shape& normalized_shape, const RMSNormOptions& options = {});
  explicit RMSNorm(int64_t features, const RMSNormOptions& options = {})
      : RMSNorm(Shape{features}, options) {}
  Tensor forward(const Tensor& x) override;

  /// It has the normalized shape, or is undefined if the options leave it out.
  const Tensor& weight() const { return weight_; }
  std::optional<double> eps() const { return eps_; }

 protected:
  std::string extra_repr() const override;

 private:
  Shape normalized_shape_;
  std::optional<double> eps_;
  Tensor weight_;
};

struct GroupNormOptions {
  double eps = 1e-5;
  bool affine = true;
};

/// Takes [N, num_channels, ...].
class GroupNorm : public Layer {
 public:
  GroupNorm(int64_t num_groups, int64_t num_channels, const GroupNormOptions& options = {});
  Tensor forward(const Tensor& x) override;

  // Each is [num_channels], or undefined if the options leave it out.
  const Tensor& weight() const { return weight_; }
  const Tensor& bias() const { return bias_; }
  double eps() const { return eps_; }

 protected:
  std::string extra_repr() const override;

 private:
  int64_t num_groups_;
  int64_t num_channels_;
  double eps_;
  Tensor weight_;
  Tensor bias_;
};

}  // namespace wick::nn
