#include "wick/ops/pool.h"

#include <cfloat>
#include <cmath>

#include "tests/support/suite.h"
#include "wick/ops/interpolate.h"

namespace wick::test {
namespace {

WICK_TARGET_SUITE(Pool, Variant::cudnn);

Function max_pool(Size2d kernel, MaxPool2dOptions options = {}, Activation activation = Activation::none) {
  return [=](Inputs in) { return max_pool2d(in[0], kernel, options, activation); };
}

Function avg_pool(Size2d kernel, AvgPool2dOptions options = {}) {
  return [=](Inputs in) { return avg_pool2d(in[0], kernel, options); };
}

Function bilinear(InterpolateOptions options) {
  options.mode = InterpolateMode::bilinear;
  return [=](Inputs in) { return interpolate(in[0], options); };
}

Function nearest(InterpolateOptions options) {
  return [=](Inputs in) { return interpolate(in[0], options); };
}

TEST_P(Pool, Max) {
  check("pool/max", max_pool(2));
  check("pool/max_overlapping", max_pool(3, {.stride = 2, .padding = 1}));
  check("pool/max_wide", max_pool({17, 16}, {.stride = 1}));
  check("pool/max_wide_last", max_pool({17, 16}, {.stride = 1}));
  check("pool/max_uneven", max_pool({2, 3}, {.stride = {3, 1}, .padding = {0, 1}, .dilation = {1, 2}}));
  check("pool/max_ceil", max_pool(2, {.padding = {1, 0}, .ceil_mode = true}));
}

TEST_P(Pool, MaxOfMinusInfinityAlone) {
  check("pool/max_minus_infinity/relu", max_pool(2, {}, Activation::relu));
  if (target().variant == Variant::cudnn && target().dtype == DType::float32) {
    // cuDNN's search may start from the lowest finite number, and does not say which element has won.
    EXPECT_LE(max_pool2d(full({1, 1, 2, 2}, -INFINITY, target().options()), 2).item(), -FLT_MAX);
    return;
  }
  check("pool/max_minus_infinity/halved", max_pool(2));
  check("pool/max_minus_infinity/overlapping", max_pool(3, {.stride = 2, .padding = 1}));
}

TEST_P(Pool, MaxFusedWithRelu) {
  check("pool/max_relu", max_pool(2, {}, Activation::relu));
  check("pool/relu_then_max", max_pool(2, {}, Activation::relu));
  check("pool/max_overlapping_relu", max_pool(3, {.stride = 2, .padding = 1}, Activation::relu));
  check("pool/max_wide_relu", max_pool({17, 16}, {.stride = 1}, Activation::relu));
}

TEST_P(Pool, Average) {
  check("pool/avg", avg_pool(2));
  check("pool/avg_padded", avg_pool(3, {.stride = 2, .padding = 1}));
  check("pool/avg_padding_uncounted", avg_pool(3, {.stride = 2, .padding = 1, .count_include_pad = false}));
  check("pool/avg_ceil", avg_pool(3, {.stride = 2, .padding = 1, .ceil_mode = true}));
  check("pool/avg_ceil_uncounted",
        avg_pool(3, {.stride = 2, .padding = 1, .ceil_mode = true, .count_include_pad = false}));
  check("pool/avg_uneven", avg_pool({2, 3}, {.stride = {3, 1}, .padding = {0, 1}}));
}

TEST_P(Pool, DrawnGeometries) {
  for (const std::string& name : cases_under("pool/max_sweep")) {
    const std::vector<int64_t> s = fixture(name).at("settings").to_vector<int64_t>();
    check(name, max_pool({s[0], s[1]}, {.stride = {s[2], s[3]},
                                        .padding = {s[4], s[5]},
                                        .dilation = {s[6], s[7]},
                                        .ceil_mode = s[8] != 0}));
  }
  for (const std::string& name : cases_under("pool/avg_sweep")) {
    const std::vector<int64_t> s = fixture(name).at("settings").to_vector<int64_t>();
    check(name, avg_pool({s[0], s[1]}, {.stride = {s[2], s[3]},
                                        .padding = {s[4], s[5]},
                                        .ceil_mode = s[8] != 0,
                                        .count_include_pad = s[9] != 0}));
  }
}

TEST_P(Pool, AdaptiveAverage) {
  check("pool/adaptive_global", [](Inputs in) { return adaptive_avg_pool2d(in[0], 1); });
  check("pool/adaptive", [](Inputs in) { return adaptive_avg_pool2d(in[0], {3, 2}); });
}

TEST_P(Pool, Resize) {
  check("pool/resize", bilinear({.size = {3, 5}}));
  check("pool/resize_to_one_pixel", bilinear({.size = 1}));
  check("pool/resize_large", bilinear({.size = {31, 20}}));
  check("pool/resize_scaled_up", bilinear({.scale_factor = 1.5}));
  check("pool/resize_scaled_down", bilinear({.scale_factor = 0.4}));
}

TEST_P(Pool, ResizeAligned) {
  check("pool/resize_aligned", bilinear({.size = {3, 5}, .align_corners = true}));
  check("pool/resize_aligned_to_one_pixel", bilinear({.size = 1, .align_corners = true}));
  check("pool/resize_aligned_large", bilinear({.size = {31, 20}, .align_corners = true}));
  check("pool/resize_aligned_scaled_up", bilinear({.scale_factor = 1.5, .align_corners = true}));
  check("pool/resize_aligned_scaled_down", bilinear({.scale_factor = 0.4, .align_corners = true}));
}

TEST_P(Pool, ResizeNearest) {
  check("pool/resize_nearest", nearest({.size = {3, 5}}));
  check("pool/resize_nearest_to_one_pixel", nearest({.size = 1}));
  check("pool/resize_nearest_large", nearest({.size = {31, 20}}));
  check("pool/resize_nearest_scaled_up", nearest({.scale_factor = 1.5}));
  check("pool/resize_nearest_scaled_down", nearest({.scale_factor = 0.4}));
}

TEST_P(Pool, GivesChannelsLast) {
  const Tensor x = ones({2, 3, 6, 4}, target().options());
  for (const Tensor& y :
       {max_pool2d(x, 2), avg_pool2d(x, 2), adaptive_avg_pool2d(x, 2), interpolate(x, {.size = 2})}) {
    EXPECT_TRUE(y.is_contiguous(MemoryFormat::channels_last));
  }
}

}  // namespace
}  // namespace wick::test
