#include "wick/ops/bias.h"

#include "wick/ops/kernels/reduce.h"
#include "wick/tensor/creation.h"
#include "wick/tensor/view.h"

namespace wick {

void bias_gradient(const Tensor& grad, const GradOut& out) {
  const int64_t channels = grad.size(1);
  if (!out.wanted() || channels == 0) return;
  const Tensor rows =
      view::strided(grad, {1, grad.numel() / channels, channels}, {grad.numel(), channels, 1});
  const Tensor sums = out.accumulate ? empty_like(out.tensor) : out.tensor;
  kernels<ReduceKernels>(grad.device()).sum(rows, 1, sums);
  if (out.accumulate) out.tensor.add_(sums);
}

}  // namespace wick
