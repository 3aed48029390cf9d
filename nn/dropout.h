// Dropout layers. They do nothing in eval mode.
#pragma once

#include "wick/nn/module.h"
#include "wick/ops/dropout.h"

namespace wick::nn {

class Dropout : public Layer {
 public:
  explicit Dropout(double p = 0.5);
  Tensor forward(const Tensor& x) override;

 protected:
  std::string extra_repr() const override;

 private:
  double p_;
};

/// Drops whole channels of [N, C, H, W].
class Dropout2d : public Layer {
 public:
  explicit Dropout2d(double p = 0.5);
  Tensor forward(const Tensor& x) override;

 protected:
  std::string extra_repr() const override;

 private:
  double p_;
};

/// Drops whole samples of [N, ...].
class StochasticDepth : public Layer {
 public:
  explicit StochasticDepth(double p, StochasticDepthMode mode = StochasticDepthMode::row);
  Tensor forward(const Tensor& x) override;

  double p() const { return p_; }

 protected:
  std::string extra_repr() const override;

 private:
  double p_;
  StochasticDepthMode mode_;
};

}  // namespace wick::nn
