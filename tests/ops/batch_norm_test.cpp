#include "wick/ops/batch_norm.h"

#include "tests/support/suite.h"
#include "wick/ops/reshape.h"

namespace wick::test {
namespace {

WICK_TARGET_SUITE(BatchNorm, Variant::cudnn);

/// Mixed precision keeps weights and statistics in float32.
Tensor widened(const Tensor& tensor) {
  return tensor.dtype() == DType::bfloat16 ? tensor.to(DType::float32) : tensor;
}

/// The inputs are x, weight, bias, running mean, running variance and maybe a residual.
Function normalise(const BatchNormFuncOptions& settings, Activation activation = Activation::none) {
  return [=](Inputs in) {
    BatchNormFuncOptions options = settings;
    options.weight = widened(in[1]);
    options.bias = widened(in[2]);
    if (in.size() > 5) options.residual = in[5];
    const auto statistic = [&](const Tensor& t) { return widened(options.training ? t.clone() : t); };
    return batch_norm(in[0], statistic(in[3]), statistic(in[4]), options, activation);
  };
}

/// The running mean and variance after two steps. Along dimension 1 they are strided views.
Function statistics_after(double momentum, int64_t dim) {
  return [=](Inputs in) {
    const Tensor statistics = stack({in[1], in[2]}, dim);
    for (int step = 0; step < 2; ++step) {
      batch_norm(in[0], statistics.select(dim, 0), statistics.select(dim, 1),
                 {.training = true, .momentum = momentum});
    }
    return statistics.transpose(0, dim);
  };
}

TEST_P(BatchNorm, Training) {
  check("batch_norm/train", normalise({.training = true}));
  check("batch_norm/eps", normalise({.training = true, .eps = 0.5}));
}

TEST_P(BatchNorm, Evaluation) { check("batch_norm/eval", normalise({})); }

TEST_P(BatchNorm, FusedWithRelu) {
  check("batch_norm/train_relu", normalise({.training = true}, Activation::relu));
  check("batch_norm/eval_relu", normalise({}, Activation::relu));
}

TEST_P(BatchNorm, OptionalTensors) {
  check("batch_norm/bare", [](Inputs in) { return batch_norm(in[0], {}, {}, {.training = true}); });
  check("batch_norm/weight_alone",
        [](Inputs in) { return batch_norm(in[0], {}, {}, {.weight = in[1], .training = true}); });
  check("batch_norm/bias_alone",
        [](Inputs in) { return batch_norm(in[0], {}, {}, {.bias = in[1], .training = true}); });
  check("batch_norm/eval_bare", [](Inputs in) { return batch_norm(in[0], in[1], in[2]); });
}

TEST_P(BatchNorm, RunningStatistics) {
  check("batch_norm/statistics", statistics_after(BatchNormFuncOptions().momentum, 0));
  check("batch_norm/momentum", statistics_after(0.75, 1));
}

}  // namespace
}  // namespace wick::test
