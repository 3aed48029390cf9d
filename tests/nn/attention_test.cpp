#include "wick/nn/attention.h"

#include "tests/nn/helpers.h"

namespace wick::test {
namespace {

using nn::MultiheadAttention;
using testing::ElementsAre;

WICK_TARGET_SUITE(AttentionLayer);

/// `call` as a function of its inputs and then the parameters, as in add_layer() in attention.py.
Function with_state(const nn::MultiheadAttentionOptions& options,
                    const std::function<Tensor(MultiheadAttention&, Inputs)>& call) {
  return [=, layer = std::make_shared<MultiheadAttention>(4, 2, options)](Inputs in) {
    test::bind(*layer, std::span(in).last(4));
    return call(*layer, in);
  };
}

TEST_P(AttentionLayer, AttendsToItsInput) {
  check("attention/self", as_function(MultiheadAttention(4, 2)));
  check("attention/self_batch_first", as_function(MultiheadAttention(4, 2, {.batch_first = true})));
  check("attention/self_causal", with_state({.batch_first = true}, [](MultiheadAttention& layer, Inputs in) {
          return layer(in[0], in[0], in[0], {.is_causal = true});
        }));
}

TEST_P(AttentionLayer, AttendsToOtherKeysThroughMasks) {
  const auto call = [](MultiheadAttention& layer, Inputs in) {
    return layer(in[0], in[1], in[2], {in[3], in[4]});
  };
  check("attention/cross", with_state({}, call));
  check("attention/separate", with_state({.bias = false, .kdim = 3, .vdim = 5, .batch_first = true}, call));
}

TEST_P(AttentionLayer, GivesItsWeights) {
  check("attention/weights", with_state({.batch_first = true}, [](MultiheadAttention& layer, Inputs in) {
          return layer.attention_weights(in[0], in[1], {.key_padding_mask = in[2], .is_causal = true});
        }));
}

TEST(AttentionLayerRules, HasPyTorchsKeysAndInitialisation) {
  const MultiheadAttention layer(64, 4);
  EXPECT_THAT(keys(layer.state_dict()),
              ElementsAre("in_proj_weight", "in_proj_bias", "out_proj.weight", "out_proj.bias"));
  EXPECT_NEAR(layer.in_proj_weight().max().item(), std::sqrt(6.0 / (64 + 192)), 1e-3);
  EXPECT_NEAR(layer.out_proj().weight().max().item(), 1 / std::sqrt(64), 1e-3);
  expect_same(layer.in_proj_bias(), zeros({192}));
  expect_same(layer.out_proj().bias(), zeros({64}));

  const StateDict separate = MultiheadAttention(64, 4, {.vdim = 128}).state_dict();
  EXPECT_THAT(keys(separate), ElementsAre("q_proj_weight", "k_proj_weight", "v_proj_weight", "in_proj_bias",
                                          "out_proj.weight", "out_proj.bias"));
  EXPECT_NEAR(separate.at("v_proj_weight").max().item(), std::sqrt(6.0 / (64 + 128)), 1e-3);
}

TEST(AttentionLayerRules, DropsWeightsOnlyInTraining) {
  MultiheadAttention layer(4, 2, {.dropout = 0.5});
  const Tensor x = randn({5, 2, 4});
  EXPECT_FALSE(equal(layer(x), layer(x)));
  layer.eval();
  expect_same(layer(x), layer(x));
}

TEST(AttentionLayerRules, TakesAnEmptyBatch) {
  MultiheadAttention layer(4, 2, {.batch_first = true});
  EXPECT_EQ(layer(ones({0, 3, 4})).shape(), Shape({0, 3, 4}));
}

TEST(AttentionLayerRules, ProjectsOnceAndSplitsWithViews) {
  MultiheadAttention layer(4, 2, {.batch_first = true});
  Names ops;
  for (const graph::Node& node : nn::record(layer, ones({2, 3, 4}), {.dynamic_batch = true}).nodes)
    ops.push_back(node.op);
  EXPECT_THAT(ops, ElementsAre("linear", "reshape", "permute", "unbind", "scaled_dot_product_attention",
                               "permute", "reshape", "linear"));
}

TEST(AttentionLayerRules, RefusesBadInput) {
  expect_error([] { MultiheadAttention(4, 0); }, "both must be positive");
  expect_error([] { MultiheadAttention(6, 4); }, "embed_dim is 6, but must be a multiple of num_heads");
  expect_error([] { MultiheadAttention(4, 2, {.kdim = 0}); }, "kdim is 0");
  expect_error([] { MultiheadAttention(4, 2, {.dropout = 2}); }, "dropout is 2");
  MultiheadAttention layer(4, 2);
  const Tensor x = ones({3, 2, 4});
  expect_error([&] { layer(ones({3, 2, 5})); }, "query is [3, 2, 5], but [length, batch, 4] or [length, 4]");
  expect_error([&] { layer(x, ones({3, 1, 4}), x); }, "the same batch in dimension 1");
  expect_error([&] { layer(x, x, ones({5, 2, 4})); }, "the same length in dimension 0");
  expect_error([&] { layer(x, x, x, {.key_padding_mask = ones({3, 2})}); },
               "is [3, 2], but [2, 3] is expected");
  expect_error([&] { layer(x, x, x, {.attn_mask = ones({2, 3, 3})}); },
               "but [3, 3] or [4, 3, 3] is expected");
  expect_error([&] { layer(x, x, x, {.attn_mask = ones({3, 3}, {DType::int64})}); },
               "bool or a floating type");
  expect_error([&] { MultiheadAttention(4, 2, {.kdim = 3})(x); }, "key is [3, 2, 4]");
}

}  // namespace
}  // namespace wick::test
