// Batch normalisation layers.
#pragma once

#include "wick/nn/fusing_layer.h"
#include "wick/nn/infer.h"
#include "wick/ops/relu.h"

namespace wick::detail {
struct BatchPeers;
}

namespace wick::nn {

struct BatchNormOptions {
  double eps = 1e-5;
  double momentum = 0.1;
  bool affine = true;
  /// Without running statistics, eval mode too normalises by the batch's.
  bool track_running_stats = true;
};

/// What BatchNorm1d and BatchNorm2d share: all but the number of dimensions that they take.
class BatchNorm : public FusingLayer {
 public:
  // Each is [num_features], or undefined if the options leave it out.
  const Tensor& weight() const { return once_built(weight_); }
  const Tensor& bias() const { return once_built(bias_); }
  const Tensor& running_mean() const { return once_built(running_mean_); }
  const Tensor& running_var() const { return once_built(running_var_); }
  double eps() const { return options_.eps; }
  /// For weights that were trained with another epsilon.
  void set_eps(double eps);
  /// Whether dist::convert_sync_batchnorm() has made it join its batches with those of other ranks.
  bool is_synchronized() const { return peers_ != nullptr; }

 protected:
  std::string extra_repr() const override;

 private:
  friend class BatchNorm1d;
  friend class BatchNorm2d;
  friend class ConvNormPair;
  friend struct SyncAccess;

  BatchNorm(bool is_2d, InputSize num_features, const BatchNormOptions& options);
  bool awaits_input_size() const override { return !num_features_; }
  const char* name() const { return is_2d_ ? "BatchNorm2d" : "BatchNorm1d"; }
  Tensor forward_fused(const Tensor& x, const Tensor& residual, Activation activation) override;
  void build(int64_t num_features, DType dtype);
  const Tensor& once_built(const Tensor& member) const;

  bool is_2d_;
  InputSize num_features_;
  BatchNormOptions options_;
  Tensor weight_;
  Tensor bias_;
  Tensor running_mean_;
  Tensor running_var_;
  Tensor num_batches_tracked_;
  /// Null unless dist::convert_sync_batchnorm() has set it.
  std::shared_ptr<const wick::detail::BatchPeers> peers_;
};

/// Takes [N, C] or [N, C, L].
class BatchNorm1d : public BatchNorm {
 public:
  explicit BatchNorm1d(InputSize num_features, const BatchNormOptions& options = {})
      : BatchNorm(false, num_features, options) {}
};

/// Takes [N, C, H, W].
class BatchNorm2d : public BatchNorm {
 public:
  explicit BatchNorm2d(InputSize num_features, const BatchNormOptions& options = {})
      : BatchNorm(true, num_features, options) {}
};

}  // namespace wick::nn
