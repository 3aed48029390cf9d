#include "wick/nn/conv_pool_pair.h"

#include "wick/nn/layer_call.h"
#include "wick/ops/conv_max_pool.h"

namespace wick::nn {

Tensor ConvPoolPair::run(Conv2d& conv, const MaxPool2d& pool, const Tensor& x, bool relu) {
  if (!conv.is_built()) return {};
  // Autocast and eval mode are those of a running layer.
  const LayerCall call(conv);
  if (!conv.is_training()) return {};
  const Conv2dOptions& options = conv.options_;
  return conv_max_pool({x,
                        conv.weight(),
                        conv.bias(),
                        {options.stride, options.padding, options.dilation, options.groups},
                        pool.kernel_size_,
                        pool.options_,
                        relu});
}

}  // namespace wick::nn
