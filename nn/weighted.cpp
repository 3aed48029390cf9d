#include "wick/nn/weighted.h"

#include <cmath>

#include "wick/nn/dry_run.h"
#include "wick/nn/init.h"
#include "wick/nn/repr.h"
#include "wick/tensor/layout.h"

namespace wick::nn::detail {

const Tensor& Weighted::weight() const {
  if (awaits_input_size()) fail_not_inferred(repr::type_name(*this));
  return weight_;
}

const Tensor& Weighted::bias() const {
  if (awaits_input_size()) fail_not_inferred(repr::type_name(*this));
  return bias_;
}

void Weighted::add_weights(const Shape& shape, MemoryFormat format, DType dtype, bool has_bias) {
  Shape per_output = shape;
  per_output.erase(0);
  const auto fan_in = static_cast<double>(per_output.numel());
  // What PyTorch's `kaiming_uniform_(a=sqrt(5))` comes to.
  const double bound = fan_in > 0 ? 1 / std::sqrt(fan_in) : 0;
  weight_ =
      add_parameter("weight", init::uniform_(allocate(shape, dtype, Device::cpu(), format), -bound, bound));
  if (has_bias)
    bias_ = add_parameter("bias", init::uniform_(allocate({shape[0]}, dtype, Device::cpu()), -bound, bound));
}

}  // namespace wick::nn::detail
