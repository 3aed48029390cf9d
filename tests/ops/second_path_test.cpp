// Which calls `prefer_cudnn` sends to cuDNN, by the emulator's counters. Each must also agree with the CPU.
#include <gtest/gtest.h>

#include "tests/cuda_emulator/emulator.h"
#include "tests/support/expect.h"
#include "wick/autograd/grad.h"
#include "wick/ops/batch_norm.h"
#include "wick/ops/binary.h"
#include "wick/ops/pool.h"
#include "wick/ops/softmax.h"
#include "wick/tensor/cuda.h"
#include "wick/tensor/memory.h"
#include "wick/tensor/random.h"

namespace wick::test {
namespace {

using Tensors = std::vector<Tensor>;
using Counts = std::array<int64_t, 2>;
using Op = std::function<Tensor(const Tensors&)>;

/// The calls into cuDNN and the launches of Wick's kernels, forward and backward.
struct Work {
  Counts calls;
  Counts launches;
};

Tensor on(Device device, const Tensor& tensor) {
  const MemoryFormat format = tensor.dim() == 4 ? MemoryFormat::channels_last : MemoryFormat::contiguous;
  return tensor.detach().clone().contiguous(format).to(device).requires_grad_(tensor.requires_grad());
}

class SecondPath : public testing::Test {
 protected:
  ~SecondPath() override { cuda::settings() = before_; }

  /// The setting is the other way round during the backward pass, which must not care.
  Work run(const Op& op, const Tensors& inputs, bool prefer_cudnn = true) {
    const auto results_on = [&](Device device) {
      Tensors placed;
      Tensors tracked;
      for (const Tensor& input : inputs) {
        placed.push_back(on(device, input));
        if (input.requires_grad()) tracked.push_back(placed.back());
      }
      cuda::settings().prefer_cudnn = prefer_cudnn;
      const Tensor y = counted(0, [&] { return Tensors{op(placed)}; }).front();
      manual_seed(1);
      const Tensor grad = on(device, randn(y.shape(), {.dtype = y.dtype()}));
      cuda::settings().prefer_cudnn = !prefer_cudnn;
      Tensors results = counted(1, [&] { return autograd::grad(y, tracked, {.grad_output = grad}); });
      results.push_back(y);
      results.insert(results.end(), placed.begin(), placed.end());
      return results;
    };
    const Tensors expected = results_on(Device::cpu());
    const Tensors actual = results_on(Device::cuda());
    for (size_t i = 0; i < expected.size(); ++i) expect_close(actual[i], expected[i]);
    return work_;
  }

 private:
  Tensors counted(int pass, const std::function<Tensors()>& body) {
    emulator::reset_counters();
    Tensors results = body();
    work_.calls[pass] = emulator::counters().library_calls;
    work_.launches[pass] = emulator::counters().kernel_launches;
    return results;
  }

  cuda::Settings before_ = cuda::settings();
  Work work_{};
};

Tensor input(const Shape& shape, bool tracked = true) { return randn(shape, {.requires_grad = tracked}); }

/// x, weight, bias, running mean, running variance and residual.
Tensors norm_inputs(const Shape& shape, std::array<bool, 4> tracked = {true, true, true, true}) {
  const Shape channels{shape[1]};
  return {input(shape, tracked[0]), input(channels, tracked[1]), input(channels, tracked[2]),
          randn(channels),          rand(channels) + 1,          input(shape, tracked[3])};
}

Op norm(bool training, bool fused) {
  return [=](const Tensors& in) {
    return batch_norm(
        in[0], in[3], in[4],
        {.weight = in[1], .bias = in[2], .training = training, .residual = fused ? in[5] : Tensor()},
        fused ? Activation::relu : Activation::none);
  };
}

TEST_F(SecondPath, TrainingBatchNormIsOneCallEachWay) {
  for (const Shape& shape : {Shape{4, 3, 5, 2}, Shape{6, 5}}) {
    const Work work = run(norm(true, false), norm_inputs(shape, {true, true, true, false}));
    EXPECT_EQ(work.calls, (Counts{1, 1}));
    EXPECT_EQ(work.launches, (Counts{0, 0}));
  }
  const Work fused = run(norm(true, true), norm_inputs({4, 3, 5, 2}));
  EXPECT_EQ(fused.calls, (Counts{1, 1}));
  EXPECT_EQ(fused.launches, (Counts{1, 1}));
}

TEST_F(SecondPath, BatchNormGivesAnySubsetOfGradients) {
  for (unsigned bits = 1; bits < 16; ++bits) {
    const std::array tracked{(bits & 1) != 0, (bits & 2) != 0, (bits & 4) != 0, (bits & 8) != 0};
    EXPECT_EQ(run(norm(true, true), norm_inputs({4, 3, 2}, tracked)).calls, (Counts{1, bits == 8 ? 0 : 1}));
  }
}

TEST_F(SecondPath, BatchNormAddsToASharedWeightButNotToItsOwnBias) {
  const Op twice = [](const Tensors& in) {
    const Tensor y = batch_norm(in[0], {}, {}, {.weight = in[1], .bias = in[2], .training = true});
    return batch_norm(y * y, {}, {}, {.weight = in[1], .bias = in[3], .training = true});
  };
  EXPECT_EQ(run(twice, {input({4, 3, 5, 2}), input({3}), input({3}), input({3})}).calls, (Counts{2, 2}));
}

TEST_F(SecondPath, EvaluationUsesItOnlyForward) {
  EXPECT_EQ(run(norm(false, true), norm_inputs({4, 3, 5, 2})).calls, (Counts{1, 0}));
}

TEST_F(SecondPath, PoolingAndSoftmaxAreOneCallEachWay) {
  const std::vector<Op> ops{
      [](const Tensors& in) { return max_pool2d(in[0], 3, {.stride = 2, .padding = 1}); },
      [](const Tensors& in) { return max_pool2d(in[0], {1, 2}, {.ceil_mode = true}); },
      [](const Tensors& in) { return avg_pool2d(in[0], {3, 2}, {.padding = 1}); },
      [](const Tensors& in) { return avg_pool2d(in[0], 3, {.padding = 1, .count_include_pad = false}); },
      [](const Tensors& in) { return softmax(in[0], 1); },
      [](const Tensors& in) { return log_softmax(in[0], 1); }};
  for (const Op& op : ops) {
    const Work work = run(op, {input({2, 3, 7, 6})});
    EXPECT_EQ(work.calls, (Counts{1, 1}));
    EXPECT_EQ(work.launches, (Counts{0, 0}));
    EXPECT_EQ(run(op, {input({2, 3, 7, 6})}, false).calls, (Counts{0, 0}));
  }
  const Op fused = [](const Tensors& in) { return max_pool2d(in[0], 2, {}, Activation::relu); };
  EXPECT_EQ(run(fused, {input({2, 3, 7, 6})}).calls, (Counts{1, 1}));
}

TEST_F(SecondPath, TheRestStaysWithOurKernels) {
  const std::vector<Op> ops{[](const Tensors& in) { return max_pool2d(in[0], 2, {.dilation = 2}); },
                            [](const Tensors& in) { return max_pool2d(in[0], 2, {.ceil_mode = true}); },
                            [](const Tensors& in) { return max_pool2d(in[0].slice(0, 0, 0), 2); },
                            [](const Tensors& in) { return avg_pool2d(in[0], 2, {.ceil_mode = true}); },
                            [](const Tensors& in) { return adaptive_avg_pool2d(in[0], 2); },
                            [](const Tensors& in) { return softmax(in[0].slice(0, 0, 0), 1); },
                            [](const Tensors& in) { return batch_norm(in[0], {}, {}, {.training = true}); }};
  for (const Op& op : ops) EXPECT_EQ(run(op, {input({2, 3, 7, 6})}).calls, (Counts{0, 0}));

  const Op pool = [](const Tensors& in) { return max_pool2d(in[0], 2); };
  const Tensor narrow = randn({2, 3, 4, 4}, {.dtype = DType::bfloat16, .requires_grad = true});
  EXPECT_EQ(run(pool, {narrow}).calls, (Counts{0, 0}));
  EXPECT_EQ(run(norm(true, true), norm_inputs({4, 3, 5, 2}), false).calls, (Counts{0, 0}));
}

TEST_F(SecondPath, SizesBeyondAnIntStayWithOurKernels) {
  emulator::Settings planning = emulator::settings();
  planning.plan_only = true;
  const emulator::Scope scope(planning);
  cuda::settings().prefer_cudnn = true;
  const auto calls_for = [](int64_t rows) {
    emulator::reset_counters();
    softmax(empty({rows, 1024}, {.device = Device::cuda()}), 1);
    empty_cache(Device::cuda());
    return emulator::counters().library_calls;
  };
  EXPECT_EQ(calls_for((1 << 21) - 1), 1);
  EXPECT_EQ(calls_for(1 << 21), 0);
}

}  // namespace
}  // namespace wick::test
