// Pooling. Each takes [N, C, H, W] or [C, H, W] and gives a channels-last result.
#pragma once

#include "wick/ops/relu.h"
#include "wick/ops/size2d.h"

namespace wick {

struct MaxPool2dOptions {
  /// 0 stands for the kernel's size.
  Size2d stride = 0;
  Size2d padding = 0;
  Size2d dilation = 1;
  bool ceil_mode = false;
};

/// NaN wins, and the first of equal maxima gets the gradient. ReLU commutes with this, so `activation` also
/// stands for a ReLU before the pooling.
Tensor max_pool2d(const Tensor& x, Size2d kernel_size, const MaxPool2dOptions& options = {},
                  Activation activation = Activation::none);

struct AvgPool2dOptions {
  /// 0 stands for the kernel's size.
  Size2d stride = 0;
  Size2d padding = 0;
  bool ceil_mode = false;
  bool count_include_pad = true;
};

Tensor avg_pool2d(const Tensor& x, Size2d kernel_size, const AvgPool2dOptions& options = {});
Tensor adaptive_avg_pool2d(const Tensor& x, Size2d output_size);

}  // namespace wick
