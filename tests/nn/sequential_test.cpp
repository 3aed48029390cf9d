#include "tests/nn/helpers.h"

namespace wick::test {
namespace {

using namespace nn;

TEST(Sequential, NamesAndIndexesItsLayers) {
  Sequential model(Linear(2, 3), Named("act", Tanh()), std::make_unique<Linear>(3, 4));
  const Linear& last = model.append(Linear(4, 5));
  model.append(Named("out", Sequential(Linear(5, 1, {.bias = false}))));
  EXPECT_EQ(keys(model.state_dict()),
            Names({"0.weight", "0.bias", "2.weight", "2.bias", "3.weight", "3.bias", "out.0.weight"}));
  EXPECT_EQ(model.size(), 5);
  EXPECT_EQ(&model[1], &model.get_submodule("act"));
  EXPECT_EQ(&model[-2], &last);
  expect_error([&] { model[5]; }, "Sequential: got index 5, but has 5 layers");
  expect_error([&] { model[-6]; }, "got index -6");
  expect_error([&] { model.append(Named("act", Tanh())); }, "already has something named \"act\"");
  expect_error([&] { model.append(std::unique_ptr<Layer>()); }, "null pointer");
  EXPECT_EQ(model(ones({7, 2})).shape(), Shape({7, 1}));
}

TEST(Sequential, WithoutLayersReturnsItsInput) {
  const Tensor x = ones({2});
  EXPECT_TRUE(is_same(Sequential()(x), x));
}

WICK_TARGET_SUITE(Fusion, Variant::cudnn);

TEST_P(Fusion, AgreesWithPyTorch) {
  check("layers/fused/conv_relu", as_function(Sequential(Conv2d(2, 3, 2), ReLU())));
  check("layers/fused/linear_relu", as_function(Sequential(Linear(5, 3), ReLU())));
  check("layers/fused/batch_norm1d_relu", as_function(Sequential(BatchNorm1d(3), ReLU())));
  check("layers/fused/batch_norm2d_relu", as_function(Sequential(BatchNorm2d(3), ReLU())));
  check("layers/fused/relu_pool", as_function(Sequential(ReLU(), MaxPool2d(2, {.stride = 1}))));
  check("layers/fused/pool_relu", as_function(Sequential(MaxPool2d(2, {.stride = 1}), ReLU())));
  check("layers/fused/conv_relu_pool", as_function(Sequential(Conv2d(2, 3, 2), ReLU(), MaxPool2d(2))));
}

// ReLU6 alone is held to PyTorch. In bfloat16, some of these values round up to 6 and so lose their gradient.
TEST_P(Fusion, Relu6IsThatOfTheLayersInTurn) {
  const auto expect_as_in_turn = [](auto first) {
    for (const Tensor& parameter : first.parameters()) nn::init::constant_(parameter, 4);
    Sequential model(std::move(first), nn::ReLU6());
    model.to(target().device);
    const bool is_mixed = target().dtype == DType::bfloat16;
    if (!is_mixed) model.to(target().dtype);
    const Autocast precision(is_mixed);
    const Tensor x = (pattern({4, 1, 600, 1}, 0) * 7).to(target().dtype).to(target().device).requires_grad_();
    const Tensor fused = model(x);
    const Tensor plain = layer_by_layer(model, x);
    EXPECT_EQ(plain.min().item(), 0);
    EXPECT_EQ(plain.max().item(), 6);
    expect_same(fused, plain);
    const autograd::GradOptions upstream{.grad_output = ones_like(plain)};
    expect_close(autograd::grad(fused, {x}, upstream)[0], autograd::grad(plain, {x}, upstream)[0]);
  };
  expect_as_in_turn(Conv2d(1, 2, 1));
  expect_as_in_turn(Linear(1, 3));
  expect_as_in_turn(BatchNorm2d(1));
  expect_as_in_turn(MaxPool2d(1));
}

TEST(SequentialFusion, NoOrderOfLayersChangesAResult) {
  constexpr int kinds = 4;
  constexpr int length = 4;
  const Tensor x = pattern({2, 2, 6, 7}, 0).requires_grad_();
  for (int choices = 0; choices < kinds * kinds * kinds * kinds; ++choices) {
    Sequential model;
    for (int rest = choices; model.size() < length; rest /= kinds) {
      if (rest % kinds == 0) model.append(ReLU());
      if (rest % kinds == 1) model.append(MaxPool2d(2, {.stride = 1}));
      if (rest % kinds == 2) model.append(Conv2d(2, 2, 2));
      if (rest % kinds == 3) model.append(BatchNorm2d(2));
    }
    SCOPED_TRACE(to_string(model));
    model.to(DType::float64);
    const Tensor fused = model(x);
    const Tensor plain = layer_by_layer(model, x);
    const autograd::GradOptions upstream{.grad_output = pattern(plain.shape(), 1)};
    expect_close(fused, plain);
    expect_close(autograd::grad(fused, {x}, upstream)[0], autograd::grad(plain, {x}, upstream)[0]);
  }
}

TEST(SequentialFusion, SavesTheTensorInBetween) {
  const auto expect_fused = [](Sequential model, const Shape& shape) {
    const NoGrad no_grad;
    const Tensor x = randn(shape).contiguous(MemoryFormat::channels_last);
    const auto peak_of = [](const std::function<void()>& action) {
      reset_peak_memory_stats();
      const int64_t before = memory_stats().allocated;
      action();
      return memory_stats().peak_allocated - before;
    };
    EXPECT_LT(peak_of([&] { model(x); }), peak_of([&] { layer_by_layer(model, x); })) << model;
  };
  expect_fused(Sequential(Conv2d(2, 64, 1), ReLU()), {32, 2, 32, 32});
  expect_fused(Sequential(Linear(2, 64), ReLU()), {4096, 2});
  expect_fused(Sequential(BatchNorm1d(16), ReLU()), {4096, 16});
  expect_fused(Sequential(BatchNorm2d(16), ReLU()), {8, 16, 32, 32});
  expect_fused(Sequential(BatchNorm2d(16), nn::ReLU6()), {8, 16, 32, 32});
  expect_fused(Sequential(Conv2d(2, 64, 1), nn::GELU()), {32, 2, 32, 32});
  expect_fused(Sequential(Linear(2, 64), nn::SiLU()), {4096, 2});
  expect_fused(Sequential(BatchNorm2d(16), nn::Hardswish()), {8, 16, 32, 32});
  expect_fused(Sequential(ReLU(), MaxPool2d(2)), {8, 16, 32, 32});
  expect_fused(Sequential(MaxPool2d(2), ReLU()), {8, 16, 32, 32});
}

template <class Base>
struct Shifted : Base {
  using Base::Base;
  Tensor forward(const Tensor& x) override { return Base::forward(x) - 1; }
};

TEST(SequentialFusion, LeavesSubclassesAlone) {
  const auto expect_unfused = [](Sequential model) {
    const Tensor x = pattern({2, 2, 4, 4}, 0).to(DType::float32);
    expect_same(model(x), layer_by_layer(model, x));
  };
  expect_unfused(Sequential(Shifted<Conv2d>(2, 2, 1), ReLU()));
  expect_unfused(Sequential(Shifted<Linear>(4, 4), ReLU()));
  expect_unfused(Sequential(Shifted<BatchNorm2d>(2), ReLU()));
  expect_unfused(Sequential(ReLU(), Shifted<MaxPool2d>(2), ReLU()));
  expect_unfused(Sequential(Conv2d(2, 2, 1), Shifted<ReLU>(), MaxPool2d(2)));
}

TEST(Inference, BuildsKerassMnistModel) {
  Sequential model(Input({1, 28, 28}), Conv2d(infer, 32, 3), ReLU(), MaxPool2d(2), Conv2d(infer, 64, 3),
                   ReLU(), MaxPool2d(2), Flatten(), Dropout(), Linear(infer, 10));
  EXPECT_THAT(to_string(model), testing::HasSubstr("Parameters: 34,826 (34,826 trainable"));
  EXPECT_EQ(model.state_dict().at("8.weight").shape(), Shape({10, 1600}));
  EXPECT_EQ(model(randn({3, 1, 28, 28})).shape(), Shape({3, 10}));
}

TEST(Inference, LeavesNoTraceButTheInitialisation) {
  const auto build = [](Sequential model, InputSize channels, InputSize features) {
    manual_seed(3);
    model.append(Conv2d(channels, 4, 3, {.groups = 2}));
    model.append(Sequential{Dropout(), Lambda([](const Tensor& x) { return x + randn(x.shape()); }),
                            Flatten(), BatchNorm1d(features),
                            BatchNorm1d(features, {.track_running_stats = false}), Linear(features, 2)});
    return std::pair(std::move(model), rand({3}));
  };
  const auto [stated, draw_after_stated] = build(Sequential(), 2, 24);
  const Autocast mixed_precision;
  auto [inferred, draw_after_inferred] = build(Sequential(Input({2, 4, 5})), infer, infer);
  expect_state(inferred, stated.state_dict());
  expect_same(draw_after_inferred, draw_after_stated);
  for (const auto& [name, module] : inferred.named_modules()) EXPECT_TRUE(module.is_training()) << name;
  for (const Tensor& parameter : inferred.parameters()) {
    EXPECT_TRUE(parameter.requires_grad() && !parameter.grad().defined());
    EXPECT_EQ(parameter.dtype(), DType::float32);
  }
}

TEST(Inference, ReachesIntoUsersModulesAndFollowsTheInputsType) {
  struct Twice : Layer {
    Linear& linear = add("linear", Linear(infer, 3));
    Tensor forward(const Tensor& x) override { return linear(linear(x)); }
  };
  Sequential model(Input({3}, DType::uint8), Lambda([](const Tensor& x) { return x.to(DType::float64); }));
  const Twice& twice = model.append(Twice());
  EXPECT_EQ(twice.linear.weight().shape(), Shape({3, 3}));
  EXPECT_EQ(twice.linear.weight().dtype(), DType::float64);
}

WICK_TARGET_SUITE(Appending);

TEST_P(Appending, InfersLayersWhereTheModelHasGone) {
  Sequential model(Input({1, 4, 4}), Conv2d(infer, 2, 3));
  model.to(target().dtype);
  model.to(target().device);
  model.append(Sequential{BatchNorm2d(infer), Conv2d(infer, 3, 1), Flatten(), Linear(infer, 5)});
  for (const Tensor& parameter : model.parameters()) {
    EXPECT_EQ(parameter.dtype(), target().dtype);
    EXPECT_EQ(parameter.device(), target().device);
  }
  EXPECT_EQ(model(ones({2, 1, 4, 4}, target().options())).shape(), Shape({2, 5}));
}

TEST(Inference, NamesTheLayerThatDoesNotFit) {
  Sequential model(Input({1, 4, 4}), Conv2d(infer, 2, 3), Flatten());
  expect_error([&] { model.append(Linear(9, 1)); },
               "expects 9 (in layer \"2\" (Linear) of a Sequential whose Input has become [1, 8])");
  EXPECT_TRUE(model.is_training());
  EXPECT_EQ(model.append(Linear(infer, 1)).weight().shape(), Shape({1, 8}));

  expect_error([] { Sequential(Input({28, 28}), Conv2d(infer, 2, 3)); },
               "[1, 28, 28], but must be [N, C, H, W]");
  expect_error([] { Sequential(Input({3, 4, 4}), Conv2d(infer, 2, 3, {.groups = 2})); }, "in_channels is 3");
  expect_error([] { Sequential(Input({-1, 4}), Flatten()); }, "leave out the batch");
  expect_error([] { Sequential(Input(Shape()), Linear(infer, 1)); }, "has no size to infer");
}

TEST(Inference, SizeThatWasNeverInferredIsAnError) {
  Sequential model(ReLU(), Sequential(ReLU(), Linear(infer, 2)));
  expect_error([&] { model(ones({1, 3})); }, "1.1: the layer was given nn::infer");
  expect_error([&] { model.parameters(); }, "parameters: Linear \"1.1\" was given nn::infer");
  expect_error([&] { model.state_dict(); }, "never inferred");
  expect_error([&] { model.to(DType::float64); }, "never inferred");
  expect_error([] { Conv2d(infer, 1, 1)(ones({1, 1, 1, 1})); }, "never inferred");
  expect_error([] { Conv2d(infer, 1, 1).weight(); }, "never inferred");
  expect_error([] { Linear(infer, 1).bias(); }, "never inferred");
  expect_error([] { BatchNorm2d{infer}.running_mean(); }, "never inferred");
}

}  // namespace
}  // namespace wick::test
