// Batch norm folded into a 1x1 convolution, against the two ops in float64 on the CPU.
#include <cmath>

#include "tests/cuda/gpu_test.h"
#include "wick/autograd/node.h"
#include "wick/nn/conv_norm_pair.h"

namespace wick::test {
namespace {

using nn::ConvNormPair;

Tensor rounded(const Tensor& x) { return x.to(DType::bfloat16).to(DType::float32); }
Tensor exact(const Tensor& x) { return x.detach().to(Device::cpu()).to(DType::float64); }
double norm_of(const Tensor& x) { return std::sqrt((x * x).sum().item()); }
double error_of(const Tensor& x, const Tensor& expected) {
  return norm_of(exact(x) - exact(expected)) / norm_of(exact(expected));
}

struct Pair : nn::Module {
  Pair(int64_t in, int64_t out, Size2d stride = 1, const nn::BatchNormOptions& options = {})
      : conv(add("conv", nn::Conv2d(in, out, 1, {.stride = stride, .bias = false}))),
        norm(add("norm", nn::BatchNorm2d(out, options))) {
    for (const Tensor& parameter : parameters())
      parameter.detach().copy_(rounded(parameter.dim() == 1 ? randn({out}) : parameter.detach()));
  }

  std::optional<ConvNormPair> find(const Tensor& x, Activation activation = Activation::none) {
    return ConvNormPair::find(conv, norm, x, activation);
  }
  /// On the GPU it must be folded.
  Tensor operator()(const Tensor& x, const Tensor& residual = {}, Activation activation = Activation::none) {
    return x.device().is_cpu() ? norm(conv(x), residual, activation) : find(x, activation).value()(residual);
  }

  nn::Conv2d& conv;
  nn::BatchNorm2d& norm;
};

/// Two pairs whose results are added. The second has a stride.
struct Projected : nn::Module {
  Tensor operator()(const Tensor& x, const Tensor& wide, Activation activation) {
    if (x.device().is_cpu()) return main(x, projection(wide), activation);
    return main.find(x, activation).value()(projection.find(wide).value());
  }

  Pair& main = add("main", Pair(8, 32));
  Pair& projection = add("projection", Pair(16, 32, {2, 3}));
};

struct ConvBatchNorm : GpuTest {
  /// Runs `forward(net, inputs, activation)` and its backward pass twice, so that the gradients add up, and
  /// compares the result, all gradients and all buffers.
  template <class Make, class Forward>
  static void expect_as_two_ops(const Make& make, const std::vector<Tensor>& inputs, Activation activation,
                                const Forward& forward, bool inputs_need_gradients = true) {
    Tensor grad;
    const auto run = [&](Device device) {
      manual_seed(1);
      auto net = make();
      std::vector<Tensor> leaves;
      for (const Tensor& x : inputs) {
        const Tensor leaf = device.is_cpu() ? exact(rounded(x)) : x.to(DType::bfloat16).to(gpu);
        leaves.push_back(leaf.requires_grad_(inputs_need_gradients));
      }
      if (device.is_cpu()) {
        net.to(DType::float64);
        // No gradient goes where rounding could put the result on the other side of a kink.
        manual_seed(1);
        auto twin = make();
        twin.to(DType::float64);
        const Tensor sum = forward(twin, leaves, Activation::none).detach();
        grad = rounded((randn(sum.shape()) + sum / 4 + 0.25) * (abs(sum) > 0.1) * (abs(sum - 6) > 0.2));
      }
      net.to(device);
      const Autocast autocast(device.is_cuda());
      StateDict results;
      for (int pass = 0; pass < 2; ++pass) {
        const Tensor y = forward(net, leaves, activation);
        y.backward(grad.to(y.dtype()).to(device));
        results.set("y", y);
      }
      for (const auto& [name, buffer] : net.named_buffers()) results.set(name, buffer);
      for (const auto& [name, parameter] : net.named_parameters()) {
        if (parameter.grad().defined()) results.set(name, parameter.grad());
      }
      for (size_t i = 0; i < leaves.size() && inputs_need_gradients; ++i)
        results.set("input " + std::to_string(i), leaves[i].grad());
      return results;
    };
    const StateDict expected = run(Device::cpu());
    const StateDict actual = run(gpu);
    ASSERT_EQ(actual.size(), expected.size());
    for (const auto& [name, value] : expected) {
      // Images are rounded, and their channels differ in scale. The rest comes from long sums in float32.
      if (actual.at(name).dtype() == DType::bfloat16) {
        EXPECT_LT(error_of(actual.at(name), value), tolerance(DType::bfloat16) / 2) << name;
      } else {
        const double allowed = name.ends_with("running_var") ? 2e-4 : 1e-3;
        EXPECT_EQ(difference(exact(actual.at(name)), exact(value), allowed), "") << name;
      }
    }
  }

  static constexpr auto alone = [](Pair& pair, const std::vector<Tensor>& x, Activation activation) {
    return pair(x[0], x.size() > 1 ? x[1] : Tensor(), activation);
  };

  /// It is as after a ReLU, and its channels are correlated.
  static Tensor features(const Shape& shape) {
    return relu(randn(shape) + randn({shape[0], 1, shape[2], shape[3]}));
  }
};

TEST_F(ConvBatchNorm, EqualsTheTwoOps) {
  for (const Activation activation : {Activation::none, Activation::relu, Activation::relu6}) {
    const auto make = [] { return Pair(8, 24, 1, {.momentum = 1}); };
    expect_as_two_ops(make, {features({3, 8, 15, 13})}, activation, alone);
    expect_as_two_ops(make, {features({3, 8, 15, 13}), 3 * randn({3, 24, 15, 13})}, activation, alone);
  }
}

TEST_F(ConvBatchNorm, SumsManyRowsInParts) {
  expect_as_two_ops([] { return Pair(8, 16); }, {features({3, 8, 75, 77})}, Activation::relu, alone);
}

TEST_F(ConvBatchNorm, TakesMoreChannelsThanAWarpHasThreads) {
  expect_as_two_ops([] { return Pair(40, 80); }, {features({2, 40, 36, 36})}, Activation::relu, alone);
}

TEST_F(ConvBatchNorm, AddsAStridedProjection) {
  expect_as_two_ops([] { return Projected(); }, {features({2, 8, 23, 24}), features({2, 16, 45, 71})},
                    Activation::relu,
                    [](Projected& net, const std::vector<Tensor>& x, Activation activation) {
                      return net(x[0], x[1], activation);
                    });
}

TEST_F(ConvBatchNorm, LeavesOutWhatIsFrozenOrAbsent) {
  const Tensor x = features({2, 8, 16, 17});
  for (const std::string frozen : {"conv", "norm"}) {
    const auto make = [&] {
      Pair pair(8, 16);
      pair.get_submodule(frozen).requires_grad_(false);
      return pair;
    };
    for (const bool input_needs_gradient : {false, true})
      expect_as_two_ops(make, {x}, Activation::relu, alone, input_needs_gradient);
  }
  expect_as_two_ops([] { return Pair(8, 16, 1, {.affine = false, .track_running_stats = false}); }, {x},
                    Activation::relu, alone);
}

TEST_F(ConvBatchNorm, TakesDeadAndConstantChannelsAndAWeightOfZero) {
  const Tensor x = features({2, 8, 16, 17});
  x.select(1, 0).zero_();
  x.select(1, 1).fill_(3.3);
  const auto make = [] {
    Pair pair(8, 16);
    pair.norm.weight().detach().slice(0, 0, 4).zero_();
    return pair;
  };
  expect_as_two_ops(make, {x}, Activation::relu, alone);
}

TEST_F(ConvBatchNorm, IsNoWorseThanTheTwoOpsWhereMeansAreLarge) {
  for (const double mean : {10, 30, 100}) {
    const Tensor x = rounded(randn({2, 8, 32, 32}) + mean);
    Pair pair(8, 16);
    const Tensor expected = pair(x);
    pair.to(gpu);
    const Autocast autocast;
    EXPECT_LT(error_of(pair(x.to(gpu)), expected), error_of(pair.norm(pair.conv(x.to(gpu))), expected))
        << mean;
  }
}

TEST_F(ConvBatchNorm, GivesItsBiasForAConstantInput) {
  const Autocast autocast;
  for (const double value : {0.0, 0.7, 777.0}) {
    const Tensor x = (value * rand({8, 1, 1})).expand({3, 8, 31, 33}).to(gpu);
    Pair first(8, 16, 1, {.momentum = 1});
    Pair second(8, 16);
    for (Pair* pair : {&first, &second}) pair->to(gpu);
    const Tensor y = first.find(x).value()(second.find(x).value());
    expect_close(y, (first.norm.bias() + second.norm.bias()).detach().reshape({16, 1, 1}).expand(y.shape()));
    EXPECT_EQ((first.norm.running_var() >= 0).sum().item(), 16) << value;
  }
}

TEST_F(ConvBatchNorm, KeepsNanAndInfinityThroughItsReLU) {
  for (const double bad : {NAN, INFINITY}) {
    for (const size_t spoilt : {0, 1}) {
      const std::vector<Tensor> inputs{rounded(features({2, 8, 16, 17})), rounded(randn({2, 16, 16, 17}))};
      inputs[spoilt].select(0, 1).select(0, 2).select(0, 3).select(0, 4).fill_(bad);
      Pair pair(8, 16);
      const Tensor expected = pair(inputs[0], inputs[1], Activation::relu);
      ASSERT_FALSE(std::isfinite(expected.sum().item()));
      pair.to(gpu);
      const Autocast autocast;
      expect_close(pair(inputs[0].to(gpu), inputs[1].to(DType::bfloat16).to(gpu), Activation::relu),
                   expected);
    }
  }
}

TEST_F(ConvBatchNorm, WritesItsGradientsIntoBuckets) {
  const Autocast autocast;
  Pair pair(8, 16);
  pair.to(gpu);
  const Tensor y = pair(features({2, 8, 16, 17}).to(gpu), {}, Activation::relu);
  y.backward(y.detach(), {.retain_graph = true});
  std::vector<std::pair<Tensor, Tensor>> places_and_gradients;
  for (const Tensor& parameter : pair.parameters()) {
    places_and_gradients.emplace_back(zeros_like(parameter.grad()), parameter.grad());
    parameter.set_grad({});
    autograd::edge_of(parameter).node->outputs.front().bucket_view.move_to(places_and_gradients.back().first);
  }
  y.backward(y.detach());
  for (const auto& [place, gradient] : places_and_gradients) expect_same(place, gradient);
}

TEST_F(ConvBatchNorm, IsOnlyForTrainingUnderAutocastOnShapesThatGain) {
  const auto folds = [](Pair pair, const Shape& shape, Activation activation = Activation::relu) {
    pair.to(gpu);
    return pair.find(empty(shape, {.device = gpu}), activation).has_value();
  };
  const Shape shape{2, 8, 16, 16};
  EXPECT_FALSE(folds(Pair(8, 16), shape));
  const Autocast autocast;
  EXPECT_TRUE(folds(Pair(8, 16), shape));
  EXPECT_FALSE(Pair(8, 16).find(empty(shape)));
  EXPECT_FALSE(folds(Pair(8, 16), shape, Activation::gelu));
  EXPECT_FALSE(folds(Pair(8, 8), shape));
  EXPECT_FALSE(folds(Pair(8, 20), shape));
  EXPECT_FALSE(folds(Pair(8, 16), {2, 8, 16, 15}));
  EXPECT_FALSE(folds(Pair(8, 16, 2), shape));
  // So many rows need parts, but their number is prime.
  EXPECT_FALSE(folds(Pair(8, 16), {1, 8, 1, 8209}));
  Pair evaluating(8, 16);
  evaluating.eval();
  EXPECT_FALSE(folds(std::move(evaluating), shape));
  cuda::settings().prefer_cudnn = true;
  EXPECT_FALSE(folds(Pair(8, 16), shape));
}

nn::Sequential widening_net(int64_t features = 16) {
  manual_seed(2);
  nn::Sequential net(nn::Conv2d(8, 16, 1, {.bias = false}), nn::BatchNorm2d(features), nn::ReLU(),
                     nn::Conv2d(16, 32, 1, {.bias = false}), nn::BatchNorm2d(32), nn::ReLU(),
                     nn::MaxPool2d(2), nn::AdaptiveAvgPool2d(2), nn::Flatten(), nn::Linear(128, 4));
  net.to(gpu);
  return net;
}

TEST_F(ConvBatchNorm, ErrorsStillNameTheirLayers) {
  const Autocast autocast;
  expect_error([] { widening_net()(zeros({2, 16, 32, 32}, {.device = gpu})); }, "0: ");
  expect_error([] { widening_net(24)(zeros({2, 8, 32, 32}, {.device = gpu})); }, "1: ");
  Pair pair(8, 16);
  pair.to(gpu);
  expect_error([&] { pair(zeros({2, 8, 16, 16}, {.device = gpu}), zeros({3}, {.device = gpu})); }, "norm: ");
}

TEST_F(ConvBatchNorm, TrainsInASequentialAndInACapturedStep) {
  const Autocast autocast;
  const auto [x, y] = striped_batch({4, 8, 16, 16}, 4, 0, gpu);
  const auto losses = [&, &x = x, &y = y](bool is_captured) {
    nn::Sequential net = widening_net();
    optim::SGD sgd(net.parameters(), {.lr = 0.05});
    Step step = [&](const Tensor& images, const Tensor& labels) {
      return train_step(net, sgd, images, labels);
    };
    if (is_captured) step = capture(step);
    std::vector<Tensor> all(4);
    for (Tensor& loss : all) loss = step(x, y).detach().clone();
    return stack(all);
  };
  const Tensor folded = losses(false);
  expect_same(losses(true), folded);
  cuda::settings().prefer_cudnn = true;
  const Tensor in_turn = losses(false);
  EXPECT_GT(error_of(folded, in_turn), 0);
  EXPECT_LT(error_of(folded, in_turn), tolerance(DType::bfloat16));
}

TEST_F(ConvBatchNorm, ServesResNetsBottlenecksAsWellAsTheTwoOps) {
  nn::models::ResNet net = nn::models::resnet50();
  auto& first = net.get_submodule<nn::Layer>("layer1.0");
  auto& second = net.get_submodule<nn::Layer>("layer1.1");
  const Tensor x = rounded(features({1, 64, 64, 64}));
  const Tensor grad = rounded(randn({1, 256, 64, 64}));
  const auto gradients = [&](Device device) {
    const Autocast autocast(device.is_cuda());
    StateDict results;
    for (nn::Layer* block : {&first, &second}) {
      block->to(device);
      block->zero_grad();
    }
    const Tensor y = second(first(x.to(device)));
    y.backward(grad.to(y.dtype()).to(device));
    results.set("y", exact(y));
    for (const auto& [name, parameter] : first.named_parameters()) results.set(name, exact(parameter.grad()));
    return results;
  };
  const StateDict expected = gradients(Device::cpu());
  const StateDict folded = gradients(gpu);
  cuda::settings().prefer_cudnn = true;
  const StateDict in_turn = gradients(gpu);
  EXPECT_GT(error_of(folded.at("y"), in_turn.at("y")), 0);
  // Most of a gradient's error comes from the few ReLUs that rounding flips, so it varies.
  for (const auto& [name, value] : expected)
    EXPECT_LT(error_of(folded.at(name), value), 2 * error_of(in_turn.at(name), value)) << name;
}

}  // namespace
}  // namespace wick::test
