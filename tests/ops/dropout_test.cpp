#include "wick/ops/dropout.h"

#include <cmath>
#include <set>

#include "tests/support/suite.h"
#include "wick/ops/binary.h"
#include "wick/ops/compare.h"
#include "wick/tensor/generator.h"
#include "wick/tensor/random.h"

namespace wick::test {
namespace {

WICK_TARGET_SUITE(Dropout);

// Enough for several threads, and no multiple of a vector's width.
const Shape shape{5, 37, 19, 33};

Tensor kept(const Tensor& x, double p = 0.5) { return dropout(x, p) != 0; }

/// Five standard deviations, which a fair mask exceeds for one seed in two million.
void expect_rate(const Tensor& mask, double rate) {
  const auto count = static_cast<double>(mask.numel());
  EXPECT_NEAR(mask.sum().item() / count, rate, 5 * std::sqrt(rate * (1 - rate) / count));
}

TEST_P(Dropout, KeepsElementsAtTheRateAndIndependently) {
  manual_seed(1);
  const Tensor x = ones(shape, target().options());
  for (const double p : {0.001, 0.3, 0.5, 0.97}) {
    const Tensor mask = kept(x, p);
    expect_rate(mask, 1 - p);
    expect_rate(mask & kept(x, p), (1 - p) * (1 - p));
    for (int64_t dim = 0; dim < x.dim(); ++dim) {
      expect_rate(mask.slice(dim, 0, -1, 2) & mask.slice(dim, 1, x.size(dim), 2), (1 - p) * (1 - p));
    }
  }
}

TEST_P(Dropout, ScalesValuesAndGradientsByOneMask) {
  const Tensor values = pattern(shape, 0);
  const Tensor upstream = pattern(shape, 1);
  for (const Layout layout : layouts) {
    const Tensor x = laid_out(target().place(values), layout).requires_grad_();
    const Tensor y = dropout(x, 0.3);
    y.backward(laid_out(target().place(upstream), Layout::scattered));
    const Tensor mask = (y != 0).to(Device::cpu());
    EXPECT_EQ(y.dtype(), target().dtype);
    expect_close(y, values * mask / 0.7);
    expect_close(x.grad(), upstream * mask / 0.7);
    expect_same(x, values);
  }
}

TEST_P(Dropout, MaskDependsOnTheSeedAndShapeAlone) {
  manual_seed(7);
  const Tensor expected = kept(ones(shape));
  for (const int count : {1, 2, 3}) {
    const Threads threads(count);
    for (const Layout layout : layouts) {
      const Tensor x = laid_out(ones(shape, target().options()), layout);
      manual_seed(7);
      expect_same(kept(x), expected);
    }
  }
  manual_seed(8);
  expect_rate(kept(ones(shape)) == expected, 0.5);
}

// Stored runs resume with these masks, whichever way their images lie in memory.
TEST_P(Dropout, CountsFourDimensionsAsChannelsLastButKeepsTheirOrder) {
  for (const Shape& sizes :
       {Shape{2, 3, 5, 7}, Shape{1, 8, 23, 23}, Shape{3, 67, 1, 65}, Shape{2, 1, 3, 3}}) {
    manual_seed(7);
    const Tensor flat = dropout(ones({sizes.numel()}));
    const Tensor expected = flat.reshape({sizes[0], sizes[2], sizes[3], sizes[1]}).permute({0, 3, 1, 2});
    for (const MemoryFormat format : {MemoryFormat::contiguous, MemoryFormat::channels_last}) {
      const Tensor x = ones(sizes, target().options()).contiguous(format);
      manual_seed(7);
      const Tensor y = dropout(x);
      expect_same(y, expected);
      EXPECT_TRUE(y.is_contiguous(format));
    }
  }
}

TEST_P(Dropout, ResumesFromASavedState) {
  const Tensor x = ones({100}, target().options());
  dropout(x);
  const Tensor state = get_rng_state();
  const Tensor expected = dropout(x);
  set_rng_state(state);
  expect_same(dropout(x), expected);
}

TEST_P(Dropout, Extremes) {
  const Tensor x = target().place(pattern({3, 4}, 0)).requires_grad_();
  expect_same(dropout(x, 0), x);
  expect_same(dropout(x, 0.9, false), x);
  const Tensor nothing = dropout(x, 1);
  nothing.sum().backward();
  expect_same(nothing, zeros({3, 4}));
  expect_same(x.grad(), zeros({3, 4}));
  EXPECT_EQ(dropout(x.slice(0, 0, 0)).shape(), (Shape{0, 4}));
  EXPECT_EQ(dropout(x.sum()).shape(), Shape{});
}

TEST_P(Dropout, DoesNotHideNan) {
  // PyTorch multiplies by the mask.
  expect_same(dropout(full({64}, NAN, target().options())), full({64}, NAN));
}

TEST_P(Dropout, TakesWholeChannelsIn2d) {
  manual_seed(1);
  const Tensor x = ones({40, 50, 2, 3}, target().options()).requires_grad_();
  const Tensor y = dropout2d(x, 0.75);
  const Tensor corners = y.detach().slice(2, 0, 1).slice(3, 0, 1);
  EXPECT_TRUE(equal(y, corners.expand(x.shape())));
  EXPECT_TRUE(equal(corners != 0, corners == 4));
  expect_rate(corners != 0, 0.25);
  y.sum().backward();
  EXPECT_TRUE(equal(x.grad(), y));
  EXPECT_TRUE(equal(dropout2d(x, 0.75, false), x));
  expect_error([&] { dropout2d(x[0]); }, "dropout2d: input [50, 2, 3] has 3 dimensions");
}

TEST_P(Dropout, StochasticDepthTakesWholeSamples) {
  manual_seed(1);
  for (const Layout layout : {Layout::row_major, Layout::channels_last}) {
    const Tensor x = laid_out(ones({2000, 2, 1, 3}, target().options()), layout).requires_grad_();
    const Tensor y = stochastic_depth(x, 0.75);
    const Tensor corners = y.detach().slice(1, 0, 1).slice(3, 0, 1);
    EXPECT_TRUE(equal(y, corners.expand(x.shape())));
    EXPECT_TRUE(equal(corners != 0, corners == 4));
    EXPECT_EQ(y.strides()[1], x.strides()[1]);
    expect_rate(corners != 0, 0.25);
    y.sum().backward();
    EXPECT_TRUE(equal(x.grad(), y));
  }
}

TEST_P(Dropout, StochasticDepthTakesAWholeBatch) {
  manual_seed(1);
  const Tensor x = ones({5, 2}, target().options());
  std::set<double> sums;
  for (int draw = 0; draw < 24; ++draw)
    sums.insert(stochastic_depth(x, 0.5, StochasticDepthMode::batch).sum().item());
  EXPECT_EQ(sums, (std::set<double>{0, 20}));
}

TEST_P(Dropout, StochasticDepthResumesAndDiffersBetweenRanks) {
  const Tensor x = ones({64, 2}, target().options());
  const Tensor state = get_rng_state();
  const auto on_rank = [&](int64_t rank) {
    set_rng_state(state);
    set_random_rank(rank);
    return stochastic_depth(x, 0.5);
  };
  const Tensor second = on_rank(1);
  expect_same(on_rank(1), second);
  EXPECT_FALSE(equal(on_rank(0), second));
}

TEST_P(Dropout, StochasticDepthAtTheExtremes) {
  const Tensor x = target().place(pattern({3, 4}, 0));
  expect_same(stochastic_depth(x, 0), x);
  expect_same(stochastic_depth(x, 0.9, StochasticDepthMode::row, false), x);
  expect_same(stochastic_depth(x, 1), zeros({3, 4}));
  EXPECT_EQ(stochastic_depth(x.slice(0, 0, 0), 0.5).shape(), (Shape{0, 4}));
  expect_error([&] { stochastic_depth(x, -0.5); }, "stochastic_depth: p is -0.5, but a probability");
  expect_error([&] { stochastic_depth(x.sum(), 0.5); }, "input is [], but the mode row expects [N, ...]");
}

}  // namespace
}  // namespace wick::test
