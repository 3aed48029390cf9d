#include "tests/nn/helpers.h"

namespace wick::test {
namespace {

using namespace nn::init;

/// Sampling moves a deviation or a uniform bound by about 1% in the smallest of these tensors, and a normal
/// sample's largest value by about 7%. A uniform's largest is 1.7 deviations and a normal's over 4.
void expect_spread(const std::string& name, const Tensor& weight) {
  SCOPED_TRACE(name);
  const std::vector<double> expected = fixture("layers/spread").at(name).to_vector<double>();
  const Tensor values = weight.detach().to(Device::cpu()).to(DType::float64);
  const double deviation = std::sqrt(values.var().item());
  EXPECT_NEAR(deviation / expected[0], 1, 0.04);
  EXPECT_NEAR(abs(values).max().item() / expected[1], 1, name.ends_with("normal") ? 0.3 : 0.01);
  EXPECT_NEAR(values.mean().item() / deviation, 0, 0.1);
}

WICK_TARGET_SUITE(Initialisers);

TEST_P(Initialisers, SpreadAsPyTorchsDo) {
  manual_seed(0);
  const Tensor weight = zeros({200, 50, 3, 2}, target().options()).requires_grad_();
  expect_spread("kaiming_uniform", kaiming_uniform_(weight));
  expect_spread("kaiming_uniform_slope", kaiming_uniform_(weight, {.a = 2}));
  expect_spread("kaiming_normal",
                kaiming_normal_(weight, {.mode = FanMode::fan_out, .nonlinearity = Nonlinearity::tanh}));
  expect_spread("xavier_uniform", xavier_uniform_(weight));
  xavier_normal_(weight, 3);
  expect_spread("xavier_normal", weight);
  EXPECT_TRUE(weight.is_leaf());
}

TEST(Init, LayersStartAsPyTorchsDo) {
  manual_seed(0);
  const nn::Conv2d conv(100, 2000, {3, 2}, {.groups = 2});
  const nn::Linear linear(30, 2000);
  expect_spread("conv_weight", conv.weight());
  expect_spread("conv_bias", conv.bias());
  expect_spread("linear_weight", linear.weight());
  expect_spread("linear_bias", linear.bias());
  EXPECT_TRUE(conv.weight().is_contiguous(MemoryFormat::channels_last));
}

TEST(Init, SeedDecidesTheWeights) {
  const auto weight = [](uint64_t seed) {
    manual_seed(seed);
    return nn::Conv2d(2, 3, 3).weight();
  };
  EXPECT_TRUE(equal(weight(4), weight(4)));
  EXPECT_FALSE(equal(weight(4), weight(5)));
}

TEST(Init, PlainFillsNeedNoScope) {
  manual_seed(0);
  const Tensor weight = empty({4000}, {.requires_grad = true});
  EXPECT_EQ(ones_(weight).sum().item(), 4000);
  EXPECT_EQ(constant_(weight, 0.5).sum().item(), 2000);
  EXPECT_EQ(zeros_(weight).sum().item(), 0);
  // Five standard errors.
  EXPECT_NEAR(normal_(weight, 3, 2).mean().item(), 3, 0.16);
  EXPECT_NEAR(weight.var().item(), 4, 0.45);
  EXPECT_NEAR(uniform_(weight, -1, 3).min().item(), -1, 0.02);
  EXPECT_NEAR(weight.max().item(), 3, 0.02);
}

TEST(Init, Gains) {
  using enum Nonlinearity;
  std::vector<double> gains;
  for (const Nonlinearity each : {linear, conv2d, sigmoid, tanh, relu, leaky_relu, selu}) {
    gains.push_back(calculate_gain(each));
  }
  gains.push_back(calculate_gain(leaky_relu, 0.3));
  expect_close(tensor(gains), fixture("layers/gains").at("values"));
}

TEST(Init, EmptyAndUnfitWeights) {
  EXPECT_EQ(kaiming_uniform_(zeros({3, 0})).shape(), Shape({3, 0}));
  EXPECT_EQ(xavier_normal_(zeros({0, 0})).shape(), Shape({0, 0}));
  expect_error([] { kaiming_normal_(zeros({3})); }, "kaiming_normal_: weight is [3]");
  expect_error([] { xavier_uniform_(zeros({3, 3}, {.dtype = DType::int64})); }, "int64");
  expect_error([] { xavier_uniform_(zeros({3, 3}), -1); }, "xavier_uniform_: gain is -1");
}

}  // namespace
}  // namespace wick::test
