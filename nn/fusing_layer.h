// A layer whose op can also add a residual and apply an activation:
//
//   Tensor y = bn1(conv1(x), Activation::relu);
//   return bn2(conv2(y), x, Activation::relu);
#pragma once

#include <typeinfo>

#include "wick/nn/module.h"
#include "wick/ops/activation.h"

namespace wick::nn {

class FusingLayer : public Layer {
 public:
  Tensor forward(const Tensor& x) override { return (*this)(x, Activation::none); }
  using Layer::operator();
  // Neither goes through forward().
  Tensor operator()(const Tensor& x, Activation activation) { return (*this)(x, Tensor(), activation); }
  Tensor operator()(const Tensor& x, const Tensor& residual, Activation activation = Activation::none);

 protected:
  /// `type` is the class whose forward() is forward_fused(). A subclass's might do anything, so it is never
  /// fused.
  explicit FusingLayer(const std::type_info& type) : type_(&type) {}

 private:
  friend class Sequential;

  /// activation(layer(x) + residual). `residual` may be undefined.
  virtual Tensor forward_fused(const Tensor& x, const Tensor& residual, Activation activation) = 0;
  /// Whether the activation gives the same before the layer as after it.
  virtual bool commutes_with(Activation /*activation*/) const { return false; }

  const std::type_info* type_;
};

}  // namespace wick::nn
