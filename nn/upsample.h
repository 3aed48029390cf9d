// The layer that resizes [N, C, H, W] or [C, H, W].
#pragma once

#include "wick/nn/module.h"
#include "wick/ops/interpolate.h"

namespace wick::nn {

class Upsample : public Layer {
 public:
  explicit Upsample(const InterpolateOptions& options);
  Tensor forward(const Tensor& x) override { return interpolate(x, options_); }

 protected:
  std::string extra_repr() const override;

 private:
  InterpolateOptions options_;
};

}  // namespace wick::nn
