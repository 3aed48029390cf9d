// Any function as a layer, and the one that does nothing.
#pragma once

#include "wick/nn/module.h"

namespace wick::nn {

class Identity : public Layer {
 public:
  Tensor forward(const Tensor& x) override { return x; }
};

/// `Lambda([](const Tensor& x) { return x / 255; })`. Do not capture `this`: modules are moved into parents.
class Lambda : public Layer {
 public:
  explicit Lambda(std::function<Tensor(const Tensor&)> function);
  Tensor forward(const Tensor& x) override { return function_(x); }

 private:
  std::function<Tensor(const Tensor&)> function_;
};

}  // namespace wick::nn
