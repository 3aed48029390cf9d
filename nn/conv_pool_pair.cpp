#include "wick/nn/conv_pool_pair.h"

#include "wick/nn/dry_run.h"
#include "wick/nn/layer_call.h"
#include "wick/ops/conv_max_pool.h"

namespace wick::nn {

Tensor ConvPoolPair::run(Conv2d& conv, const MaxPool2d& pool, const Tensor& x, bool relu) {
  if (!conv.is_built() || is_dry_run()) return {};
  // Autocast is that of a running layer.
  const LayerCall call(conv);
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
