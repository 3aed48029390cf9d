#include "wick/ops/normalization.h"

#include <cmath>

#include "tests/support/suite.h"
#include "wick/ops/autocast.h"
#include "wick/ops/binary.h"
#include "wick/ops/rounded_layer_norm.h"
#include "wick/ops/unary.h"
#include "wick/tensor/memory.h"

namespace wick::test {
namespace {

WICK_TARGET_SUITE(Normalizations);

Tensor layer(Inputs in) { return layer_norm(in[0], in[1].shape(), in[1], in[2]); }

Function in_groups(int64_t count) {
  return [count](Inputs in) { return group_norm(in[0], count, in[1], in[2]); };
}

Function with_norm(double p) {
  return [p](Inputs in) { return normalize(in[0], {.p = p}); };
}

/// The result and the gradients of `function`, for copies of `inputs`.
std::vector<Tensor> results_of(const Function& function, std::vector<Tensor> inputs) {
  for (Tensor& input : inputs) input = input.clone().requires_grad_();
  const Tensor y = function(inputs);
  y.backward(Target{y.device(), y.dtype()}.place(pattern(y.shape(), upstream_seed)));
  for (Tensor& input : inputs) input = input.grad();
  inputs.push_back(y);
  return inputs;
}

TEST_P(Normalizations, LayerNorm) {
  check("normalization/layer", layer);
  check("normalization/layer_bare", [](Inputs in) { return layer_norm(in[0], {5}, {}, {}, 0.5); });
  check("normalization/layer_weight_alone", [](Inputs in) { return layer_norm(in[0], {5}, in[1]); });
  check("normalization/layer_bias_alone", [](Inputs in) { return layer_norm(in[0], {5}, {}, in[1]); });
  check("normalization/layer_with_shortcut", [](Inputs in) { return in[0] + layer(in); });
}

TEST_P(Normalizations, RmsNorm) {
  check("normalization/rms", [](Inputs in) { return rms_norm(in[0], in[1].shape(), in[1], 1e-5); });
  check("normalization/rms_bare", [](Inputs in) { return rms_norm(in[0], {5}); });
  const StateDict tiny = fixture("normalization/rms_default_eps");
  expect_close(rms_norm(target().place(tiny.at("x")), {5}), tiny.at(to_string(target().dtype)));
}

TEST_P(Normalizations, GroupNorm) {
  check("normalization/group/one", in_groups(1));
  check("normalization/group/two", in_groups(2));
  check("normalization/group/three", in_groups(3));
  check("normalization/group_bare", [](Inputs in) { return group_norm(in[0], 2, {}, {}, 0.5); });
  check("normalization/group_weight_alone", [](Inputs in) { return group_norm(in[0], 2, in[1]); });
}

// A GPU takes the batch in several launches. One group that is a whole sample makes it a layer norm.
TEST_P(Normalizations, GroupNormOfManySamples) {
  const auto results = [](const Function& function, const Target& on) {
    return results_of(function,
                      {on.place(pattern({259, 6}, 0)), on.place(pattern({6}, 1)), on.place(pattern({6}, 2))});
  };
  const std::vector<Tensor> grouped = results(in_groups(1), target());
  const std::vector<Tensor> expected = results(layer, {Device::cpu(), DType::float64});
  for (size_t i = 0; i < expected.size(); ++i) expect_close(grouped[i], expected[i]);
}

TEST_P(Normalizations, Normalize) {
  check("normalization/normalize/two", [](Inputs in) { return normalize(in[0]); });
  check("normalization/normalize/one", with_norm(1));
  check("normalization/normalize/three", with_norm(3));
  check("normalization/normalize/infinity", with_norm(INFINITY));
  check("normalization/normalize_last", [](Inputs in) { return normalize(in[0], {.dim = -1, .eps = 2.5}); });
}

// Every value is exact in the target's type, and a shift changes neither the result nor any gradient.
TEST_P(Normalizations, LoseNothingToALargeMean) {
  const bool is_narrow = target().dtype == DType::bfloat16;
  const Tensor small = round(pattern({3, 6, 5, 7}, 0)) * (is_narrow ? 4 : 1);
  const Tensor weight = target().place(pattern({6}, 1));
  const Function over_channels = [](Inputs in) { return layer({in[0].permute({0, 2, 3, 1}), in[1], in[2]}); };
  for (const Function& function : {over_channels, in_groups(2)}) {
    const std::vector<Tensor> expected = results_of(function, {target().place(small), weight, weight});
    const std::vector<Tensor> shifted =
        results_of(function, {target().place(small + (is_narrow ? 1000 : 100000)), weight, weight});
    for (size_t i = 0; i < expected.size(); ++i) expect_close(shifted[i], expected[i]);
  }
}

TEST_P(Normalizations, CopyNoChannelsLastImage) {
  const Tensor x = laid_out(target().place(pattern({2, 64, 8, 8}, 0)), Layout::channels_last);
  const int64_t bytes = x.numel() * element_size(x.dtype());
  const std::function<Tensor()> functions[] = {
      [&] { return layer_norm(x.permute({0, 2, 3, 1}), {64}).permute({0, 3, 1, 2}); },
      [&] { return group_norm(x, 4); }, [&] { return normalize(x); }};
  for (const auto& function : functions) {
    reset_peak_memory_stats(x.device());
    const int64_t before = memory_stats(x.device()).allocated;
    EXPECT_TRUE(function().is_contiguous(MemoryFormat::channels_last));
    EXPECT_LT(memory_stats(x.device()).peak_allocated - before, 2 * bytes);
  }
}

TEST_P(Normalizations, FollowAutocast) {
  const Target wide{target().device, target().dtype == DType::float64 ? DType::float64 : DType::float32};
  const Tensor x = pattern({3, 38, 38}, 0);
  const Tensor weight = wide.place(pattern({38}, 1));
  for (const Function& function : {Function(layer), in_groups(2), with_norm(2), with_norm(1)}) {
    const std::vector<Tensor> expected = results_of(function, {wide.place(x), weight, weight});
    const std::vector<Tensor> inputs{target().place(x), weight, weight};
    EXPECT_EQ(function(inputs).dtype(), target().dtype);
    const Autocast autocast;
    const std::vector<Tensor> mixed = results_of(function, inputs);
    EXPECT_EQ(mixed.back().dtype(), wide.dtype);
    for (size_t i = 0; i < expected.size(); ++i) {
      if (expected[i].defined()) expect_close(mixed[i], expected[i]);
    }
  }
  const Autocast autocast;
  EXPECT_EQ(rms_norm(target().place(x), {38}, weight).dtype(), target().dtype);
}

TEST_P(Normalizations, RoundedLayerNormIsTheTwoOpsInTurn) {
  const Target wide{target().device, target().dtype == DType::float64 ? DType::float64 : DType::float32};
  const Autocast autocast;
  const Function rounded = [](Inputs in) {
    return rounded_layer_norm(in[0], in[1].shape(), in[1], in[2], 1e-5);
  };
  const Function in_turn = [](Inputs in) {
    const Tensor y = layer(in);
    return y.dtype() == DType::float32 ? y.to(DType::bfloat16) : y;
  };
  for (const int64_t length : {5, 96, 1031}) {
    const std::vector<Tensor> inputs{target().place(pattern({21, length}, 0)),
                                     wide.place(pattern({length}, 1)), wide.place(pattern({length}, 2))};
    const std::vector<Tensor> expected = results_of(in_turn, inputs);
    const std::vector<Tensor> results = results_of(rounded, inputs);
    EXPECT_EQ(results.back().dtype(), expected.back().dtype());
    for (size_t i = 0; i < expected.size(); ++i) expect_close(results[i], expected[i]);
  }
}

TEST(Normalization, GivesTheSameBitsOnAnyNumberOfThreads) {
  const Target target{Device::cpu(), DType::float32};
  const Tensor weight = target.place(pattern({38}, 1));
  const std::vector<Tensor> inputs{target.place(pattern({2, 38, 61, 38}, 0)), weight, weight};
  for (const Function& function : {Function(layer), in_groups(2)}) {
    const auto on = [&](int count) {
      const Threads threads(count);
      return results_of(function, inputs);
    };
    const std::vector<Tensor> one = on(1);
    const std::vector<Tensor> three = on(3);
    for (size_t i = 0; i < one.size(); ++i) expect_same(three[i], one[i]);
  }
}

TEST(Normalization, RefusesBadArguments) {
  const Tensor x = ones({2, 6});
  expect_error([&] { layer_norm(x, {2}); },
               "layer_norm: input is [2, 6], but its last dimensions must be the normalized_shape [2]");
  expect_error([&] { rms_norm(x, {1, 2, 6}); }, "rms_norm: input is [2, 6], but its last dimensions must");
  expect_error([&] { layer_norm(x, {}); }, "normalized_shape is [], but at least 1 dimension is expected");
  expect_error([&] { layer_norm(x, {6}, ones({1, 6})); }, "weight is [1, 6], but input [2, 6] expects [6]");
  expect_error([&] { layer_norm(x, {6}, {}, ones({6}, {DType::float64})); }, "float64");
  expect_error([&] { layer_norm(x.to(DType::int64), {6}); }, "int64");
  expect_error([&] { rms_norm({}, {6}); }, "undefined");
  expect_error([&] { layer_norm(x, {6}, {}, {}, -1); }, "eps is -1, but 0 or more is expected");
  expect_error([&] { group_norm(x[0], 1); }, "group_norm: input [6] has 1 dimensions, but [N, C, ...]");
  expect_error([&] { group_norm(x, 4); }, "num_groups is 4, but input [2, 6] expects a positive divisor");
  expect_error([&] { group_norm(x, 0); }, "num_groups is 0");
  expect_error([&] { group_norm(x, 2, {}, ones({2})); }, "bias is [2], but input [2, 6] expects [6]");
  expect_error([&] { normalize(x, {.p = 0.5}); }, "normalize: p is 0.5, but a norm expects 1 or more");
  expect_error([&] { normalize(x[0]); }, "normalize: dimension 1 is out of range for [6]");
}

}  // namespace
}  // namespace wick::test
