#include "wick/ops/attention.h"

#include "tests/support/suite.h"
#include "wick/autograd/grad.h"
#include "wick/nn/lambda.h"
#include "wick/nn/record.h"
#include "wick/ops/autocast.h"
#include "wick/ops/binary.h"
#include "wick/ops/compare.h"
#include "wick/ops/matmul.h"
#include "wick/ops/softmax.h"
#include "wick/ops/unary.h"
#include "wick/tensor/capture.h"
#include "wick/tensor/generator.h"
#include "wick/tensor/memory.h"
#include "wick/tensor/random.h"

namespace wick::test {
namespace {

WICK_TARGET_SUITE(Attention);

Tensor attend(Inputs in, const AttentionOptions& options = {}) {
  return scaled_dot_product_attention(in[0], in[1], in[2], options);
}

TEST_P(Attention, Plain) {
  check("attention/plain", [](Inputs in) { return attend(in); });
  check("attention/scale", [](Inputs in) { return attend(in, {.scale = -0.7}); });
}

// It is no TEST_P, since cuDNN compiles kernels for each layout, and one of the emulator's schedules is
// enough.
TEST(AttentionRules, HoldWhereCudnnFusesIt) {
  const UsingVariant plain(Variant::plain);
  for (const Target& target : targets())
    EXPECT_EQ(disagreement("attention/fusable", [](Inputs in) { return attend(in); }, target), "") << target;
}

TEST_P(Attention, Masked) {
  check("attention/masked", [](Inputs in) { return attend(in, {.attn_mask = in[3]}); });
}

TEST_P(Attention, Causal) {
  check("attention/causal", [](Inputs in) { return attend(in, {.is_causal = true}); });
  check("attention/causal_bias",
        [](Inputs in) { return attend(in, {.attn_mask = in[3], .is_causal = true}); });
}

TEST_P(Attention, ABiasThatIsTheSameForAllKeysGetsNoGradient) {
  const Tensor x = target().place(pattern({2, 5, 3}, 0));
  const Tensor bias = target().place(pattern({5, 1}, 1)).requires_grad_();
  attend({x, x, x}, {.attn_mask = bias}).sum().backward();
  expect_close(bias.grad(), zeros({5, 1}));
}

TEST_P(Attention, LaysOutItsResultsSoThatMergingHeadsIsAView) {
  const Tensor x = target().place(pattern({2, 2, 3, 5, 4}, 0)).requires_grad_();
  const std::vector<Tensor> in{x * 1, x * 1, x * 1};
  const Tensor y = attend(in);
  EXPECT_TRUE(y.transpose(2, 3).is_contiguous());
  for (const Tensor& grad : autograd::grad(y.sum(), in)) EXPECT_TRUE(grad.transpose(2, 3).is_contiguous());
}

/// What the function must equal, from other ops.
Tensor composed(const Tensor& query, const Tensor& key, const Tensor& value, const Tensor& bias) {
  return matmul(softmax(matmul(query, key.transpose(-2, -1)) / std::sqrt(query.size(-1)) + bias, -1), value);
}

/// The query, the key and the value in `packed` [..., L, 3, heads, E].
std::vector<Tensor> heads_of(const Tensor& packed) { return packed.transpose(-4, -2).unbind(-3); }

TEST_P(Attention, TakesTheHeadsOfAPackedProjectionAfterACallOnNaN) {
  // They are Swin's windows, with and without a bias for each, then odd sizes, several panels and several
  // blocks of keys.
  const std::pair<Shape, Shape> cases[] = {{{2, 2, 49, 3, 2, 32}, {2, 49, 49}},
                                           {{2, 2, 16, 3, 2, 16}, {2, 2, 16, 16}},
                                           {{1, 23, 3, 2, 19}, {23}},
                                           {{1, 101, 3, 1, 80}, {101, 101}},
                                           {{1, 259, 3, 1, 16}, {259, 259}}};
  for (const auto& [shape, bias_shape] : cases) {
    SCOPED_TRACE(shape);
    // The CPU's threads keep their tiles from call to call.
    const Tensor poison = full({2, 128, 96}, NAN, {.dtype = target().dtype}).requires_grad_();
    attend({poison, poison, poison}).sum().backward();

    const std::vector<Tensor> exact{pattern(shape, 0).requires_grad_(),
                                    pattern(bias_shape, 1).requires_grad_()};
    const std::vector<Tensor> in{target().place(exact[0]).requires_grad_(),
                                 target().place(exact[1]).requires_grad_()};
    const std::vector<Tensor> heads = heads_of(exact[0]);
    const Tensor expected = composed(heads[0], heads[1], heads[2], exact[1]);
    const Tensor y = attend(heads_of(in[0]), {.attn_mask = in[1]});
    expect_close(y, expected);
    const Tensor upstream = pattern(y.shape(), upstream_seed);
    expected.backward(upstream);
    y.backward(target().place(upstream));
    for (size_t i = 0; i < in.size(); ++i) expect_close(in[i].grad(), exact[i].grad());
  }
}

TEST_P(Attention, WritesThePackedGradientOfAPackedProjection) {
  const Tensor packed = target().place(pattern({2, 5, 3, 2, 4}, 0)).requires_grad_();
  std::vector<Tensor> wanted = heads_of(packed);
  const Tensor loss = attend(wanted).sum();
  wanted.push_back(packed);
  const std::vector<Tensor> grads = autograd::grad(loss, wanted);
  EXPECT_TRUE(grads[3].is_contiguous());
  for (int i = 0; i < 3; ++i) EXPECT_EQ(grads[i].data_ptr(), heads_of(grads[3])[i].data_ptr());
}

/// Which weights a draw keeps, found with an identity matrix for the values.
Tensor kept_weights(const Shape& scores, double p, const TensorOptions& options) {
  Shape queries = scores;
  queries[-1] = 1;
  const Tensor identity = eye(scores[-1], options);
  return attend({zeros(queries, options), zeros({scores[-1], 1}, options), identity}, {.dropout_p = p}) > 0;
}

TEST_P(Attention, DropsTheSameWeightsInBothPassesAndOnEveryTarget) {
  // The sizes span several blocks of queries and of keys.
  for (const Shape& scores : {Shape{2, 3, 5, 7}, Shape{1, 1, 515, 261}}) {
    std::vector<Tensor> exact;
    std::vector<Tensor> in;
    for (const int64_t length : {scores[2], scores[3], scores[3]}) {
      exact.push_back(pattern({scores[0], scores[1], length, 4}, in.size()).requires_grad_());
      in.push_back(target().place(exact.back()).requires_grad_());
    }
    manual_seed(1);
    const Tensor kept = kept_weights(scores, 0.25, {}).to(DType::float64);
    EXPECT_NEAR(kept.mean().item(), 0.75, 2 / std::sqrt(kept.numel()));
    const Tensor expected =
        matmul(softmax(matmul(exact[0], exact[1].transpose(2, 3)) / 2, 3) * kept / 0.75, exact[2]);
    manual_seed(1);
    const Tensor y = attend(in, {.dropout_p = 0.25});
    expect_close(y, expected);
    const Tensor upstream = pattern(y.shape(), upstream_seed);
    expected.backward(upstream);
    y.backward(target().place(upstream));
    for (size_t i = 0; i < in.size(); ++i) expect_close(in[i].grad(), exact[i].grad());
  }
}

TEST_P(Attention, DropsOtherWeightsInEachHeadCallAndRank) {
  const auto draw = [&] { return kept_weights({2, 6, 9}, 0.5, target().options()); };
  manual_seed(2);
  const Tensor first = draw();
  EXPECT_FALSE(equal(first[0], first[1]));
  EXPECT_FALSE(equal(first[0][0], first[0][1]));
  EXPECT_FALSE(equal(first, draw()));
  manual_seed(2);
  set_random_rank(1);
  EXPECT_FALSE(equal(first, draw()));
  set_random_rank(0);
  EXPECT_EQ(kept_weights({2, 6, 9}, 1, target().options()).sum().item(), 0);
}

TEST_P(Attention, DrawsAnewInEachCapturedStep) {
  const Tensor x = target().place(pattern({2, 5, 3}, 0));
  const Tensor bias = target().place(pattern({5, 5}, 1)).requires_grad_();
  const auto step = [&](const Tensor& q) {
    return autograd::grad(attend({q, q, q}, {.attn_mask = bias, .dropout_p = 0.5}).sum(), {bias})[0];
  };
  auto captured = capture(step);
  for (int seed = 0; seed < 4; ++seed) {
    manual_seed(seed);
    const Tensor expected = step(x);
    manual_seed(seed);
    expect_same(captured(x), expected);
  }
}

TEST_P(Attention, FollowsAutocastAndKeepsTheBiasExact) {
  const TensorOptions options{.device = target().device};
  const Tensor x = zeros({2, 3}, options);
  // Both round to 256 in bfloat16.
  const Tensor bias = tensor({256.0, 256.5}, options).requires_grad_();
  const Autocast autocast;
  const Tensor y = attend({x, x, eye(2, options).to(DType::bfloat16)}, {.attn_mask = bias});
  EXPECT_EQ(y.dtype(), DType::bfloat16);
  expect_close(y[0], softmax(bias, 0));
  y[0][0].backward();
  EXPECT_EQ(bias.grad().dtype(), DType::float32);
}

/// The most bytes that a forward and a backward pass hold at once, beyond their operands.
int64_t peak_bytes(int64_t tokens, const TensorOptions& options) {
  const Tensor x = zeros({1, tokens, 4}, options).requires_grad_();
  reset_peak_memory_stats(options.device);
  const int64_t before = memory_stats(options.device).allocated;
  attend({x, x, x}).sum().backward();
  return memory_stats(options.device).peak_allocated - before;
}

TEST(AttentionRules, MemoryGrowsWithTheSequenceAndNotWithItsSquare) {
  const Threads threads(1);
  const int64_t bytes = peak_bytes(1024, {});
  EXPECT_LT(bytes, 1024 * 1024);
  EXPECT_LT(peak_bytes(2048, {}), 2 * bytes);
}

TEST(AttentionRules, GivesFloat32WeightsToTheLastDigits) {
  // One key has a score of 0, and the other has the query as its score.
  const Tensor scores = (arange(4000) / -64.0).to(DType::float32).unsqueeze(1);
  const Tensor second = tensor({0.0, 1.0}).unsqueeze(1);
  const Tensor exact = sigmoid(scores.to(DType::float64));
  EXPECT_LT(abs(attend({scores, second, second}) - exact).max().item(), 1.5e-7);
}

TEST(AttentionRules, IsOneEntryInTheRecord) {
  nn::Lambda layer([](const Tensor& x) { return attend({x, x, x}, {.attn_mask = x, .scale = 0.5}); });
  EXPECT_EQ(
      to_string(nn::record(layer, ones({2, 2}))),
      "%0 [2, 2] = scaled_dot_product_attention(input, input, input, input, dropout_p=0, is_causal=false, "
      "scale=0.5)\n");
}

TEST(AttentionRules, RefusesBadInput) {
  const Tensor x = ones({2, 3, 4});
  const auto refuses = [](Inputs in, const AttentionOptions& options, std::string_view text) {
    expect_error([&] { attend(in, options); }, text);
  };
  refuses({x, Tensor(), x}, {}, "scaled_dot_product_attention: key is undefined");
  refuses({x, x, ones({4})}, {}, "value [4] has 1 dimensions");
  refuses({x.to(DType::int64), x, x}, {}, "int64");
  refuses({x, x.to(DType::float64), x}, {}, "float64");
  refuses({x, ones({2, 3, 5}), x}, {}, "query [2, 3, 4] has 4 features, but key [2, 3, 5] has 5");
  refuses({x, x, ones({2, 5, 4})}, {}, "key [2, 3, 4] has a length of 3, but value [2, 5, 4] has 5");
  refuses({x, ones({3, 3, 4}), x}, {}, "do not broadcast");
  refuses({ones({3, 0}), ones({3, 0}), x}, {}, "has no features");
  refuses({x, x, x}, {.attn_mask = ones({3, 4})}, "attn_mask is [3, 4], but must broadcast to the scores");
  refuses({x, x, x}, {.attn_mask = ones({2, 2, 3, 3})}, "which are [2, 3, 3]");
  refuses({x, x, x}, {.attn_mask = ones({3, 3}, {DType::int64})}, "bool or a floating type is expected");
  refuses({x, x, x}, {.dropout_p = 1.5}, "dropout_p is 1.5");
  refuses({x, x, x}, {.scale = NAN}, "scale is nan");
}

}  // namespace
}  // namespace wick::test
