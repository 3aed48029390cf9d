// Dropout layers. They do nothing in eval mode.
#pragma once

#include "wick/nn/module.h"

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

}  // namespace wick::nn
