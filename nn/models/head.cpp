#include "wick/nn/models/head.h"

#include "wick/nn/linear.h"
#include "wick/tensor/check.h"

namespace wick::nn::models {

Head::Head(int64_t num_classes) : Head([=](int64_t features) { return Linear(features, num_classes); }) {
  if (num_classes < 1) fail("Head", "num_classes is {}, but must be at least 1", num_classes);
  num_classes_ = num_classes;
}

}  // namespace wick::nn::models
