// A convolution and the max pooling after it as one op, for training on the CPU. The convolution's
// result is pooled while it is in the cache, and its gradient is never written.
#pragma once

#include "wick/ops/conv.h"
#include "wick/ops/pool.h"

namespace wick {

struct ConvMaxPool {
  Tensor x;
  Tensor weight;
  Tensor bias;
  Conv2dFuncOptions conv;
  Size2d pool_size;
  MaxPool2dOptions pool;
  bool relu;
};

/// max_pool2d(conv2d(x)), with a ReLU if asked for. It throws what conv2d would. The result is undefined
/// where the two ops are as quick, and where max_pool2d might throw.
Tensor conv_max_pool(const ConvMaxPool& operands);

}  // namespace wick
