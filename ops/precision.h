// How ops obey Autocast.
#pragma once

#include <functional>
#include <initializer_list>

#include "wick/tensor/tensor.h"

namespace wick {

/// Autocast's choice for one product, which all of its operands share. They may be undefined.
class AutocastRounding {
 public:
  explicit AutocastRounding(std::initializer_list<std::reference_wrapper<const Tensor>> operands);

  /// Float32 becomes bfloat16 if the product is rounded. Anything else is returned as it is.
  Tensor operator()(const Tensor& x) const;
  /// The type of what that returns.
  DType dtype_of(const Tensor& x) const {
    return rounds_ && x.dtype() == DType::float32 ? DType::bfloat16 : x.dtype();
  }

 private:
  bool rounds_;
};

}  // namespace wick
