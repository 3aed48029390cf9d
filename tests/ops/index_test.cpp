// Indexing, scattering, sorting and running sums.
#include "wick/ops/index.h"

#include <cmath>

#include "tests/support/suite.h"
#include "wick/autograd/grad.h"
#include "wick/ops/autocast.h"
#include "wick/ops/binary.h"
#include "wick/ops/compare.h"
#include "wick/ops/cumsum.h"
#include "wick/ops/pad.h"
#include "wick/ops/reshape.h"
#include "wick/ops/sort.h"
#include "wick/tensor/capture.h"
#include "wick/tensor/gpu.h"
#include "wick/tensor/random.h"

namespace wick::test {
namespace {

WICK_TARGET_SUITE(Picking, Variant::deterministic);

TEST_P(Picking, ByIndicesAndMasks) {
  check("shapes/subscript", [](Inputs in) { return in[0][in[1]]; });
  check("shapes/masked_fill", [](Inputs in) { return masked_fill(in[0], in[1], 2.5); });
}

TEST_P(Picking, TakesAnIndexFromTheCpu) {
  const Tensor x = target().place(tensor({1.0, 2.0, 3.0}));
  expect_same(x[tensor({2, -3})], tensor({3, 1}));
  expect_same(x[tensor({0, 1, 1}) > 0], tensor({2, 3}));
}

TEST_P(Picking, ScatterAdd) {
  check("shapes/scatter_add", [](Inputs in) { return scatter_add(in[0], -1, in[1], in[2]); });
}

TEST_P(Picking, ReportsAnIndexOutOfRange) {
  const Tensor x = zeros({3}, target().options());
  const auto index = [](int64_t value) { return target().place(tensor({value})); };
  expect_error([&] { x[index(3)].item(); }, "index: index 3 is out of range for a dimension of size 3");
  expect_error([&] { x[index(-4)].item(); }, "index: index -4 is out of range");
  expect_error([&] { scatter_add(x, 0, index(-1), x).sum().item(); },
               "scatter_add: index -1 is out of range");
}

TEST_P(Picking, AllButAMaskCanBeCaptured) {
  const Tensor weight = ones({4, 4}, target().options()).requires_grad_();
  const Tensor rows = target().place(tensor({-1, 0, 2, 2}));
  int graphs = 0;
  const auto loss_of = [&](const Tensor& x) {
    graphs += cuda::is_recording_graph() ? 1 : 0;
    Tensor y = x * weight;
    y += roll(flip(y, 0), 1, 1)[rows];
    y = scatter_add(masked_fill(y, x > 1, 0), 1, sort(y).indices, cumsum(y, 0));
    y = pad(y.chunk(2)[1].repeat({2, 1}), {1, 1}, {PadMode::replicate});
    return autograd::grad(y.sum(), {weight})[0];
  };
  auto step = capture(loss_of);
  for (uint32_t seed = 0; seed < 3; ++seed) {
    const Tensor x = target().place(pattern({4, 4}, seed));
    expect_close(step(x), loss_of(x));
  }
  EXPECT_EQ(graphs, target().device.is_cuda() ? 2 : 0);

  auto masked = capture([](const Tensor& x) { return x[x > 0]; });
  EXPECT_EQ(masked(weight).numel(), 16);
  if (target().device.is_cuda()) expect_error([&] { masked(weight); }, "a captured step cannot do that");
}

TEST(Scattering, GivesTheSameBitsOnAnyNumberOfThreads) {
  const Tensor index = randint(0, 37, {3001});
  const Tensor terms = randn({3001, 67});
  const Tensor table = zeros({37, 67}, {.requires_grad = true});
  std::vector<float> expected(table.numel());
  const auto* rows = index.data<int64_t>();
  const auto* values = terms.data<float>();
  for (int64_t i = 0; i < 3001; ++i) {
    for (int64_t j = 0; j < 67; ++j) expected[rows[i] * 67 + j] += values[i * 67 + j];
  }
  for (const int count : {1, 3, 4}) {
    const Threads threads(count);
    EXPECT_EQ(autograd::grad((index_select(table, 0, index) * terms).sum(), {table})[0].to_vector<float>(),
              expected);
    EXPECT_EQ(scatter_add(table, 0, index.unsqueeze(1).repeat({1, 67}), terms).to_vector<float>(), expected);
  }
}

TEST(Scattering, RefusesBadArguments) {
  const Tensor x = zeros({2, 3});
  const Tensor index = zeros({2, 4}, {DType::int64});
  expect_error([&] { (void)x[x]; }, "index: index [2, 3] is float32, but int64 or bool is expected");
  expect_error([&] { (void)x[x[0] > 0]; },
               "the mask is [3], but must match the first dimensions of input [2, 3]");
  expect_error([&] { (void)zeros({})[index]; }, "index: input [] has no dimensions");
  expect_error([&] { masked_fill(x, x, 0); }, "masked_fill: mask [2, 3] is float32");
  expect_error([&] { masked_fill(x, index > 0, 0); }, "masked_fill: [2, 3] and [2, 4] do not broadcast");
  expect_error([&] { masked_fill(index, index > 0, INFINITY); }, "int64 cannot hold it");
  expect_error([&] { scatter_add(x, 1, index, x); }, "index [2, 4] is larger than src [2, 3] in dimension 1");
  expect_error([&] { scatter_add(x, 0, index, zeros({2, 4})); },
               "is larger than input [2, 3] in dimension 1");
  expect_error([&] { scatter_add(x, 1, index[0], x); }, "has 1 dimensions, but input [2, 3] expects 2");
  expect_error([&] { scatter_add(x, 1, index, index); }, "scatter_add: ");
  expect_error([&] { sort(x, {.dim = 2}); }, "sort: dimension 2 is out of range");
  expect_error([&] { cumsum(x, -3); }, "cumsum: dimension -3 is out of range");
}

WICK_TARGET_SUITE(Ordering);

TEST_P(Ordering, Sort) {
  check("shapes/sort", [](Inputs in) { return sort(in[0], {.dim = 1}).values; });
  check("shapes/sort_indices", [](Inputs in) { return sort(in[0], {.dim = 1}).indices; });
  check("shapes/sort_descending", [](Inputs in) { return sort(in[0], {.descending = true}).indices; });
}

TEST_P(Ordering, Cumsum) {
  check("shapes/cumsum", [](Inputs in) { return cumsum(in[0], 1); });
  check("shapes/cumsum_no_dims", [](Inputs in) { return cumsum(in[0], -1); });
}

TEST_P(Ordering, CumsumIsFloat32UnderAutocast) {
  const Autocast autocast;
  const Tensor x = ones({300}, {DType::bfloat16, target().device}).requires_grad_();
  const Tensor sums = cumsum(x, 0);
  EXPECT_EQ(sums.dtype(), DType::float32);
  expect_same(sums, arange(1, 301));
  sums[2].backward();
  EXPECT_EQ(x.grad().sum().item(), 3);
}

}  // namespace
}  // namespace wick::test
