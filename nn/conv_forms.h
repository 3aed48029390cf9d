// The transposed and the one-dimensional convolution layers.
#pragma once

#include "wick/nn/infer.h"
#include "wick/nn/module.h"
#include "wick/ops/conv1d.h"
#include "wick/ops/conv_transpose.h"

namespace wick::nn {

namespace detail {

/// The parameters of a convolution that fuses nothing. They are made once the input size is known.
class UnfusedConv : public Layer {
 public:
  const Tensor& weight() const;
  /// Undefined if there is none.
  const Tensor& bias() const;

 protected:
  bool awaits_input_size() const override { return !weight_.defined(); }
  void add_weights(const Shape& shape, DType dtype, std::optional<int64_t> bias_size);

 private:
  Tensor weight_;
  Tensor bias_;
};

}  // namespace detail

struct ConvTranspose2dOptions {
  Size2d stride = 1;
  Size2d padding = 0;
  Size2d output_padding = 0;
  int64_t groups = 1;
  bool bias = true;
  Size2d dilation = 1;
};

/// [N, in_channels, H, W] to [N, out_channels, H', W']. Its weight() is [in_channels, out_channels / groups,
/// R, S].
class ConvTranspose2d : public detail::UnfusedConv {
 public:
  ConvTranspose2d(InputSize in_channels, int64_t out_channels, Size2d kernel_size,
                  const ConvTranspose2dOptions& options = {});
  Tensor forward(const Tensor& x) override;

 protected:
  std::string extra_repr() const override;

 private:
  void build(int64_t in_channels, DType dtype);

  int64_t out_channels_;
  Size2d kernel_size_;
  ConvTranspose2dOptions options_;
};

struct Conv1dOptions {
  int64_t stride = 1;
  int64_t padding = 0;
  int64_t dilation = 1;
  int64_t groups = 1;
  bool bias = true;
};

/// [N, in_channels, L] to [N, out_channels, L']. Its weight() is [out_channels, in_channels / groups, S].
class Conv1d : public detail::UnfusedConv {
 public:
  Conv1d(InputSize in_channels, int64_t out_channels, int64_t kernel_size, const Conv1dOptions& options = {});
  Tensor forward(const Tensor& x) override;

 protected:
  std::string extra_repr() const override;

 private:
  void build(int64_t in_channels, DType dtype);

  int64_t out_channels_;
  int64_t kernel_size_;
  Conv1dOptions options_;
};

}  // namespace wick::nn
