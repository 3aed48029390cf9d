// Which attention goes to cuDNN's fused kernels, and what the rest costs.
#include <cudnn.h>
#include <gmock/gmock.h>

#include "tests/cuda/gpu_test.h"
#include "tests/cuda_emulator/emulator.h"
#include "wick/ops/attention.h"

namespace wick::test {
namespace {

/// The kernels and the library calls that were queued.
using Launches = std::pair<int64_t, int64_t>;

Launches launches_of(const std::function<void()>& work) {
  emulator::reset_counters();
  work();
  return {emulator::counters().kernel_launches, emulator::counters().library_calls};
}

struct AttentionPlans : GpuTest {
  AttentionPlans() { cuda::settings() = {}; }

  /// Of the forward and the backward pass, over heads that lie as a packed projection leaves them.
  static std::pair<Launches, Launches> launches(int64_t batch, int64_t tokens, int64_t heads, DType dtype,
                                                const AttentionOptions& options = {}) {
    const Tensor packed = empty({batch, tokens, 3, heads, 64}, {dtype, gpu});
    std::vector<Tensor> in;
    for (int64_t i = 0; i < 3; ++i) in.push_back(packed.select(2, i).transpose(1, 2).requires_grad_());
    Tensor y;
    const Launches forward =
        launches_of([&] { y = scaled_dot_product_attention(in[0], in[1], in[2], options); });
    return {forward, launches_of([&] { autograd::grad(y, in, {.grad_output = empty_like(y)}); })};
  }

  static constexpr std::pair<Launches, Launches> fused{{0, 1}, {0, 1}};
  static constexpr std::pair<Launches, Launches> composed{{5, 2}, {8, 5}};
  emulator::Scope scope;
};

TEST_F(AttentionPlans, AreOneCallEachWayForVitAndDinov2) {
  emulator::configure({.plan_only = true});
  EXPECT_EQ(launches(256, 197, 12, DType::bfloat16), fused);
  reset_peak_memory_stats(gpu);
  EXPECT_EQ(launches(8, 1370, 6, DType::bfloat16), fused);
  // All of it, with cuDNN's workspace, is smaller than the weights would be.
  EXPECT_LT(memory_stats(gpu).peak_allocated - memory_stats(gpu).allocated, 8 * 6 * 1370 * 1370 * 2);
}

TEST_F(AttentionPlans, WriteAPackedGradientWithNoCopy) {
  const Tensor packed = randn({2, 5, 3, 2, 8}, {DType::bfloat16, gpu}).requires_grad_();
  const Tensor upstream = randn({2, 5, 2, 8}, {DType::bfloat16, gpu}).transpose(1, 2);
  const std::vector<Tensor> heads = packed.transpose(1, 3).unbind(2);
  const Tensor apart = scaled_dot_product_attention(heads[0].clone(), heads[1], heads[2]);
  const Tensor expected = autograd::grad(apart, {packed}, {.grad_output = upstream})[0];

  const Tensor y = scaled_dot_product_attention(heads[0], heads[1], heads[2]);
  EXPECT_EQ(launches_of([&] { y.backward(upstream); }), fused.second);
  expect_same(packed.grad(), expected);
}

TEST_F(AttentionPlans, AreComposedWhereCudnnDoesNotServe) {
  emulator::configure({.plan_only = true});
  EXPECT_EQ(launches(256, 197, 12, DType::float32), composed);
  EXPECT_EQ(launches(256, 197, 12, DType::bfloat16, {.is_causal = true}), composed);
  EXPECT_EQ(launches(256, 197, 12, DType::bfloat16, {.attn_mask = empty({197}, {.device = gpu})}), composed);
  cuda::settings().deterministic = true;
  EXPECT_EQ(launches(256, 197, 12, DType::bfloat16), composed);
}

TEST_F(AttentionPlans, ComposedMemoryGrowsWithTheSequenceAndNotWithItsSquare) {
  emulator::configure({.plan_only = true});
  const auto peak = [](int64_t tokens) {
    reset_peak_memory_stats(gpu);
    const int64_t before = memory_stats(gpu).allocated;
    launches(1, tokens, 12, DType::float32);
    return memory_stats(gpu).peak_allocated - before;
  };
  EXPECT_LE(peak(8192), 2 * peak(4096));
}

TEST_F(AttentionPlans, CanBeCapturedAndGiveWayWhenCudnnTurnsThemDown) {
  const Tensor x = randn({2, 2, 5, 8}, {DType::bfloat16, gpu}).requires_grad_();
  const auto step = [&](const Tensor& query) {
    return autograd::grad(scaled_dot_product_attention(query, x, x).sum(), {x})[0];
  };
  auto captured = capture(step);
  const Tensor query = randn(x.shape(), {DType::bfloat16, gpu});
  const Tensor expected = step(query);
  for (int i = 0; i < 3; ++i) expect_same(captured(query), expected);

  emulator::fail_call("cudnnBackendExecute", 2, CUDNN_STATUS_NOT_SUPPORTED);
  EXPECT_EQ(launches_of([&] { expect_close(step(query), expected); }).second, 1 + 4);
  emulator::fail_call("cudnnBackendExecute", 1, CUDNN_STATUS_NOT_SUPPORTED);
  EXPECT_EQ(launches_of([&] { expect_close(step(query), expected); }).second, 2 + 4);
}

}  // namespace
}  // namespace wick::test
