#include "wick/ops/batch_norm.h"

#include "tests/support/suite.h"
#include "wick/autograd/grad.h"
#include "wick/ops/binary.h"
#include "wick/ops/channel_buffer.h"
#include "wick/ops/conv.h"
#include "wick/ops/epilogue.h"
#include "wick/ops/reshape.h"
#include "wick/ops/unary.h"
#include "wick/tensor/grad_mode.h"
#include "wick/tensor/memory.h"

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

using Tensors = std::vector<Tensor>;

Tensor images(const Target& target, const Shape& shape, uint32_t seed) {
  return target.place(pattern(shape, seed)).contiguous(MemoryFormat::channels_last).detach().requires_grad_();
}

/// The result, and then the gradients of `inputs`.
Tensors with_gradients(const Tensor& y, const Tensors& inputs) {
  const Tensor upstream = pattern(y.shape(), upstream_seed).to(DType::bfloat16).to(y.dtype()).to(y.device());
  Tensors results = autograd::grad((y * upstream).sum(), inputs);
  results.insert(results.begin(), y.detach());
  return results;
}

/// The definition, from other ops.
Tensor by_definition(const Tensor& x) {
  const Tensor deviations = x - x.mean({0, 2, 3}, {.keepdim = true});
  return deviations / sqrt((deviations * deviations).mean({0, 2, 3}, {.keepdim = true}) + 1e-5);
}

// The CPU joins rows into lines, lines into bands and bands into each thread's part, and each leaves a rest.
TEST(BatchNormKernels, TakeAnyShapeOnAnyNumberOfThreads) {
  int trial = 0;
  for (const Shape& shape :
       {Shape{3, 1, 5, 3}, {1, 7, 101, 103}, {2, 24, 45, 33}, {1, 72, 3, 1}, {3, 1031, 5, 5}}) {
    for (const Activation activation : {Activation::relu, Activation::silu}) {
      for (const bool adds : {false, true}) {
        SCOPED_TRACE(testing::Message() << shape << " in trial " << trial);
        const Threads threads(1 + trial++ % 3);
        const Tensor x = images({Device::cpu(), DType::float32}, shape, 0);
        const Tensor exact = x.detach().to(DType::float64).requires_grad_();
        const Tensors actual = with_gradients(
            batch_norm(x, {}, {}, {.training = true, .residual = adds ? x : Tensor()}, activation), {x});
        const Tensor normalised = by_definition(exact);
        const Tensors expected =
            with_gradients(activate(activation, adds ? normalised + exact : normalised), {exact});
        for (size_t i = 0; i < actual.size(); ++i) expect_close(actual[i], expected[i]);
      }
    }
  }
}

TEST(BatchNormKernels, WriteALargeResultPastTheCaches) {
  const Threads threads(2);
  for (const DType dtype : {DType::float32, DType::bfloat16}) {
    const Tensor rows = pattern({25, 24}, 0).to(dtype);
    const auto normalised = [](const Tensor& x) { return batch_norm(x, zeros({24}), ones({24}) * 3); };
    const Tensor large = normalised(rows.repeat({11001, 1})).reshape({-1, 25, 24});
    EXPECT_EQ(abs(large - normalised(rows)).sum().item(), 0);
  }
}

/// A DenseNet's block, in which a product and a slice stand for the convolutions. It gives the result, the
/// gradients and the running statistics.
Tensors dense_block(const Target& target, int64_t growth, int64_t room, bool training,
                    Activation activation) {
  const TensorOptions options{compute_dtype(target.dtype), target.device};
  Tensors inputs{images(target, {2, 2 * growth, 5, 7}, 0)};
  Tensors statistics;
  ChannelBuffer features(inputs[0], room * growth);
  for (int layer = 0; layer < 3; ++layer) {
    const int64_t channels = features.joined().size(1);
    const Tensor weight = ones({channels}, options).requires_grad_();
    const Tensor bias = zeros({channels}, options).requires_grad_();
    const Tensor added = images(target, {2, growth, 5, 7}, layer + 1);
    const Tensor mean = ones({channels}, options);
    const Tensor var = ones({channels}, options);
    const Tensor y = batch_norm(features.joined(), mean, var, {weight, bias, training}, activation);
    features.append(y.slice(1, layer * growth, (layer + 1) * growth) * added);
    inputs.insert(inputs.end(), {weight, bias, added});
    statistics.insert(statistics.end(), {mean, var});
  }
  Tensors results = with_gradients(features.joined(), inputs);
  results.insert(results.end(), statistics.begin(), statistics.end());
  return results;
}

// With no room, the buffer is cat(). A growth of 4 makes slices that must be copied.
TEST_P(BatchNorm, OfAChannelBufferIsThatOfAConcatenation) {
  for (const auto& [growth, room, training, activation] : {std::tuple(16, 3, true, Activation::relu),
                                                           {16, 3, true, Activation::silu},
                                                           {16, 3, false, Activation::relu},
                                                           {16, 1, true, Activation::none},
                                                           {4, 3, true, Activation::relu}}) {
    SCOPED_TRACE(testing::Message() << growth << ", " << room << ", " << training << ", "
                                    << name_of(activation));
    const Tensors actual = dense_block(target(), growth, room, training, activation);
    const Tensors expected = dense_block(target(), growth, 0, training, activation);
    for (size_t i = 0; i < actual.size(); ++i)
      EXPECT_EQ(difference(actual[i], expected[i], tolerance(target().dtype)), "") << i;
  }
}

TEST(ChannelBuffer, HoldsEachChannelOnceAndNoticesAChange) {
  const Tensor x = images({Device::cpu(), DType::float32}, {2, 16, 8, 8}, 0);
  const int64_t before = memory_stats().allocated;
  ChannelBuffer features(x, 32);
  const Tensor first = features.joined();
  batch_norm(features.joined(), {}, {}, {.training = true});
  features.append(x);
  const Tensor second = features.joined();
  features.append(x);
  EXPECT_LT(memory_stats().allocated - before, 4 * x.numel() * 4);

  const NoGrad no_grad;
  first.add_(5);
  expect_close(batch_norm(features.joined(), {}, {}, {.training = true}),
               by_definition(features.joined().to(DType::float64)));
}

TEST(BatchNormsBias, MayChangeBeforeTheBackwardPass) {
  for (const Activation activation : {Activation::none, Activation::relu}) {
    const Tensor x = pattern({5, 3, 2, 2}, 0).requires_grad_();
    const Tensor bias = pattern({3}, 1).requires_grad_();
    const Tensor y = batch_norm(x, {}, {}, {.bias = bias, .training = true}, activation);
    const autograd::GradOptions options{.grad_output = pattern(y.shape(), 2), .retain_graph = true};
    const Tensor expected = autograd::grad(y, {x}, options)[0];
    bias.detach().add_(1);
    expect_same(autograd::grad(y, {x}, options)[0], expected);
  }
}

TEST(BatchNormsResult, IsMadeAgainForALargeConvolutionOnly) {
  const Target cpu{Device::cpu(), DType::float32};
  const Tensor x = images(cpu, {4, 16, 64, 64}, 0);
  const Tensor scales = cpu.place(pattern({16}, 1));
  const Tensor shifts = cpu.place(pattern({16}, 2));
  const auto normalised = [&] { return batch_norm(x, {}, {}, {scales, shifts, true}, Activation::relu); };
  for (const int64_t filters : {16, 32}) {
    const Tensor weight = images(cpu, {filters, 16, 3, 3}, 3);
    const int64_t before = memory_stats().allocated;
    const Tensor y = conv2d(normalised(), weight);
    const int64_t kept = memory_stats().allocated - before - y.numel() * 4;
    EXPECT_EQ(kept < x.numel(), filters == 32) << kept;
    const Tensor actual = with_gradients(y, {weight})[1];
    expect_same(actual, with_gradients(conv2d(normalised().clone(), weight), {weight})[1]);
  }
}

}  // namespace
}  // namespace wick::test
