#include <gmock/gmock.h>

#include "tests/support/expect.h"
#include "tests/support/files.h"
#include "wick/nn/class_names.h"
#include "wick/nn/linear.h"
#include "wick/nn/models/resnet.h"
#include "wick/nn/sequential.h"
#include "wick/optim/sgd.h"
#include "wick/tensor/creation.h"
#include "wick/tensor/grad_mode.h"
#include "wick/tensor/io/file.h"
#include "wick/tensor/io/metadata.h"

namespace wick::test {
namespace {

using nn::models::resnet18;

struct Pretrained : testing::Test {
  /// Saves a state for `model` that holds only twos, less the key `without`.
  void save_for(const nn::Module& model, const std::string& prefix = "", const std::string& without = "") {
    state = {};
    for (const auto& [key, tensor] : model.state_dict()) {
      if (key != without) state.set(prefix + key, full(tensor.shape(), 2, {.dtype = DType::uint8}));
    }
    save(state, path);
  }

  static bool is_loaded(const nn::Module& model, const std::string& key) {
    return model.state_dict().at(key).to_vector<float>().back() == 2;
  }

  TempDir dir;
  std::filesystem::path path = dir / "weights.safetensors";
  StateDict state;
};

TEST_F(Pretrained, LoadsAHeadThatFits) {
  for (const auto& [make, head] :
       {std::pair(&resnet18, "fc"), std::pair(&nn::models::cifar_resnet18, "linear")}) {
    auto model = make(3);
    save_for(model, "_orig_mod.module.");
    EXPECT_TRUE(model.load_pretrained(path));
    EXPECT_TRUE(is_loaded(model, "layer4.1.bn2.running_var"));
    EXPECT_TRUE(is_loaded(model, head + std::string(".weight")));
  }
}

TEST_F(Pretrained, ReadsThePartThatAKeyNames) {
  auto model = resnet18(3);
  save_for(model, "model_ema.");
  EXPECT_TRUE(model.load_pretrained(path, {.key = "model_ema"}));
  EXPECT_TRUE(is_loaded(model, "conv1.weight"));
}

TEST_F(Pretrained, FindsTheBackboneBehindAPrefixButNoHeadInALargerOne) {
  save_for(
      resnet18([](int64_t features) { return nn::Sequential(nn::Linear(features, 3), nn::Linear(3, 9)); }),
      "encoder_q.");
  auto model = resnet18(3);
  EXPECT_FALSE(model.load_pretrained(path));
  EXPECT_TRUE(is_loaded(model, "conv1.weight"));
  EXPECT_FALSE(is_loaded(model, "fc.weight"));
}

TEST_F(Pretrained, WeightsThatDoNotFitGetAFewLines) {
  StateDict other;
  for (int i = 0; i < 300; ++i) other.set("blocks." + std::to_string(i) + ".weight", zeros({1}));
  save(other, path);
  expect_error([&] { resnet18(3).load_pretrained(path); },
               "so nothing was loaded\n"
               "  missing (100): conv1.weight, bn1.weight, bn1.bias, ...\n"
               "  unexpected (300): blocks.0.weight, blocks.1.weight, blocks.2.weight, ...");
}

TEST_F(Pretrained, KeepsAHeadOfAnotherSizeOrKindOrThatTheFileHasOnlyInPart) {
  const auto expect_head_kept = [&](nn::models::ResNet model) {
    const Tensor before = model.head().parameters().front().detach().clone();
    EXPECT_FALSE(model.load_pretrained(path));
    EXPECT_TRUE(is_loaded(model, "conv1.weight"));
    expect_same(model.head().parameters().front(), before);
  };
  auto model = resnet18(3);
  save_for(model, "module.");
  expect_head_kept(resnet18(2));
  expect_head_kept(resnet18([](int64_t features) { return nn::Sequential(nn::Linear(features, 3)); }));
  save_for(model, "", "fc.bias");
  expect_head_kept(std::move(model));
}

TEST_F(Pretrained, IsStrictForTheTrunkAndThenChangesNothing) {
  auto model = resnet18(3);
  save_for(model, "", "layer1.0.bn1.bias");
  expect_error([&] { model.load_pretrained(path); }, path.string() + " is not for this ResNet");
  expect_error([&] { model.load_pretrained(path); }, "missing (1): layer1.0.bn1.bias");

  state.set("layer1.0.bn1.bias", zeros({64}));
  state.set("layer1.0.se.fc.weight", zeros({1}));
  save(state, path);
  expect_error([&] { model.load_pretrained(path); }, "unexpected (1): layer1.0.se.fc.weight");
  EXPECT_FALSE(is_loaded(model, "conv1.weight"));
  EXPECT_FALSE(is_loaded(model, "fc.weight"));
}

TEST_F(Pretrained, LoadsAHeadOnlyForTheSameClassNames) {
  using Names = std::vector<std::string>;
  const auto expect_head = [&](const Names& own, bool is_wanted) {
    auto model = resnet18(2);
    model.set_class_names(own);
    EXPECT_EQ(model.load_pretrained(path), is_wanted);
    EXPECT_TRUE(is_loaded(model, "conv1.weight"));
    EXPECT_EQ(is_loaded(model, "fc.weight"), is_wanted);
    EXPECT_EQ(model.has_untrained_head(), !is_wanted);
    EXPECT_EQ(model.class_names(), own);
  };
  save_for(resnet18(2));
  expect_head({"cat", "dog"}, false);
  save(state, path, {.metadata = {{"class_names", R"(["cat", "dog"])"}}});
  expect_head({"cat", "dog"}, true);
  expect_head({"dog", "cat"}, false);
  expect_head({}, true);
}

TEST_F(Pretrained, ClassNamesMayHoldAnyBytes) {
  nn::Linear layer(1, 1);
  nn::save_with_class_names(layer, path);
  EXPECT_TRUE(nn::stored_class_names(path).empty());

  layer.set_class_names({"caf\xC3\xA9", "caf\xE9", "", std::string("\"\0\n", 3)});
  nn::save_with_class_names(layer, path);
  EXPECT_EQ(nn::stored_class_names(path), layer.class_names());
  EXPECT_EQ(io::load_metadata(path).at("class_names"), R"(["café",[99,97,102,233],"","\"\u0000\n"])");

  for (const char* other : {"cat,dog", R"({"0": "cat"})", "[1, 2]", "[[256]]"}) {
    save(layer.state_dict(), path, {.metadata = {{"class_names", other}}});
    EXPECT_TRUE(nn::stored_class_names(path).empty()) << other;
  }
}

TEST_F(Pretrained, APredictionFromARandomHeadIsNotSilent) {
  save_for(resnet18(3));
  auto model = resnet18(2);
  model.eval();
  const Tensor image = zeros({1, 3, 32, 32});
  const auto notices = [&](const std::function<void()>& use) {
    model.load_pretrained(path);
    testing::internal::CaptureStderr();
    use();
    const std::string text = testing::internal::GetCapturedStderr();
    EXPECT_THAT(text, testing::MatchesRegex("(notice: the model's head is random[^\n]*\n)*"));
    return std::ranges::count(text, '\n');
  };
  const auto predict_twice = [&] {
    const NoGrad no_grad;
    model(image);
    model(image);
  };
  EXPECT_EQ(notices([&] { model(image); }), 1);
  EXPECT_EQ(notices(predict_twice), 1);
  EXPECT_EQ(notices([&] {
              model.to(DType::float64);
              model.to(DType::float32);
              predict_twice();
            }),
            1);
  EXPECT_EQ(notices([&] { model.features(image); }), 0);
  EXPECT_EQ(notices([&] {
              model.head().load_state_dict(nn::Linear(512, 2).state_dict());
              model.to(DType::float64);
              model.to(DType::float32);
              predict_twice();
            }),
            0);
  EXPECT_EQ(notices([&] {
              model.requires_grad_(false);
              model.head().requires_grad_();
              model(image).sum().backward();
              EXPECT_TRUE(model.has_untrained_head());
              optim::SGD(model.head().parameters()).step();
              predict_twice();
            }),
            0);
  EXPECT_FALSE(model.has_untrained_head());
}

}  // namespace
}  // namespace wick::test
