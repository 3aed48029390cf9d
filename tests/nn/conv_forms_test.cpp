// Transposed and one-dimensional convolution, as ops and as layers.
#include "wick/nn/conv_forms.h"

#include "tests/nn/helpers.h"

namespace wick::test {
namespace {

using testing::ElementsAre;

WICK_TARGET_SUITE(OtherConvolutions);

nn::ConvTranspose2d transposed_layer() {
  return {4,
          6,
          {3, 2},
          {.stride = 2, .padding = {1, 0}, .output_padding = {0, 1}, .groups = 2, .dilation = {1, 2}}};
}

nn::Conv1d one_dimensional_layer() {
  return {4, 2, 3, {.stride = 2, .padding = 1, .dilation = 3, .groups = 2, .bias = false}};
}

TEST_P(OtherConvolutions, Transposed) {
  for (const std::string& name : cases_under("conv_forms/transposed")) {
    const std::vector<int64_t> s = fixture(name).at("settings").to_vector<int64_t>();
    check(name, [&](Inputs in) {
      return conv_transpose2d(in[0], in[1], in[2],
                              {{s[0], s[1]}, {s[2], s[3]}, {s[4], s[5]}, s[8], {s[6], s[7]}});
    });
  }
  check("conv_forms/transposed_without_bias", [](Inputs in) { return conv_transpose2d(in[0], in[1]); });
  check("conv_forms/transposed_layer", as_function(transposed_layer()));
}

TEST_P(OtherConvolutions, OneDimensional) {
  for (const std::string& name : cases_under("conv_forms/one_dimensional")) {
    const std::vector<int64_t> s = fixture(name).at("settings").to_vector<int64_t>();
    check(name, [&](Inputs in) { return conv1d(in[0], in[1], in[2], {s[0], s[1], s[2], s[3]}); });
  }
  check("conv_forms/one_dimensional_layer", as_function(one_dimensional_layer()));
}

TEST_P(OtherConvolutions, FollowAutocast) {
  const DType rounded = target().dtype == DType::float64 ? DType::float64 : DType::bfloat16;
  const Tensor weight = ones({2, 2, 2, 2}, target().options()).requires_grad_();
  const Autocast autocast;
  const Tensor enlarged = conv_transpose2d(ones({1, 2, 2, 2}, target().options()), weight);
  const Tensor filtered = conv1d(ones({1, 2, 2}, target().options()), weight[0]);
  EXPECT_EQ(enlarged.dtype(), rounded);
  EXPECT_EQ(filtered.dtype(), rounded);
  (enlarged.sum() + filtered.sum()).backward();
  expect_same(weight.grad()[0], full({2, 2, 2}, 5.0));
  expect_same(weight.grad()[1], full({2, 2, 2}, 4.0));
}

TEST(OtherConvolutionLayers, PrintAsInPyTorch) {
  // Wick's text goes on with the number of parameters.
  EXPECT_THAT(to_string(transposed_layer()),
              testing::StartsWith(text(fixture("conv_forms/transposed_layer").at("text"))));
  EXPECT_THAT(to_string(one_dimensional_layer()),
              testing::StartsWith(text(fixture("conv_forms/one_dimensional_layer").at("text"))));
}

TEST(OtherConvolutionLayers, StartWithPyTorchsKeysAndBounds) {
  const auto expect_bound = [](const nn::Module& layer, double fan_in) {
    EXPECT_THAT(keys(layer.state_dict()), ElementsAre("weight", "bias"));
    for (const Tensor& parameter : layer.parameters()) {
      const double largest = abs(parameter).max().item() * std::sqrt(fan_in);
      EXPECT_TRUE(largest > 0.9 && largest < 1 + 1e-6) << largest;
    }
  };
  manual_seed(0);
  expect_bound(nn::ConvTranspose2d(8, 200, 2, {.groups = 2}), 100 * 2 * 2);
  expect_bound(nn::Conv1d(8, 200, 3, {.groups = 2}), 4 * 3);
}

TEST(OtherConvolutionLayers, InferTheirInputAndAreOneEntryEachInTheRecord) {
  nn::Sequential model(nn::Input({3, 2, 2}), nn::ConvTranspose2d(nn::infer, 5, 2, {.stride = 2}),
                       nn::Flatten(2), nn::Conv1d(nn::infer, 7, 3));
  EXPECT_EQ(model.state_dict().at("0.weight").shape(), Shape({3, 5, 2, 2}));
  EXPECT_EQ(model.state_dict().at("2.weight").shape(), Shape({7, 5, 3}));
  Names ops;
  for (const graph::Node& node : nn::record(model, ones({1, 3, 2, 2})).nodes) ops.push_back(node.op);
  EXPECT_THAT(ops, ElementsAre("conv_transpose2d", "flatten", "conv1d"));
  expect_error([] { nn::Conv1d(nn::infer, 2, 1)(ones({1, 2, 3})); }, "never inferred");
}

TEST(OtherConvolutionErrors, SayWhatWasWanted) {
  const Tensor x = ones({1, 2, 3, 3});
  const Tensor w = ones({2, 4, 2, 2});
  expect_error([&] { conv_transpose2d(x, w[0]); }, "but [in, out / groups, height, width]");
  expect_error([&] { conv_transpose2d(x, w.transpose(0, 1)); },
               "has 2 channels, but weight [4, 2, 2, 2] expects 4");
  expect_error([&] { conv_transpose2d(x, w, ones({2})); },
               "bias is [2], but weight [2, 4, 2, 2] expects [4]");
  expect_error([&] { conv_transpose2d(x, w, {}, {.stride = 2, .output_padding = 2}); },
               "output_padding is [2, 2], but less than the stride [2, 2]");
  expect_error([&] { conv_transpose2d(x, w, {}, {.padding = 2}); }, "would give 0 x 0 pixels");
  expect_error([&] { conv_transpose2d(x, w.to(DType::float64)); }, "float64");
  expect_error([&] { conv1d(x, w[0]); }, "conv1d: input [1, 2, 3, 3] has 4 dimensions");
  expect_error([&] { conv1d(x[0], w); }, "but [out, in / groups, length]");
  expect_error([&] { conv1d(x[0], w[0]); }, "conv1d: input [2, 3, 3] has 3 channels");
  expect_error([&] { conv1d(x[0], ones({1, 3, 4})); }, "is 3 long with its padding, but the kernel covers 4");
  expect_error([&] { conv1d(x[0], ones({1, 3, 1}), {}, {.stride = 0}); }, "conv1d: stride is 0");
  expect_error([] { nn::ConvTranspose2d(3, 4, 2, {.groups = 2}); }, "ConvTranspose2d: in_channels is 3");
  expect_error([] { nn::Conv1d(3, 4, 0); }, "Conv1d: kernel_size is 0");
}

}  // namespace
}  // namespace wick::test
