#include "wick/nn/lambda.h"

#include "wick/tensor/check.h"

namespace wick::nn {

Lambda::Lambda(std::function<Tensor(const Tensor&)> function) : function_(std::move(function)) {
  if (!function_) fail("Lambda", "the function is empty, but must be callable");
}

}  // namespace wick::nn
