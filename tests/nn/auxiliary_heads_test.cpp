#include <gmock/gmock.h>

#include "tests/support/expect.h"
#include "tests/support/files.h"
#include "wick/nn/batch_norm.h"
#include "wick/nn/linear.h"
#include "wick/nn/models/create.h"
#include "wick/nn/sequential.h"
#include "wick/ops/binary.h"
#include "wick/tensor/creation.h"
#include "wick/tensor/grad_mode.h"
#include "wick/tensor/memory.h"
#include "wick/tensor/random.h"

namespace wick::test {
namespace {

/// Its features are the means of the channels.
struct Forked : nn::models::Model {
  explicit Forked(int64_t classes = 2) {
    side.append(nn::Linear(3, 4));
    add_auxiliary_head(side, side.append(nn::Linear(4, classes)), 4,
                       {.loss_weight = 0.3, .min_size = 2, .min_batch = 2});
    set_head(add("fc", nn::Linear(3, classes)), 3);
  }
  Tensor forward_features(const Tensor& x) override {
    Tensor y = x.mean(3).mean(2);
    run_auxiliary(side, y);
    return y;
  }

  nn::BatchNorm1d& unused = add("unused", nn::BatchNorm1d(1));
  nn::Sequential& side = add("side", nn::Sequential());
};

struct AuxiliaryHeads : testing::Test {
  Forked model;
  Tensor x = randn({2, 3, 2, 2});
  TempDir dir;
  std::filesystem::path file = dir / "weights.safetensors";
};

TEST_F(AuxiliaryHeads, AddToTheLossInTrainingAlone) {
  const auto total = [](const Tensor& logits) { return logits.sum(); };
  const Tensor side = model.side(model.features(x));
  const Tensor logits = model(x);
  ASSERT_EQ(model.auxiliary_logits().size(), 1);
  expect_same(model.auxiliary_logits()[0], side);
  const Tensor loss = model.training_loss(logits, total);
  expect_close(loss, logits.sum() + 0.3 * side.sum());
  loss.backward();
  expect_close(model.auxiliary_heads()[0]->parameters()[1].grad(), full({2}, 0.6));

  model.eval();
  expect_same(model.training_loss(model(x), total), logits.sum());
  model.train();
  for (const Shape& too_small : {Shape{1, 3, 2, 2}, Shape{2, 3, 2, 1}}) {
    const Tensor result = model(zeros(too_small));
    EXPECT_TRUE(model.auxiliary_logits().empty());
  }
}

TEST_F(AuxiliaryHeads, AreNeverScoredWithAnEarlierCallsLogits) {
  for (const Tensor& later : {x * 2, x.slice(0, 0, 1)}) {
    const Tensor first = model(x);
    const Tensor second = model(later);
    expect_error([&] { model.training_loss(first, [](const Tensor& y) { return y.sum(); }); },
                 "not those of the model's last call");
  }
}

TEST_F(AuxiliaryHeads, KeepNoGraphAlive) {
  const int64_t before = memory_stats().allocated;
  {
    const Tensor loss = model(x).sum();
    EXPECT_EQ(model.auxiliary_logits().size(), 1);
  }
  EXPECT_EQ(memory_stats().allocated, before);
  expect_error([&] { model.auxiliary_logits(); }, "keep that in a variable");
  const NoGrad no_grad;
  model(x);
  EXPECT_EQ(model.auxiliary_logits().size(), 1);
}

TEST_F(AuxiliaryHeads, DependOnTheClassesAndMayBeMissingFromAFile) {
  const auto has_its = [&](const Forked& other, const char* key) {
    return difference(other.state_dict().at(key), model.state_dict().at(key), 0).empty();
  };
  StateDict state = model.state_dict();
  save(state, file);
  Forked same;
  EXPECT_TRUE(same.load_pretrained(file));
  EXPECT_TRUE(has_its(same, "side.1.weight"));
  Forked wider(5);
  EXPECT_FALSE(wider.load_pretrained(file));
  EXPECT_TRUE(has_its(wider, "side.0.weight"));
  wider.freeze_backbone();
  for (const auto& [key, parameter] : wider.named_parameters())
    EXPECT_EQ(parameter.requires_grad(), key.starts_with("fc.") || key.starts_with("side.1.")) << key;

  state.erase("side.0.bias");
  save(state, file);
  expect_error([&] { Forked().load_pretrained(file); }, "missing (1): side.0.bias");
  for (const char* key : {"side.0.weight", "side.1.weight", "side.1.bias"}) state.erase(key);
  save(state, file);
  EXPECT_TRUE(Forked().load_pretrained(file));
}

using ModelSettings = AuxiliaryHeads;

TEST_F(ModelSettings, TransformInputBringsImageNetsRangeToPlusMinusOne) {
  const Tensor mean = tensor({0.485, 0.456, 0.406}).reshape({3, 1, 1});
  const Tensor deviation = tensor({0.229, 0.224, 0.225}).reshape({3, 1, 1});
  model.set_transform_input(true);
  expect_close(model.features((tensor({0.0, 1.0}).reshape({2, 1, 1, 1}) - mean) / deviation),
               tensor({-1.0, 1.0}).reshape({2, 1}).expand({2, 3}));
}

TEST_F(ModelSettings, TravelWithSavedWeightsAndDoNotOutlastThem) {
  model.set_transform_input(true);
  model.unused.set_eps(0.25);
  model.set_class_names({"cat", "dog"});
  model.save_pretrained(file);
  Forked other;
  other.set_class_names({"cat", "dog"});
  EXPECT_TRUE(other.load_pretrained(file));
  EXPECT_TRUE(other.transform_input());
  EXPECT_EQ(other.unused.eps(), 0.25);

  save(model.state_dict(), file);
  other.load_pretrained(file);
  EXPECT_EQ(other.unused.eps(), 1e-5);
  save(model.state_dict(), file, {.metadata = {{"wick_model_settings", R"({"image_size": 0, "eps": -1})"}}});
  expect_error([&] { other.load_pretrained(file); }, "damaged");
}

TEST_F(ModelSettings, ASizeThatDoesNotFitIsRefusedWithThoseThatDo) {
  const auto refusal = [](const char* name, int64_t side) {
    return [=] { nn::models::create(name, 10, {.image_size = side}); };
  };
  expect_error(refusal("vgg11", 31),
               "vgg11: it cannot take images of 31 x 31; the sides that fit are 32 or more");
  expect_error(refusal("cifar_resnet18", 57), "25 to 56");
  expect_error(refusal("vit_b_16", 100), "16, 32, 48, ...");
  expect_error(refusal("resnet18", -1), "1 or more");
}

}  // namespace
}  // namespace wick::test
