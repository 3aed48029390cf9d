// The results of layer norm and of an activation, which a linear layer makes again for its backward pass.
#include "tests/support/suite.h"
#include "wick/autograd/grad.h"
#include "wick/ops/binary.h"
#include "wick/ops/matmul.h"
#include "wick/ops/normalization.h"
#include "wick/tensor/memory.h"
#include "wick/tensor/random.h"

namespace wick::test {
namespace {

struct Remade : testing::Test {
  Tensor normalized() const { return layer_norm(x, {16}, gains, shifts); }
  Tensor activated(const Tensor& input) const { return linear(input, weight, {}, Activation::gelu); }
  std::vector<Tensor> gradients(const Tensor& y) const {
    return autograd::grad(y, {x, gains, shifts, weight}, {.grad_output = x.detach(), .retain_graph = true});
  }

  static constexpr int64_t bytes = 1 << 20;
  const Tensor x = randn({2, bytes / 128, 16}).requires_grad_();
  const Tensor gains = randn({16}).requires_grad_();
  const Tensor shifts = randn({16}).requires_grad_();
  const Tensor weight = randn({16, 16}).requires_grad_();
};

TEST_F(Remade, TensorsAreNotKeptAndGiveTheSameGradients) {
  // A clone is on no offer.
  const std::vector<Tensor> expected = gradients(linear(activated(normalized().clone()).clone(), weight));
  const int64_t before = memory_stats(Device::cpu()).allocated;
  const Tensor y = linear(activated(normalized()), weight);
  for (int pass = 0; pass < 2; ++pass) {
    // That is the result, the activation's input and the statistics.
    EXPECT_LT(memory_stats(Device::cpu()).allocated - before, 2.5 * bytes);
    const std::vector<Tensor> grads = gradients(y);
    for (size_t i = 0; i < grads.size(); ++i) expect_same(grads[i], expected[i]);
  }
}

TEST_F(Remade, TensorsMayBeAnyView) {
  const auto part = [](const Tensor& y) { return y[1].slice(0, 3, 900, 2); };
  expect_same(autograd::grad(linear(part(normalized()), weight).sum(), {weight})[0],
              autograd::grad(linear(part(normalized().clone()), weight).sum(), {weight})[0]);
}

TEST_F(Remade, TensorsThatWereChangedAreKept) {
  const std::function<void(const Tensor&)> changes[] = {[](const Tensor& y) { y.detach().mul_(2); },
                                                        [](const Tensor& y) { *y.data<float>() = 1e3; }};
  for (const auto& change : changes) {
    const Tensor y = normalized();
    change(y);
    expect_same(gradients(linear(y, weight))[3], gradients(linear(y.clone(), weight))[3]);
  }
}

TEST_F(Remade, TensorsLeaveTheRulesOfCompoundAssignment) {
  Tensor y = x * 1;
  const auto add_branch = [&] { y += linear(layer_norm(y, {16}), weight); };
  add_branch();
  const Tensor view = y[0];
  expect_error(add_branch, "shares its memory");
}

TEST_F(Remade, TensorsAreKeptAfterDetach) {
  const Tensor y = normalized();
  const Tensor loss = linear(y.detach(), weight).sum();
  const Tensor expected = autograd::grad(linear(y.clone(), weight).sum(), {weight})[0];
  shifts.detach().add_(1);
  *x.data<float>() = 1e3;
  expect_same(autograd::grad(loss, {weight})[0], expected);
}

TEST_F(Remade, TensorsNeedTheirSourcesUnchanged) {
  const Tensor loss = linear(normalized(), weight).sum();
  shifts.detach().add_(1);
  expect_error([&] { autograd::grad(loss, {weight}); }, "linear saved a tensor [16]");
}

}  // namespace
}  // namespace wick::test
