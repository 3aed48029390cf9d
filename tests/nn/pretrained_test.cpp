#include <gtest/gtest.h>

#include "tests/support/expect.h"
#include "tests/support/files.h"
#include "wick/nn/linear.h"
#include "wick/nn/models/resnet.h"
#include "wick/nn/sequential.h"
#include "wick/tensor/creation.h"
#include "wick/tensor/io/file.h"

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

}  // namespace
}  // namespace wick::test
