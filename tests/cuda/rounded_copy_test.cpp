// The bfloat16 copies that an optimiser writes for Autocast.
#include "wick/tensor/rounded_copy.h"

#include "tests/cuda/gpu_test.h"

namespace wick::test {
namespace {

struct RoundedCopies : GpuTest {
  /// The weight as a product under Autocast sees it.
  Tensor seen() const {
    const Autocast autocast;
    return matmul(identity, weight);
  }

  void step() {
    sgd.zero_grad();
    seen().sum().backward();
    sgd.step();
  }

  void expect_up_to_date() const {
    // First, since reading the weight would outdate its copy.
    const Tensor rounded = seen();
    expect_same(rounded, weight.detach().to(Device::cpu()).to(DType::bfloat16));
  }

  Tensor identity = (arange(8).unsqueeze(0) == arange(8).unsqueeze(1)).to(DType::float32).to(gpu);
  Tensor weight = randn({8, 11}).to(gpu).requires_grad_();
  optim::SGD sgd{std::vector{weight}, {.lr = 0.3}};
};

TEST_F(RoundedCopies, AreWrittenOnlyWhileAutocastAsksForThem) {
  step();
  EXPECT_TRUE(find_rounded_copy(weight).defined());
  expect_up_to_date();
  for (int i = 0; i < 2; ++i) sgd.step();
  EXPECT_FALSE(find_rounded_copy(weight).defined());
}

TEST_F(RoundedCopies, FollowEveryOtherChange) {
  const std::function<void()> changes[] = {
      [&] { weight.detach().mul_(3); },
      [&] { weight.detach().select(0, 2).zero_(); },
      [&] { weight.detach().copy_(randn({8, 11})); },
  };
  for (const auto& change : changes) {
    step();
    change();
    expect_up_to_date();
  }
}

TEST_F(RoundedCopies, AreNotKeptOnceTheProgramHasTheWeightsAddress) {
  const Tensor behind_wicks_back = from_blob(weight.data_ptr(), weight.shape(), {.device = gpu});
  step();
  behind_wicks_back.fill_(7);
  expect_up_to_date();
}

TEST_F(RoundedCopies, StayAsTheyWereForABackwardPassThatComesAfterAnUpdate) {
  step();
  identity.requires_grad_();
  const Tensor before = seen();
  sgd.step();
  before.sum().backward();
  expect_close(identity.grad().select(0, 0).to(DType::bfloat16), before.detach().sum(1));
}

}  // namespace
}  // namespace wick::test
