// A 3 x 3 convolution and the max pooling after it, in training. Only the winner of each window has a
// gradient, so the backward pass can leave out three quarters of the multiplications.
#pragma once

#include "wick/ops/kernels/conv.h"
#include "wick/ops/kernels/max_pool.h"

namespace wick::cpu::conv_pool {

inline constexpr int64_t side = 3;
inline constexpr int64_t taps = side * side;
/// The choice of a window through which no gradient flows.
inline constexpr uint8_t no_winner = UINT8_MAX;

/// The pool has no padding or dilation. Tensors are as ConvKernels and MaxPoolKernels take them.
struct Shapes {
  ConvShape conv;
  PoolShape pool;
};

/// Any of them may be unwanted.
struct Gradients {
  GradOut x;
  GradOut weight;
  GradOut bias;
};

/// Whether these kernels take the pair, and beat those of the two ops.
bool takes(const Shapes& shapes, DType dtype, bool relu, bool needs_input_gradient);

/// `bias` may be undefined.
void forward(const Shapes& shapes, const Tensor& x, const Tensor& weight, const Tensor& bias, bool relu,
             const Tensor& y, const Tensor& choices);
/// Either of `x` and `weight` may be undefined if the other's gradient is unwanted.
void backward(const Shapes& shapes, const Tensor& grad, const Tensor& choices, const Tensor& x,
              const Tensor& weight, const Gradients& out);

// The parts that have files of their own. The thin ones are for a few channels, and windows of 2 x 2.
void sparse_gradients(const Shapes& shapes, const Tensor& grad, const Tensor& choices, const Tensor& x,
                      const Tensor& weight, const Gradients& out);
void thin_forward(const Shapes& shapes, const Tensor& x, const Tensor& weight, const Tensor& bias, bool relu,
                  const Tensor& y, const Tensor& choices);
void thin_weight_gradient(const Shapes& shapes, const Tensor& grad, const Tensor& choices, const Tensor& x,
                          const GradOut& out);

}  // namespace wick::cpu::conv_pool
