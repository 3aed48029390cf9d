// What Conv2d and Linear share: a weight and an optional bias, made once the input size is known.
#pragma once

#include "wick/nn/fusing_layer.h"

namespace wick::nn {

class Conv2d;
class Linear;

namespace detail {

class Weighted : public FusingLayer {
 public:
  const Tensor& weight() const;
  /// Undefined if there is none.
  const Tensor& bias() const;

 private:
  friend class nn::Conv2d;
  friend class nn::Linear;

  explicit Weighted(const std::type_info& type) : FusingLayer(type) {}
  bool awaits_input_size() const override { return !weight_.defined(); }
  /// The weight is [out, ...], and the bias [out].
  void add_weights(const Shape& shape, MemoryFormat format, DType dtype, bool has_bias);

  Tensor weight_;
  Tensor bias_;
};

}  // namespace detail
}  // namespace wick::nn
