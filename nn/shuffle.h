// The layers that move an image's elements between channels and pixels.
#pragma once

#include "wick/nn/module.h"
#include "wick/ops/reshape.h"

namespace wick::nn {

/// [..., C * r * r, H, W] to [..., C, H * r, W * r].
class PixelShuffle : public Layer {
 public:
  explicit PixelShuffle(int64_t upscale_factor) : factor_(upscale_factor) {}
  Tensor forward(const Tensor& x) override { return pixel_shuffle(x, factor_); }

 protected:
  std::string extra_repr() const override { return "upscale_factor=" + std::to_string(factor_); }

 private:
  int64_t factor_;
};

/// The reverse of PixelShuffle.
class PixelUnshuffle : public Layer {
 public:
  explicit PixelUnshuffle(int64_t downscale_factor) : factor_(downscale_factor) {}
  Tensor forward(const Tensor& x) override { return pixel_unshuffle(x, factor_); }

 protected:
  std::string extra_repr() const override { return "downscale_factor=" + std::to_string(factor_); }

 private:
  int64_t factor_;
};

/// Interleaves groups of the channels of [N, C, ...].
class ChannelShuffle : public Layer {
 public:
  explicit ChannelShuffle(int64_t groups) : groups_(groups) {}
  Tensor forward(const Tensor& x) override { return channel_shuffle(x, groups_); }

 protected:
  std::string extra_repr() const override { return "groups=" + std::to_string(groups_); }

 private:
  int64_t groups_;
};

}  // namespace wick::nn
