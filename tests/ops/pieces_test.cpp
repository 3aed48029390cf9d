// Splitting, tiling, shuffling and padding.
#include "tests/support/suite.h"
#include "wick/autograd/grad.h"
#include "wick/nn/shuffle.h"
#include "wick/ops/binary.h"
#include "wick/ops/pad.h"
#include "wick/tensor/memory.h"

namespace wick::test {
namespace {

/// Each piece times its number, so that the cuts show in the result.
Tensor weighted(const std::vector<Tensor>& pieces) {
  std::vector<Tensor> flat;
  flat.reserve(pieces.size());
  for (const Tensor& piece : pieces) flat.push_back(flatten(piece * (std::ssize(flat) + 1)));
  return cat(flat);
}

WICK_TARGET_SUITE(Pieces);

TEST_P(Pieces, SplitChunkAndUnbind) {
  check("shapes/split", [](Inputs in) { return weighted(in[0].split(3, 1)); });
  check("shapes/split_sizes", [](Inputs in) { return weighted(in[0].split({1, 0, 4, 2}, -1)); });
  check("shapes/chunk", [](Inputs in) { return weighted(in[0].chunk(4, 1)); });
  check("shapes/unbind", [](Inputs in) { return weighted(in[0].unbind(-2)); });
  check("shapes/one_piece_used", [](Inputs in) { return in[0].chunk(3, 1)[1]; });
  check("shapes/pieces_and_whole", [](Inputs in) {
    const Tensor& x = in[0];
    const Tensor product = x.chunk(3, 1)[2] * x.slice(1, 1, 3);
    return product + (x + x).slice(1, 0, 6, 3);
  });
}

TEST_P(Pieces, AreViews) {
  const Tensor x = zeros({4}, target().options());
  x.split(3)[1].add_(1);
  x.chunk(2)[0].add_(2);
  x.unbind()[1].add_(4);
  EXPECT_EQ(x.to_vector<float>(), std::vector<float>({2, 6, 0, 1}));
  EXPECT_EQ(x.slice(0, 0, 0).chunk(3).size(), 3);
  EXPECT_TRUE(x.slice(0, 0, 0).unbind().empty());
}

TEST(PiecesBackward, MakesOneGradientForAllOfThem) {
  const Tensor x = ones({8, 4096}, {.requires_grad = true});
  const auto peak_of = [&](const Tensor& loss) {
    reset_peak_memory_stats(Device::cpu());
    const int64_t before = memory_stats(Device::cpu()).allocated;
    expect_same(autograd::grad(loss, {x})[0].sum(1), tensor({4096, 0, 0, 4096, 0, 0, 0, 0}));
    return memory_stats(Device::cpu()).peak_allocated - before;
  };
  const int64_t little_more = x.numel() * 4 + 4096;
  EXPECT_LT(peak_of(x[0].sum() + x.slice(0, 3, 4).sum()), little_more);
  const std::vector<Tensor> rows = x.unbind();
  EXPECT_LT(peak_of(rows[0].sum() + rows[3].sum()), little_more);
}

TEST(PiecesBackward, TakesGradientsThatLieSideBySideOnlyInTheirOwnOrder) {
  const Tensor x = ones({2, 3}, {.requires_grad = true});
  const Tensor upstream = tensor({1.0, 2.0, 3.0, 4.0, 5.0, 6.0}).reshape({2, 3});
  const std::vector<Tensor> rows = x.chunk(2);
  const auto gradient = [&](const Tensor& y) { return autograd::grad(y, {x}, {.grad_output = upstream})[0]; };
  expect_same(gradient(cat({rows[0], rows[1]})), upstream);
  expect_same(gradient(cat({rows[1], rows[0]})), flip(upstream, {0}));
}

TEST_P(Pieces, Repeat) {
  check("shapes/repeat", [](Inputs in) { return in[0].repeat({2, 1, 3}); });
  check("shapes/repeat_never", [](Inputs in) { return in[0].repeat({0, 2}); });
  check("shapes/repeat_once", [](Inputs in) { return in[0].repeat({1, 1, 1}); });
}

TEST_P(Pieces, Shuffles) {
  check("shapes/pixel_shuffle", [](Inputs in) { return nn::PixelShuffle(2)(in[0]); });
  check("shapes/pixel_unshuffle", [](Inputs in) { return nn::PixelUnshuffle(3)(in[0]); });
  check("shapes/channel_shuffle", [](Inputs in) { return nn::ChannelShuffle(3)(in[0]); });
}

TEST_P(Pieces, Pad) {
  const auto padding = [](const std::vector<int64_t>& sides, PadMode mode) {
    return [=](Inputs in) { return pad(in[0], sides, {mode, mode == PadMode::constant ? 1.5 : 0}); };
  };
  using enum PadMode;
  check("shapes/pad/constant/grow", padding({2, 1, 0, 2}, constant));
  check("shapes/pad/reflect/grow", padding({2, 1, 0, 2}, reflect));
  check("shapes/pad/replicate/grow", padding({2, 1, 0, 2}, replicate));
  check("shapes/pad/circular/grow", padding({2, 1, 0, 2}, circular));
  check("shapes/pad/constant/crop", padding({-1, 2, 2, -1}, constant));
  check("shapes/pad/reflect/crop", padding({-1, 2, 2, -1}, reflect));
  check("shapes/pad/replicate/crop", padding({-1, 2, 2, -1}, replicate));
  check("shapes/pad/circular/crop", padding({-1, 2, 2, -1}, circular));
  check("shapes/pad/constant/volume", padding({1, 1, 1, 0, 1, 1}, constant));
  check("shapes/pad/reflect/volume", padding({1, 1, 1, 0, 1, 1}, reflect));
  check("shapes/pad/replicate/volume", padding({1, 1, 1, 0, 1, 1}, replicate));
  check("shapes/pad/circular/volume", padding({1, 1, 1, 0, 1, 1}, circular));
  check("shapes/pad_reflects_the_cropped", padding({-3, 3}, reflect));
  check("shapes/pad_integers", [](Inputs in) { return pad(in[0], {1, 0}, {.value = 7}); });
  check("shapes/pad_nothing", [](Inputs in) { return pad(in[0], {1, 2}); });
}

TEST_P(Pieces, RollAndFlip) {
  check("shapes/roll", [](Inputs in) { return roll(in[0], {-1, 7}, {1, -2}); });
  check("shapes/roll_flat", [](Inputs in) { return roll(in[0], 4); });
  check("shapes/flip", [](Inputs in) { return flip(in[0], {0, -1}); });
  check("shapes/flip_none", [](Inputs in) { return flip(in[0], {}); });
}

TEST(Rearranging, CopiesAndKeepsAnImageChannelsLast) {
  const Tensor x = zeros({2, 8, 4, 6}).contiguous(MemoryFormat::channels_last);
  const std::vector<Tensor> halves = x.chunk(2, 1);
  for (const Tensor& y : {pixel_shuffle(x, 2), pixel_unshuffle(x, 2), channel_shuffle(x, 2), pad(x, {0, 0}),
                          pad(halves[0], {1, 1}, {PadMode::reflect}), roll(x, 0, 1), flip(x, 3),
                          cat({halves[1], halves[0]}, 1), x.repeat({1, 1, 1, 1})}) {
    EXPECT_EQ(y.strides()[1], 1) << y.shape();
    y.fill_(1);
    EXPECT_EQ(x.max().item(), 0) << y.shape();
  }
}

TEST(Rearranging, RefusesBadArguments) {
  const Tensor x = zeros({1, 6, 3, 4});
  expect_error([&] { (void)x.split(0, 1); }, "split: got the size 0");
  expect_error([&] { (void)x.split({2, 3}, 1); }, "split: got the sizes [2, 3]");
  expect_error([&] { (void)x.split({7, -1}, 1); }, "add up to 6");
  expect_error([&] { (void)x.chunk(0); }, "chunk: got 0 chunks");
  expect_error([&] { (void)x.unbind(4); }, "unbind: dimension 4 is out of range");
  expect_error([&] { (void)zeros({}).chunk(1); }, "chunk: input [] has no dimensions");
  expect_error([&] { (void)x.repeat({2, 2}); }, "expects at least 4 numbers");
  expect_error([&] { (void)x.repeat({1, 1, 1, -1}); }, "repeat: got the repeats [1, 1, 1, -1]");
  expect_error([&] { pixel_shuffle(x, 2); }, "has 6 channels, but the factor 2 expects a multiple of 4");
  expect_error([&] { pixel_shuffle(x, 0); }, "pixel_shuffle: got the factor 0");
  expect_error([&] { pixel_unshuffle(x, 2); }, "is 3 x 4, but both sides must be multiples");
  expect_error([&] { pixel_unshuffle(x[0][0], 1); }, "[..., C, H, W] is expected");
  expect_error([&] { channel_shuffle(x, 4); }, "channel_shuffle: got 4 groups");
  expect_error([&] { pad(x, {1, 1, 1}); }, "pad: the padding has 3 numbers");
  expect_error([&] { pad(x, {-2, -3}); }, "can crop at most 4");
  expect_error([&] { pad(x, {INT64_MAX, 0}); }, "pad: got the padding 9223372036854775807");
  expect_error([&] { pad(x, {4, 0}, {PadMode::reflect}); }, "the reflect mode can add at most 3");
  expect_error([&] { pad(x, {-1, 4}, {PadMode::circular}); }, "the circular mode can add at most 3");
  expect_error([&] { pad(zeros({2, 0}), {1, 0}, {PadMode::replicate}); }, "can add at most 0");
  expect_error([&] { pad(x, {1, 1}, {PadMode::reflect, 2}); }, "only the constant mode takes one");
  expect_error([&] { pad(x.to(DType::uint8), {1, 1}, {.value = -1}); }, "uint8 cannot hold it");
  expect_error([&] { roll(x, {1, 2}, 1); }, "roll: got the shifts [1, 2] for the dimensions [1]");
  expect_error([&] { flip(x, {1, -3}); }, "each may appear only once");
}

}  // namespace
}  // namespace wick::test
