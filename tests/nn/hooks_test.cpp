#include "tests/nn/helpers.h"
#include "wick/nn/conv_norm_pair.h"

namespace wick::test {
namespace {

using X = const Tensor&;

WICK_TARGET_SUITE(ForwardHooks);

/// Each call of the layer adds its input and its output to `seen`.
HookHandle watch(nn::Layer& layer, std::vector<Tensor>& seen) {
  return layer.register_forward_hook([&seen](X input, X output) {
    seen.insert(seen.end(), {input, output});
    return Tensor();
  });
}

TEST_P(ForwardHooks, SeeEachLayersOwnOutputWhereItWouldBeFused) {
  nn::Sequential model(nn::Conv2d(2, 3, 2), nn::ReLU(), nn::MaxPool2d(2), nn::ReLU(), nn::BatchNorm2d(3),
                       nn::SiLU(), nn::Flatten(), nn::Linear(12, 4), nn::GELU());
  model.to(target().dtype);
  model.to(target().device);
  std::vector<Tensor> values{target().place(pattern({3, 2, 5, 5}, 1))};
  for (int64_t i = 0; i < model.size(); ++i) values.push_back(model[i](values.back()));
  for (int64_t i = 0; i < model.size(); ++i) {
    SCOPED_TRACE(i);
    std::vector<Tensor> seen;
    const HookHandle hook = watch(model[i], seen);
    expect_close(model(values.front()), values.back());
    hook.remove();
    model(values.front());
    ASSERT_EQ(seen.size(), 2);
    expect_close(seen[0], values[i]);
    expect_close(seen[1], values[i + 1]);
  }
}

TEST_P(ForwardHooks, ComeBeforeTheResidualAndTheActivation) {
  nn::BatchNorm1d norm(3);
  norm.to(target().dtype);
  norm.to(target().device);
  const Tensor x = target().place(pattern({4, 3}, 1));
  const Tensor residual = target().place(pattern({4, 3}, 2));
  const Tensor plain = norm(x);
  std::vector<Tensor> seen;
  norm.register_forward_hook([](X, X output) { return -output; });
  watch(norm, seen);
  expect_same(norm(x, residual, Activation::relu), relu(residual - plain));
  ASSERT_EQ(seen.size(), 2);
  expect_same(seen[1], -plain);
}

TEST_P(ForwardHooks, KeepABatchNormOutOfItsConvolution) {
  nn::Sequential model(nn::Conv2d(8, 16, 1, {.bias = false}), nn::BatchNorm2d(16));
  model.to(target().device);
  const Tensor x = ones({2, 8, 16, 16}, {.device = target().device});
  const Autocast autocast;
  const auto is_folded = [&] {
    return nn::ConvNormPair::find(model.get_submodule<nn::Conv2d>("0"),
                                  model.get_submodule<nn::BatchNorm2d>("1"), x, Activation::none)
        .has_value();
  };
  for (const int64_t i : {0, 1}) {
    EXPECT_EQ(is_folded(), x.device().is_cuda());
    std::vector<Tensor> seen;
    const HookHandle hook = watch(model[i], seen);
    EXPECT_FALSE(is_folded());
    model(x);
    EXPECT_EQ(seen.size(), 2);
    hook.remove();
  }
}

TEST(ForwardHook, ReadsTheLayersOfAModelsFeatures) {
  auto model = nn::models::resnet18();
  const NoGrad no_grad;
  std::vector<Tensor> seen;
  watch(model.get_submodule<nn::Layer>("layer1.0.bn1"), seen);
  watch(model.get_submodule<nn::Layer>("layer4"), seen);
  const Tensor features = model.features(pattern({2, 3, 32, 32}, 1).to(DType::float32));
  ASSERT_EQ(seen.size(), 4);
  EXPECT_LT(seen[1].min().item(), 0);
  expect_same(flatten(seen[3], 1), features);
}

TEST(ForwardHook, GradientsPassThroughAReplacement) {
  nn::Identity layer;
  layer.register_forward_hook([](X input, X output) { return input * output; });
  const Tensor x = tensor({3.0}, {.requires_grad = true});
  layer(x).backward();
  EXPECT_EQ(x.grad().item(), 6);
}

TEST(ForwardHook, KeepsItsStateAndMayRemoveItself) {
  nn::Identity layer;
  std::optional<HookHandle> handle;
  handle = layer.register_forward_hook([&handle, calls = 0](X, X output) mutable {
    if (++calls == 2) handle->remove();
    return output + calls;
  });
  for (const int expected : {1, 2, 0}) EXPECT_EQ(layer(zeros({})).item(), expected);
  EXPECT_FALSE(layer.has_forward_hooks());
  expect_error([&] { layer.register_forward_hook({}); }, "the hook is empty");
}

TEST(ForwardHook, FollowsItsLayerAndItsHandleMayOutliveIt) {
  std::vector<Tensor> seen;
  nn::ReLU layer;
  const HookHandle hook = watch(layer, seen);
  nn::Sequential(nn::Linear(1, 1), std::move(layer))(ones({1}));
  EXPECT_EQ(seen.size(), 2);
  hook.remove();
}

TEST(ForwardHook, FiresOnceForASubclassThatCallsItsBase) {
  struct Rectified : nn::Linear {
    Rectified() : nn::Linear(2, 8) {}
    Tensor forward(X x) override { return (*this)(x, Activation::relu) + 1; }
  } layer;
  std::vector<Tensor> seen;
  watch(layer, seen);
  const Tensor y = layer(ones({2}));
  ASSERT_EQ(seen.size(), 2);
  expect_same(seen[1], y);
}

TEST(ForwardHook, IsLeftOutOfDryRuns) {
  std::vector<Tensor> seen;
  nn::Linear layer(nn::infer, 2);
  watch(layer, seen);
  nn::Sequential model(nn::Input({3}), std::move(layer));
  nn::record(model, ones({1, 3}));
  EXPECT_EQ(seen.size(), 0);
  model(ones({1, 3}));
  EXPECT_EQ(seen.size(), 2);
}

}  // namespace
}  // namespace wick::test
