// The layers that transformers add to a ResNet's: the norms, stochastic depth and embeddings.
#include "wick/nn/normalization.h"

#include <sstream>

#include "tests/nn/helpers.h"
#include "wick/nn/embedding.h"
#include "wick/ops/normalization.h"

namespace wick::test {
namespace {

using testing::ElementsAre;
using testing::StartsWith;

WICK_TARGET_SUITE(NormLayers);

TEST_P(NormLayers, AgreeWithPyTorch) {
  check("normalization/module/layer", as_function(nn::LayerNorm(4)));
  check("normalization/module/layer_options",
        as_function(nn::LayerNorm({3, 4}, {.eps = 0.5, .bias = false})));
  check("normalization/module/layer_not_affine",
        as_function(nn::LayerNorm(4, {.elementwise_affine = false})));
  check("normalization/module/layer2d", as_function(nn::LayerNorm2d(4, {.eps = 0.25})));
  check("normalization/module/rms", as_function(nn::RMSNorm(4)));
  check("normalization/module/rms_options",
        as_function(nn::RMSNorm({3, 4}, {.eps = 0.5, .elementwise_affine = false})));
  check("normalization/module/group", as_function(nn::GroupNorm(2, 4)));
  check("normalization/module/group_options",
        as_function(nn::GroupNorm(1, 4, {.eps = 0.5, .affine = false})));
}

TEST_P(NormLayers, TrainInACapturedStepAsInPlainOnes) {
  const auto train = [](bool is_captured) {
    manual_seed(3);
    nn::Sequential model{nn::Embedding(5, 4, {.padding_idx = 0}),
                         nn::LayerNorm(4),
                         nn::StochasticDepth(0.5),
                         nn::Dropout(0.25),
                         nn::GroupNorm(2, 4),
                         nn::LayerNorm2d(4),
                         nn::RMSNorm(4)};
    model.to(target().dtype);
    model.to(target().device);
    optim::SGD sgd(model.parameters(), {.lr = 0.1});
    const auto step = [&](const Tensor& indices) {
      sgd.zero_grad();
      const Tensor loss = normalize(model(indices)).mean();
      loss.backward();
      sgd.step();
      return loss.detach();
    };
    auto captured = capture(step);
    const Tensor indices = randint(0, 5, {6, 4, 2}).to(target().device);
    std::vector<Tensor> losses(5);
    for (Tensor& loss : losses) loss = (is_captured ? captured(indices) : step(indices)).clone();
    return stack(losses);
  };
  const UsingVariant fixed_order(Variant::deterministic);
  expect_same(train(true), train(false));
}

TEST(NormLayer, StartsAsPyTorchDoes) {
  StateDict identity;
  identity.set("weight", ones({4}));
  expect_state(nn::RMSNorm(4), identity);
  identity.set("bias", zeros({4}));
  expect_state(nn::LayerNorm(4), identity);
  expect_state(nn::GroupNorm(2, 4), identity);
}

TEST(NormLayer, PrintsAsPyTorchDoes) {
  const nn::Sequential model{nn::LayerNorm(4),
                             nn::LayerNorm({3, 4}, {.eps = 0.5, .bias = false}),
                             nn::LayerNorm(4, {.elementwise_affine = false}),
                             nn::LayerNorm2d(4, {.eps = 0.25}),
                             nn::RMSNorm(4),
                             nn::RMSNorm({3, 4}, {.eps = 0.5, .elementwise_affine = false}),
                             nn::GroupNorm(2, 4),
                             nn::GroupNorm(1, 4, {.eps = 0.5, .affine = false})};
  std::istringstream lines(text(fixture("normalization/printed").at("text")));
  for (std::string line; std::getline(lines, line);) EXPECT_THAT(to_string(model), testing::HasSubstr(line));
  EXPECT_THAT(to_string(nn::StochasticDepth(0.1)), StartsWith("StochasticDepth(p=0.1, mode=row)"));
  EXPECT_THAT(to_string(nn::Embedding(5, 3, {.padding_idx = -1})),
              StartsWith("Embedding(5, 3, padding_idx=4)"));
}

TEST(NormLayer, TakesAnotherEpsilon) {
  const Tensor x = pattern({3, 4}, 0).to(DType::float32);
  nn::LayerNorm layer(4);
  layer.set_eps(0.5);
  EXPECT_EQ(layer.eps(), 0.5);
  expect_same(layer(x), nn::LayerNorm(4, {.eps = 0.5})(x));
  nn::BatchNorm1d batch(4);
  batch.set_eps(0.5);
  EXPECT_EQ(batch.eps(), 0.5);
  expect_same(batch(x), nn::BatchNorm1d(4, {.eps = 0.5})(x));
  expect_error([&] { layer.set_eps(NAN); }, "LayerNorm: eps is nan, but must not be negative");
  expect_error([&] { batch.set_eps(0); }, "BatchNorm1d: eps is 0, but must be positive");
}

TEST(NormLayer, RefusesBadSizes) {
  expect_error([] { nn::LayerNorm(0); }, "LayerNorm: normalized_shape is [0], but must be");
  expect_error([] { nn::RMSNorm(Shape{}); }, "RMSNorm: normalized_shape is [], but must be");
  expect_error([] { nn::GroupNorm(3, 4); },
               "num_groups is 3, but must be a positive divisor of the 4 channels");
  expect_error([] { nn::LayerNorm2d(4)(ones({1, 2, 2, 4})); },
               "input is [1, 2, 2, 4], but must be [N, 4, H, W]");
  expect_error([] { nn::GroupNorm(2, 4, {.affine = false})(ones({1, 2})); }, "but must be [N, 4, ...]");
  expect_error([] { nn::StochasticDepth(1.5); }, "StochasticDepth: p is 1.5");
  expect_error([] { nn::Embedding(0, 3); }, "Embedding: num_embeddings is 0");
  expect_error([] { nn::Embedding(5, 3, {.padding_idx = -6}); },
               "padding_idx is -6, but must be from -5 to 4");
}

TEST(NormLayer, EachOpIsOneEntryInTheRecord) {
  const Tensor indices = tensor({1, 0});
  const std::pair<std::string, std::function<Tensor(const Tensor&)>> cases[] = {
      {"layer_norm", [](const Tensor& x) { return layer_norm(x, {3}, ones({3}), ones({3})); }},
      {"rms_norm", [](const Tensor& x) { return rms_norm(x, {3}); }},
      {"group_norm", [](const Tensor& x) { return group_norm(x, 1); }},
      {"normalize", [](const Tensor& x) { return normalize(x); }},
      {"normalize", [](const Tensor& x) { return normalize(x, {.p = 3}); }},
      {"stochastic_depth", [](const Tensor& x) { return stochastic_depth(x, 0.5); }},
      {"embedding", [&](const Tensor& x) { return embedding(indices, x, {.padding_idx = 0}); }}};
  for (const auto& [op, function] : cases) {
    nn::Lambda layer(function);
    const graph::Graph graph = nn::record(layer, ones({2, 3}));
    ASSERT_THAT(graph.nodes, ElementsAre(testing::Field(&graph::Node::op, op)));
    EXPECT_THAT(graph.nodes[0].inputs, testing::Contains(0)) << op;
    EXPECT_EQ(graph.producer(graph.output), graph.nodes.data()) << op;
  }
}

TEST(StochasticDepthLayer, WorksInTrainingOnly) {
  nn::StochasticDepth depth(1);
  expect_same(depth(ones({2, 3})), zeros({2, 3}));
  depth.eval();
  expect_same(depth(ones({2, 3})), ones({2, 3}));
}

TEST(StochasticDepthLayer, MustNotStayInTrainingModeInAFrozenMember) {
  struct Holder : nn::Layer {
    nn::Sequential trunk{nn::Linear(3, 2), nn::StochasticDepth(0.5)};
    Tensor forward(const Tensor& x) override { return trunk(x); }
  } holder;
  holder.trunk.requires_grad_(false);
  expect_error([&] { holder(ones({1, 3})); }, "its StochasticDepth would stay in training mode");
}

TEST(EmbeddingLayer, StartsNormalAndNeverMovesItsPaddingRow) {
  manual_seed(0);
  nn::Embedding table(100, 100, {.padding_idx = -1});
  EXPECT_THAT(keys(table.state_dict()), ElementsAre("weight"));
  EXPECT_NEAR(table.weight().slice(0, 0, -1).var().item(), 1, 0.07);
  const Tensor rows = table(tensor({99, 2}));
  expect_same(rows, stack({zeros({100}), table.weight()[2]}));
  rows.sum().backward();
  expect_same(table.weight().grad()[99], zeros({100}));
  expect_same(table.weight().grad()[2], ones({100}));
}

}  // namespace
}  // namespace wick::test
