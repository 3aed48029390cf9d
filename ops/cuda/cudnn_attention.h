// cuDNN's fused attention. It serves bfloat16 without a mask, causal mode or dropout, and not the
// deterministic mode.
#pragma once

#include "wick/ops/kernels/attention.h"

namespace wick::cuda {

/// Fills `out` and returns the log-sum-exp of each query's scores. Where cuDNN does not serve, it returns
/// nothing.
Tensor fused_attention(const Attention& attention, const Tensor& out);

/// For a call that fused_attention() has served. It returns whether cuDNN has filled the gradients.
bool fused_attention_backward(const Attention& attention, const Tensor& out, const Tensor& log_sums,
                              const Tensor& grad, const AttentionGradients& gradients);

}  // namespace wick::cuda
