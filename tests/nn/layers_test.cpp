#include "tests/nn/helpers.h"

namespace wick::test {
namespace {

WICK_TARGET_SUITE(Layers, Variant::cudnn);

TEST_P(Layers, Conv2d) {
  check("layers/conv/plain", as_function(nn::Conv2d(2, 3, 3)));
  check("layers/conv/options",
        as_function(nn::Conv2d(
            4, 2, {2, 3},
            {.stride = {2, 1}, .padding = {1, 2}, .dilation = {1, 2}, .groups = 2, .bias = false})));
}

TEST_P(Layers, Linear) {
  check("layers/linear/plain", as_function(nn::Linear(5, 3)));
  check("layers/linear/no_bias", as_function(nn::Linear(5, 3, {.bias = false})));
}

TEST_P(Layers, BatchNorm) {
  check("layers/batch_norm1d/train", as_function(nn::BatchNorm1d(3)));
  check("layers/batch_norm1d/eval", as_function(nn::BatchNorm1d(3), Mode::eval));
  check("layers/batch_norm2d/train", as_function(nn::BatchNorm2d(3, {.eps = 0.5})));
  check("layers/batch_norm2d/eval", as_function(nn::BatchNorm2d(3), Mode::eval));
  check("layers/batch_norm2d/not_affine", as_function(nn::BatchNorm2d(3, {.affine = false})));
  check("layers/batch_norm2d/untracked",
        as_function(nn::BatchNorm2d(3, {.track_running_stats = false}), Mode::eval));
}

TEST_P(Layers, BatchNormWithResidual) {
  check("layers/fused/residual", [](Inputs in) {
    nn::BatchNorm2d norm(3, {.track_running_stats = false});
    test::bind(norm, std::span(in).subspan(1, 2));
    return norm(in[0], in[3], Activation::relu);
  });
}

TEST_P(Layers, BatchNormTracksStatisticsInTrainingOnly) {
  const StateDict expected = fixture("layers/running_statistics");
  const Tensor batches = target().place(expected.at("batches"));
  nn::BatchNorm2d norm(3, {.momentum = 0.3});
  norm.to(target().dtype);
  norm.to(target().device);
  for (int64_t i = 0; i < batches.size(0); ++i) norm(batches.select(0, i));
  norm.eval();
  norm(batches.select(0, 0));
  for (const auto& [key, tensor] : norm.state_dict()) {
    SCOPED_TRACE(key);
    expect_close(tensor, expected.at(key));
  }
}

TEST_P(Layers, Pools) {
  check("layers/max_pool/plain", as_function(nn::MaxPool2d(2)));
  check("layers/max_pool/options",
        as_function(
            nn::MaxPool2d({3, 2}, {.stride = 2, .padding = {1, 0}, .dilation = {1, 2}, .ceil_mode = true})));
  check("layers/avg_pool/plain", as_function(nn::AvgPool2d(2)));
  check("layers/avg_pool/options",
        as_function(nn::AvgPool2d(
            {3, 2}, {.stride = 2, .padding = {1, 0}, .ceil_mode = true, .count_include_pad = false})));
  check("layers/adaptive_avg_pool", as_function(nn::AdaptiveAvgPool2d({2, 3})));
}

TEST_P(Layers, Upsample) {
  check(
      "layers/upsample/size",
      as_function(nn::Upsample({.size = {4, 7}, .mode = InterpolateMode::bilinear, .align_corners = true})));
  check("layers/upsample/double", as_function(nn::Upsample({.scale_factor = 2})));
  check("layers/upsample/fraction",
        as_function(nn::Upsample({.scale_factor = 1.5, .mode = InterpolateMode::bilinear})));
}

TEST_P(Layers, Activations) {
  check("layers/relu", as_function(nn::ReLU()));
  check("layers/leaky_relu/default", as_function(nn::LeakyReLU()));
  check("layers/leaky_relu/slope", as_function(nn::LeakyReLU(0.2)));
  check("layers/gelu/exact", as_function(nn::GELU()));
  check("layers/gelu/tanh", as_function(nn::GELU({.approximate = GeluApproximation::tanh})));
  check("layers/silu", as_function(nn::SiLU()));
  check("unary/relu6", as_function(nn::ReLU6()));
  check("unary/hardsigmoid", as_function(nn::Hardsigmoid()));
  check("unary/hardswish", as_function(nn::Hardswish()));
  check("layers/sigmoid", as_function(nn::Sigmoid()));
  check("layers/tanh", as_function(nn::Tanh()));
  check("layers/softmax", as_function(nn::Softmax(1)));
  check("layers/log_softmax", as_function(nn::LogSoftmax(-1)));
}

TEST_P(Layers, Basic) {
  check("layers/flatten/default", as_function(nn::Flatten()));
  check("layers/flatten/middle", as_function(nn::Flatten(1, 2)));
  check("layers/identity", as_function(nn::Identity()));
  check("layers/dropout_eval", as_function(nn::Dropout(), Mode::eval));
  check("layers/tanh", as_function(nn::Lambda([](const Tensor& x) { return tanh(x); })));
}

TEST_P(Layers, DropoutDropsItsShareInTraining) {
  manual_seed(1);
  const Tensor x = ones({4000}, target().options()).requires_grad_();
  const Tensor y = nn::Dropout(0.75)(x);
  y.sum().backward();
  const std::vector<double> values = y.to_vector<double>();
  // 1,000 are expected to be kept, with a deviation of 27.
  EXPECT_NEAR(std::ranges::count(values, 4.0), 1000, 120);
  EXPECT_EQ(std::ranges::count(values, 4.0) + std::ranges::count(values, 0.0), 4000);
  expect_same(x.grad(), y);
}

TEST(Dropout2d, DropsChannelsInTrainingOnly) {
  nn::Dropout2d layer(0.25);
  const Tensor x = ones({4, 8, 2, 2});
  manual_seed(1);
  const Tensor expected = dropout2d(x, 0.25);
  manual_seed(1);
  expect_same(layer(x), expected);
  layer.eval();
  expect_same(layer(x), x);
}

TEST(LayerErrors, BadSettings) {
  expect_error([] { nn::Conv2d(0, 4, 3); }, "Conv2d: in_channels is 0, but must be at least 1");
  expect_error([] { nn::Conv2d(3, 4, {3, 0}); }, "Conv2d: kernel_size is (3, 0)");
  expect_error([] { nn::Conv2d(3, 4, 3, {.stride = 0}); }, "Conv2d: stride is 0");
  expect_error([] { nn::Conv2d(3, 4, 3, {.padding = -1}); }, "Conv2d: padding is -1");
  expect_error([] { nn::Conv2d(3, 4, 3, {.groups = 0}); }, "Conv2d: groups is 0");
  expect_error([] { nn::Conv2d(3, 4, 3, {.groups = 2}); },
               "in_channels is 3, but must be a multiple of groups");
  expect_error([] { nn::Linear(-1, 4); }, "Linear: in_features is -1");
  expect_error([] { nn::Linear(4, -1); }, "Linear: out_features is -1");
  expect_error([] { nn::BatchNorm1d(0); }, "BatchNorm1d: num_features is 0");
  expect_error([] { nn::BatchNorm2d(3, {.eps = 0}); }, "BatchNorm2d: eps is 0");
  expect_error([] { nn::BatchNorm2d(3, {.momentum = 2}); }, "BatchNorm2d: momentum is 2");
  expect_error([] { nn::Dropout(1.5); }, "Dropout: p is 1.5");
  expect_error([] { nn::Dropout2d(-1); }, "Dropout2d: p is -1");
  expect_error([] { nn::Upsample({.align_corners = true}); }, "exactly one must be given");
  expect_error([] { nn::Upsample({.size = 4, .scale_factor = 2}); }, "exactly one must be given");
  expect_error([] { nn::Lambda(nullptr); }, "Lambda: the function is empty");
}

TEST(LayerErrors, BadInputs) {
  expect_error([] { nn::Conv2d(1, 32, 3)(zeros({8, 3, 28, 28})); },
               "conv2d: input [8, 3, 28, 28] has 3 channels, but weight [32, 1, 3, 3] expects 1");
  expect_error([] { nn::Conv2d(1, 2, 3)(zeros({1, 1, 4, 4}, {.dtype = DType::float64})); }, "float64");
  expect_error([] { nn::Linear(4, 2)(zeros({3, 5})); }, "[3, 5]");
  expect_error([] { nn::Linear(4, 2)(zeros({3, 4}, {.dtype = DType::uint8})); }, "uint8");
  expect_error([] { nn::Linear(4, 2)(Tensor()); }, "undefined");
  expect_error([] { nn::BatchNorm2d(3)(zeros({2, 3})); },
               "BatchNorm2d: input is [2, 3], but must be [N, C, H, W]");
  expect_error([] { nn::BatchNorm1d(3)(zeros({2, 3, 1, 1})); }, "must be [N, C] or [N, C, L]");
  expect_error([] { nn::BatchNorm1d(3)(zeros({2, 4})); }, "[2, 4] has 4 channels, but the layer expects 3");
  expect_error([] { nn::Upsample({.scale_factor = 2})(zeros({2, 4})); },
               "interpolate: input [2, 4] has 2 dimensions");
  expect_error([] { nn::Upsample({.scale_factor = 0.25})(zeros({1, 2, 4})); },
               "into 0.5, which is not a size");
}

TEST(LayerErrors, RefusedBatchLeavesBatchNormUnchanged) {
  nn::BatchNorm1d norm(3);
  const StateDict before = snapshot(norm);
  expect_error([&] { norm(ones({1, 3})); }, "[1, 3]");
  expect_state(norm, before);
}

}  // namespace
}  // namespace wick::test
