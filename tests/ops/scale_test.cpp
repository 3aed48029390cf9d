// Broadcast products and long sums, against element-wise ops on whole operands in float64, which the fixtures
// hold to PyTorch.
#include "wick/ops/scale.h"

#include "tests/support/suite.h"
#include "wick/autograd/gradcheck.h"
#include "wick/nn/models/shortcut.h"
#include "wick/ops/binary.h"
#include "wick/ops/pool.h"
#include "wick/tensor/creation.h"
#include "wick/tensor/random.h"

namespace wick::test {
namespace {

WICK_TARGET_SUITE(Scale);

Tensor values(const Shape& shape, DType dtype, Device device, Layout layout = Layout::channels_last) {
  return laid_out(randn(shape).to(dtype).to(device), layout);
}

/// Compares the result and the gradients of the inputs whose bits are set in `tracked`.
void expect_like(const Function& actual, const Function& expected, std::vector<Tensor> inputs,
                 unsigned tracked) {
  std::vector<Tensor> exact;
  for (size_t i = 0; i < inputs.size(); ++i) {
    const bool is_tracked = (tracked >> i & 1U) != 0;
    exact.push_back(inputs[i].to(Device::cpu()).to(DType::float64).clone().requires_grad_(is_tracked));
    inputs[i] = inputs[i].detach().requires_grad_(is_tracked);
  }
  manual_seed(1);
  const Tensor y = actual(inputs);
  manual_seed(1);
  const Tensor wanted = expected(exact);
  expect_close(y, wanted);
  const Tensor upstream = values(y.shape(), y.dtype(), y.device());
  // The product makes a gradient that nothing else can see, which the kernel may overwrite.
  (y * upstream).sum().backward();
  wanted.backward(upstream.to(Device::cpu()).to(DType::float64));
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (inputs[i].requires_grad()) expect_close(inputs[i].grad(), exact[i].grad());
  }
}

Tensor whole_product(Inputs in) { return in[0] * in[1].expand(in[0].shape()); }

TEST_P(Scale, GatesScalesAndMasksAreBroadcast) {
  const std::pair<Shape, Shape> shapes[] = {{{2, 24, 5, 7}, {2, 24, 1, 1}},
                                            {{3, 5, 9, 9}, {3, 5, 1, 1}},
                                            {{2, 300, 2, 2}, {300, 1, 1}},
                                            {{3, 7, 6, 7}, {3, 1, 1, 1}},
                                            {{1, 3, 97, 101}, {3, 1, 1}},
                                            {{18, 33}, {33}},
                                            {{300}, {}}};
  for (unsigned trial = 0; const auto& [large, small] : shapes) {
    SCOPED_TRACE(testing::Message() << large << " by " << small);
    const Layout layout = ++trial % 2 == 0 ? Layout::misaligned : Layout::channels_last;
    const Tensor x = values(large, target().dtype, target().device, layout);
    const Tensor factors = values(small, target().dtype, target().device, layout);
    ASSERT_TRUE(try_scale(x, factors).defined());
    expect_like([](Inputs in) { return in[0] * in[1]; }, whole_product, {x, factors}, 3);
    expect_like([](Inputs in) { return in[1] * in[0]; }, whole_product, {x, factors}, 1 + trial % 2);
  }
}

TEST_P(Scale, LeavesWhatItCannotFoldToTheGeneralProduct) {
  const Tensor x = values({4, 8, 6, 7}, target().dtype, target().device);
  const auto factors = [&](const Shape& shape, Layout layout) {
    return values(shape, x.dtype(), x.device(), layout);
  };
  EXPECT_FALSE(try_scale(x, factors({4, 1, 1, 7}, Layout::row_major)).defined());
  EXPECT_FALSE(try_scale(x, factors({8, 6, 7}, Layout::row_major)).defined());
  EXPECT_FALSE(try_scale(x, factors({4, 8, 1, 1}, Layout::scattered)).defined());
  EXPECT_FALSE(try_scale(x, factors({8, 1, 1}, Layout::row_major).expand({4, 8, 1, 1})).defined());
  EXPECT_FALSE(try_scale(laid_out(x, Layout::scattered), factors({8, 1, 1}, Layout::row_major)).defined());
}

TEST_P(Scale, KeepsAGradientThatIsShared) {
  const Tensor x = values({2, 8, 6, 7}, target().dtype, target().device).requires_grad_();
  const Tensor upstream = values(x.shape(), x.dtype(), x.device());
  const Tensor before = upstream.clone();
  (x * values({8, 1, 1}, x.dtype(), x.device())).backward(upstream);
  expect_same(upstream, before);
}

TEST_P(Scale, SqueezesAndExcites) {
  const auto gated = [](Inputs in) { return in[0] * adaptive_avg_pool2d(in[0], 1); };
  const auto plainly = [](Inputs in) { return whole_product({in[0], avg_pool2d(in[0], {13, 15})}); };
  expect_like(gated, plainly, {values({3, 24, 13, 15}, target().dtype, target().device)}, 1);
}

TEST_P(Scale, AddsABranchThatIsScaledAndDroppedToItsShortcut) {
  // A chance of a half has a factor that bfloat16 holds.
  for (const double p : {0.0, 0.5}) {
    nn::StochasticDepth depth(p);
    const auto fused = [&](Inputs in) {
      return nn::models::add_to_shortcut(in[0], depth, in[1], in.size() > 2 ? in[2] : Tensor());
    };
    const auto in_turn = [&](Inputs in) {
      return in[0] + depth(in.size() > 2 ? whole_product({in[1], in[2]}) : in[1]);
    };
    // Under Autocast only the branch is bfloat16.
    for (const DType wide : {target().dtype, std::max(target().dtype, DType::float32)}) {
      const Tensor shortcut = values({6, 12, 5, 7}, wide, target().device);
      const Tensor y = values(shortcut.shape(), target().dtype, target().device);
      expect_like(fused, in_turn, {shortcut, y}, 3);
      expect_like(fused, in_turn, {shortcut, y, values({12, 1, 1}, wide, target().device)}, 7);
    }
  }
}

TEST(ScaleAndAdd, AgreesWithFiniteDifferences) {
  const auto input = [](const Shape& shape) {
    return values(shape, DType::float64, Device::cpu()).requires_grad_();
  };
  autograd::gradcheck([](Inputs in) { return add_scaled(in[0], in[1], in[2]); },
                      {input({65, 4}), input({65, 4}), input({4})});
}

TEST(ScaleAndAdd, ShowsAHookTheWholeBranch) {
  nn::StochasticDepth depth(0.5);
  Tensor seen;
  const auto hook = depth.register_forward_hook([&](const Tensor& input, const Tensor& output) {
    seen = input;
    return output;
  });
  const Tensor y = randn({4, 8, 6, 7}).requires_grad_();
  nn::models::add_to_shortcut(y, depth, y, full({8, 1, 1}, 2.0));
  expect_same(seen, 2 * y);
}

}  // namespace
}  // namespace wick::test
