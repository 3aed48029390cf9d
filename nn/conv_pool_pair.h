// A Conv2d and the MaxPool2d after it, where the two can run as one op.
#pragma once

#include "wick/nn/conv.h"
#include "wick/nn/pool.h"

namespace wick::nn {

struct ConvPoolPair {
  /// pool(conv(x)) and then a ReLU if asked for, or nothing if the layers must run in turn. Neither may have
  /// a hook.
  static Tensor run(Conv2d& conv, const MaxPool2d& pool, const Tensor& x, bool relu);
};

}  // namespace wick::nn
