// How the record sees the ops that cut, rearrange and index tensors, and compound assignment.
#include "tests/nn/helpers.h"
#include "wick/nn/shuffle.h"
#include "wick/ops/cumsum.h"
#include "wick/ops/pad.h"
#include "wick/ops/sort.h"

namespace wick::test {
namespace {

using X = const Tensor&;

std::string record_of(const std::function<Tensor(X)>& function, const nn::RecordOptions& options = {}) {
  nn::Lambda layer(function);
  return to_string(nn::record(layer, ones({2, 3}), options));
}

TEST(RecordOfShapes, HasOneEntryForEachOp) {
  const Tensor rows = zeros({2}, {DType::int64});
  const Tensor mask = rows == 0;
  const Tensor index = zeros({1, 1, 1}, {DType::int64});
  const std::vector<std::pair<std::string, std::function<Tensor(X)>>> cases{
      {"split", [](X x) { return x.split(1)[1]; }},
      {"split", [](X x) { return x.split({1, 3})[1]; }},
      {"chunk", [](X x) { return x.chunk(2)[0]; }},
      {"unbind", [](X x) { return x.unbind()[3]; }},
      {"repeat", [](X x) { return x.repeat({2, 1, 2}); }},
      {"pixel_shuffle", [](X x) { return pixel_shuffle(x, 2); }},
      {"pixel_unshuffle", [](X x) { return pixel_unshuffle(x, 2); }},
      {"channel_shuffle", [](X x) { return channel_shuffle(x, 2); }},
      {"pad", [](X x) { return pad(x, {1, 1}); }},
      {"roll", [](X x) { return roll(x, 1); }},
      {"flip", [](X x) { return flip(x, 1); }},
      {"index", [&](X x) { return x[rows]; }},
      {"masked_fill", [&](X x) { return masked_fill(x, mask, 0); }},
      {"scatter_add", [&](X x) { return scatter_add(x, 0, index, x); }},
      {"sort", [](X x) { return sort(x).values; }},
      {"cumsum", [](X x) { return cumsum(x, 0); }},
      {"add", [](X x) { return x += 1; }},
      {"sub", [](X x) { return x -= 1; }},
      {"mul", [](X x) { return x *= 2; }},
      {"div", [](X x) { return x /= 2; }}};
  for (const auto& [op, function] : cases) {
    nn::Lambda layer(function);
    const graph::Graph graph = nn::record(layer, ones({4, 2, 2}));
    ASSERT_EQ(graph.nodes.size(), 1) << graph;
    EXPECT_EQ(graph.nodes[0].op, op);
    EXPECT_EQ(graph.nodes[0].inputs[0], 0) << op;
    EXPECT_EQ(graph.producer(graph.output), graph.nodes.data()) << op;
  }
}

TEST(RecordOfShapes, FollowsCompoundAssignment) {
  const auto residual = [](X x) {
    Tensor out = relu(x);
    out += x;
    return -out;
  };
  EXPECT_EQ(record_of(residual),
            "%0 [2, 3] = relu(input)\n%1 [2, 3] = add(%0, input)\n%2 [2, 3] = neg(%1)\n");
  const auto through_a_view = [](X x) {
    x[0] += 1;
    return x;
  };
  EXPECT_THAT(record_of(through_a_view),
              testing::EndsWith("%1 [3] = add(%0, 1)\n%2 [2, 3] = changed_in_place(input)\n"));
}

TEST(RecordOfShapes, LetsRepeatsFollowTheBatch) {
  const Tensor token = ones({1, 3});
  EXPECT_EQ(record_of([&](X x) { return token.repeat({x.size(0), 1}); }, {.dynamic_batch = true}),
            "%0 [-1, 3] = repeat(constant [1, 3], repeats=[-1, 1])\n");
}

TEST(ShuffleLayers, PrintAsInPyTorch) {
  const nn::Sequential model(nn::PixelShuffle(2), nn::PixelUnshuffle(3), nn::ChannelShuffle(4));
  for (const char* text :
       {"PixelShuffle(upscale_factor=2)", "PixelUnshuffle(downscale_factor=3)", "ChannelShuffle(groups=4)"})
    EXPECT_THAT(to_string(model), testing::HasSubstr(text));
}

}  // namespace
}  // namespace wick::test
