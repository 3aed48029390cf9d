// Wick's own convolutions against the patch matrix in float64, which the fixtures hold to PyTorch.
#include <gtest/gtest.h>
#include <wick/wick.h>

#include <random>

#include "tests/support/suite.h"
#include "wick/ops/cpu/conv_algorithm.h"
#include "wick/ops/cpu/depthwise_strips.h"
#include "wick/ops/image.h"
#include "wick/tensor/cpu/parallel.h"

namespace wick::test {
namespace {

using cpu::ConvAlgorithm;

struct Problem {
  Shape x;
  Shape weight;
  Size2d stride = 1;
  Size2d padding = 1;
  Size2d dilation = 1;
};

ConvShape shape_of(const Problem& problem) {
  const auto [rows, columns] =
      slide("conv2d", empty(problem.x),
            {{problem.weight[2], problem.weight[3]}, problem.stride, problem.padding, problem.dilation});
  return {problem.x[0], problem.x[1], problem.weight[0], problem.x[1] / problem.weight[1], rows, columns};
}

/// Checks each pass that `algorithm` takes, and returns how many those were. `trial` varies the type, the
/// threads, the bias and whether gradients are added to.
int check(const ConvAlgorithm& algorithm, const Problem& problem, int trial) {
  const DType dtype = trial % 5 < 3 ? DType::float32 : DType::bfloat16;
  const Threads threads(1 + trial % 3);
  const bool accumulate = trial % 4 < 2;
  SCOPED_TRACE(testing::Message() << "trial " << trial << ": " << problem.x << " by " << problem.weight);
  const auto values = [&](const Shape& shape) {
    return randn(shape).to(dtype).contiguous(shape.size() == 4 ? MemoryFormat::channels_last
                                                               : MemoryFormat::contiguous);
  };
  const auto exact = [](const Tensor& x) { return x.defined() ? x.to(DType::float64) : x; };
  const ConvAlgorithm& plain = ConvAlgorithm::im2col();
  const ConvShape shape = shape_of(problem);
  manual_seed(trial);
  const Tensor x = values(problem.x);
  const Tensor weight = values(problem.weight);
  const Tensor bias = trial % 2 == 0 ? values({shape.out_channels}) : Tensor();
  const Tensor grad = values({shape.batch, shape.out_channels, shape.rows.out, shape.columns.out});

  int checked = 0;
  const auto compare = [&](ConvPass pass, const Tensor& start, const auto& run) {
    if (!algorithm.takes(shape, pass)) return;
    SCOPED_TRACE(testing::Message() << "pass " << static_cast<int>(pass));
    const GradOut actual{start.clone(), accumulate};
    const GradOut expected{exact(start), accumulate};
    run(algorithm, std::identity(), actual);
    run(plain, exact, expected);
    expect_close(actual.tensor, expected.tensor);
    ++checked;
  };
  compare(ConvPass::forward, grad, [&](const ConvAlgorithm& way, auto as, const GradOut& out) {
    way.forward(shape, as(x), as(weight), as(bias), out.tensor);
  });
  compare(ConvPass::input_gradient, x, [&](const ConvAlgorithm& way, auto as, const GradOut& out) {
    way.input_gradient(shape, as(grad), as(weight), out);
  });
  compare(ConvPass::weight_gradient, weight, [&](const ConvAlgorithm& way, auto as, const GradOut& out) {
    way.weight_gradient(shape, as(grad), as(x), out);
  });
  return checked;
}

class RandomShapes : public testing::Test {
 protected:
  int64_t up_to(int64_t most) { return 1 + static_cast<int64_t>(random_() % most); }

  int64_t whole_panels() { return std::array{32, 48, 64, 96}[random_() % 4]; }

 private:
  std::mt19937 random_{1};
};

class OwnConvolution : public RandomShapes {
 protected:
  void SetUp() override {
    if (!cpu::supports(cpu::Feature::avx2)) GTEST_SKIP() << "Wick's own convolutions need AVX2";
  }
};

/// It is the one that also runs without AVX2.
using DepthwiseConvolution = RandomShapes;

TEST_F(OwnConvolution, DirectAgreesWithThePatchMatrix) {
  for (int trial = 0; trial < 120; ++trial) {
    const int64_t channels = trial % 7 < 2 ? up_to(20) : up_to(100);
    const Problem problem{{up_to(5), channels, 6 + up_to(8), 6 + up_to(8)},
                          {up_to(100), channels, up_to(4), up_to(4)},
                          {up_to(2), up_to(3)},
                          {up_to(3) - 1, up_to(4) - 1},
                          {up_to(2), up_to(2)}};
    EXPECT_EQ(check(ConvAlgorithm::direct(), problem, trial), 3);
  }
}

TEST_F(OwnConvolution, ThinAgreesWithThePatchMatrix) {
  for (int trial = 0; trial < 60; ++trial) {
    const int64_t channels = trial % 2 == 0 ? up_to(3) : up_to(11);
    const Problem problem{{up_to(3), channels, 22 + up_to(8), 26 + up_to(trial % 10 == 3 ? 100 : 8)},
                          {up_to(72), channels, up_to(4), 1 + up_to(4)},
                          {up_to(2), up_to(3)},
                          {up_to(3) - 1, up_to(4) - 1},
                          {up_to(2), 1}};
    EXPECT_EQ(check(ConvAlgorithm::thin(), problem, trial), 3);
  }
  for (const int trial : {1, 4}) {
    EXPECT_EQ(check(ConvAlgorithm::thin(), {{3, 3, 9, 300}, {64, 3, 7, 7}, 2, 3}, trial), 3);
    EXPECT_EQ(check(ConvAlgorithm::thin(), {{3, 2, 150, 20}, {8, 2, 3, 3}, 2, 2}, trial), 3);
    EXPECT_EQ(check(ConvAlgorithm::thin(), {{3, 24, 9, 10}, {20, 24, 3, 3}, 1, 2, 2}, trial), 1);
  }
}

TEST_F(OwnConvolution, ThinTakesFiltersThatFillOnePanel) {
  for (int trial = 0; trial < 60; ++trial) {
    const int64_t channels = trial % 7 < 4 ? 1 : up_to(4);
    const Problem problem{{up_to(3), channels, 22 + up_to(trial % 6 == 1 ? 100 : 8), 18 + up_to(40)},
                          {16 * up_to(4), channels, up_to(4), 1 + up_to(4)},
                          {up_to(2), trial % 11 < 8 ? 1 : 2},
                          {up_to(3) - 1, up_to(4) - 1},
                          {up_to(2), 1}};
    EXPECT_EQ(check(ConvAlgorithm::thin(), problem, trial), 3);
  }
}

TEST_F(OwnConvolution, ThinKeepsANanToItsWindow) {
  for (const DType dtype : {DType::float32, DType::bfloat16}) {
    const Tensor x = ones({2, 1, 12, 12}, {dtype});
    x.select(0, 0).select(0, 0).select(0, 5).select(0, 6).fill_(NAN);
    for (const int64_t filters : {1, 32}) {
      const Tensor y = conv2d(x, ones({filters, 1, 3, 3}, {dtype}));
      EXPECT_EQ((y == 9).sum().item<int64_t>(), y.numel() - 9 * filters);
    }
  }
}

TEST_F(OwnConvolution, DirectStepsOverThePaddingOfSmallMaps) {
  for (int trial = 0; trial < 30; ++trial) {
    const Problem problem{{up_to(150), 32, up_to(4), up_to(4)}, {64, 32, 3, 3}, up_to(2), up_to(3)};
    EXPECT_EQ(check(ConvAlgorithm::direct(), problem, trial), 3);
  }
}

TEST_F(OwnConvolution, DirectTakesGroupsOfOnePanel) {
  const auto width = [&] { return up_to(cpu::supports(cpu::Feature::avx512) ? 64 : 16); };
  for (int trial = 0; trial < 40; ++trial) {
    // The last have more filters than one block holds.
    const int64_t groups = trial < 35 ? 1 + up_to(4) : 29;
    const int64_t channels = width();
    const Problem problem{{up_to(3), groups * channels, 4 + up_to(trial < 35 ? 20 : 2), 4 + up_to(6)},
                          {groups * width(), channels, trial < 35 ? up_to(3) : 3, 3},
                          {up_to(2), up_to(2)},
                          {up_to(2) - 1, up_to(3) - 1},
                          {1, up_to(2)}};
    EXPECT_EQ(check(ConvAlgorithm::direct(), problem, trial), 3);
  }
}

TEST_F(DepthwiseConvolution, AgreesWithThePatchMatrix) {
  for (int trial = 0; trial < 80; ++trial) {
    const int64_t channels = 1 + up_to(40);
    const Problem problem{{up_to(5), channels, 8 + up_to(8), 8 + up_to(8)},
                          {channels, 1, up_to(5), up_to(5)},
                          {up_to(2), up_to(3)},
                          {up_to(3) - 1, up_to(4) - 1},
                          {up_to(2), up_to(2)}};
    EXPECT_EQ(check(ConvAlgorithm::depthwise(), problem, trial), 3);
  }
  // Work for several threads; and a map that most taps miss.
  for (const int trial : {1, 2, 4, 8}) {
    EXPECT_EQ(check(ConvAlgorithm::depthwise(), {{3, 32, 38, 34}, {32, 1, 3, 3}}, trial), 3);
    EXPECT_EQ(check(ConvAlgorithm::depthwise(), {{7, 48, 1, 2}, {48, 1, 3, 3}}, trial), 3);
  }
}

TEST_F(OwnConvolution, DepthwiseStripsAgreeWithThePatchMatrix) {
  for (int trial = 0; trial < 120; ++trial) {
    const int64_t channels = 15 + up_to(26);
    const Size2d kernel{up_to(7), 1 + 2 * up_to(3)};
    // Padding may exceed the filter, and the map may be smaller than it.
    const Size2d padding{up_to(kernel.height + 2) - 1, up_to(kernel.width + 2) - 1};
    const Problem problem{{up_to(3), channels, std::max(up_to(12), kernel.height - 2 * padding.height),
                           std::max(up_to(32), 6 + kernel.width - 2 * padding.width)},
                          {channels, 1, kernel.height, kernel.width},
                          {up_to(3), up_to(2)},
                          padding};
    ASSERT_TRUE(cpu::depthwise_strips::takes(shape_of(problem)));
    EXPECT_EQ(check(ConvAlgorithm::depthwise(), problem, trial), 3);
  }
}

TEST_F(OwnConvolution, DepthwiseStripsKeepANanToItsChannelAndItsWindow) {
  for (const DType dtype : {DType::float32, DType::bfloat16}) {
    const Tensor x = ones({1, 20, 5, 9}, {.dtype = dtype});
    x.select(1, 17).select(1, 2).select(1, 7).fill_(NAN);
    const Tensor weight = ones({20, 1, 3, 3}, {.dtype = dtype});
    const auto convolve = [&](DType as) {
      return conv2d(x.to(as), weight.to(as), {}, {.padding = 1, .groups = 20});
    };
    expect_same(convolve(dtype), convolve(DType::float64));
  }
}

TEST_F(OwnConvolution, DepthwiseStripsAddAnInfiniteGradientToEveryChannel) {
  const Problem problem{{1, 20, 5, 9}, {20, 1, 3, 3}};
  const auto filled = [](const Shape& shape, double value) {
    return full(shape, value).contiguous(MemoryFormat::channels_last);
  };
  const Tensor sum = filled(problem.x, 1);
  ConvAlgorithm::depthwise().input_gradient(shape_of(problem), filled(problem.x, INFINITY),
                                            filled(problem.weight, 1), {sum, true});
  expect_same(sum, filled(problem.x, INFINITY));
}

TEST_F(OwnConvolution, WinogradAgreesWithThePatchMatrix) {
  for (int trial = 0; trial < 60; ++trial) {
    const int64_t channels = whole_panels();
    const Problem problem{{up_to(5), channels, 2 + up_to(14), 2 + up_to(14)},
                          {whole_panels(), channels, 3, 3},
                          1,
                          {up_to(3) - 1, up_to(4) - 1}};
    EXPECT_EQ(check(ConvAlgorithm::winograd(), problem, trial), 3);
  }
}

TEST_F(OwnConvolution, LargeWinogradAgreesWithThePatchMatrixInBfloat16) {
  for (int trial = 0; trial < 20; ++trial) {
    const int64_t channels = whole_panels();
    const Problem problem{{up_to(5), channels, 2 + up_to(20), 2 + up_to(20)},
                          {whole_panels(), channels, 3, 3},
                          1,
                          {up_to(3) - 1, up_to(4) - 1}};
    EXPECT_EQ(check(ConvAlgorithm::large_winograd(), problem, 5 * trial + 3), 3);
  }
  EXPECT_EQ(check(ConvAlgorithm::large_winograd(), {{6, 32, 38, 34}, {32, 32, 3, 3}}, 4), 3);
}

TEST_F(OwnConvolution, PaddedChannelsChangeNothing) {
  for (int trial = 0; trial < 20; ++trial) {
    const int64_t channels = trial % 3 == 0 ? 64 : 64 + up_to(20);
    const Problem problem{{up_to(3), channels, 8 + up_to(6), 8 + up_to(6)},
                          {trial % 3 == 1 ? 64 : 64 + up_to(20), channels, 3, 3}};
    EXPECT_EQ(check(ConvAlgorithm::padded(), problem, trial), 3);
  }
}

TEST_F(OwnConvolution, WorkOfSeveralBlocksIsJoined) {
  // Many pixels; many channels; and one wide line.
  const Problem problems[] = {{{5, 32, 38, 34}, {32, 32, 3, 3}},
                              {{2, 288, 5, 6}, {192, 288, 3, 3}},
                              {{1, 32, 2, 300}, {32, 32, 3, 3}}};
  for (const Problem& problem : problems) {
    for (const int trial : {0, 2, 4, 7}) {
      EXPECT_EQ(check(ConvAlgorithm::direct(), problem, trial), 3);
      EXPECT_EQ(check(ConvAlgorithm::winograd(), problem, trial), 3);
    }
  }
  // Enough tiles to keep the transformed filters.
  for (const int trial : {1, 3}) {
    const Problem problem{{trial == 1 ? 52 : 204, 96, trial == 1 ? 5 : 1, 5}, {32, 96, 3, 3}};
    EXPECT_EQ(check(trial == 1 ? ConvAlgorithm::winograd() : ConvAlgorithm::large_winograd(), problem, trial),
              3);
  }
}

TEST_F(OwnConvolution, DirectCutsLongSumsAndWideLayersIntoBlocks) {
  // A long sum in each direction; few pixels; many pixels, with several blocks each way.
  const Problem problems[] = {{{7, 1710, 1, 1}, {70, 1710, 1, 1}, 1, 0},
                              {{2, 190, 3, 3}, {186, 190, 3, 3}},
                              {{3, 530, 1, 1}, {1650, 530, 1, 1}, 1, 0},
                              {{3, 262, 15, 14}, {274, 262, 1, 1}, 1, 0}};
  for (const Problem& problem : problems) {
    for (const int trial : {0, 2, 4, 7, 8}) EXPECT_EQ(check(ConvAlgorithm::direct(), problem, trial), 3);
  }
}

// CTest also runs this with WICK_CPU_WINOGRAD=0.
TEST_F(OwnConvolution, IsChosenByShape) {
  const auto chosen = [](const Problem& problem, DType dtype = DType::float32) {
    return &ConvAlgorithm::choose(shape_of(problem), ConvPass::forward, dtype);
  };
  const Problem wide{{8, 64, 33, 35}, {128, 64, 3, 3}};
  const char* setting = std::getenv("WICK_CPU_WINOGRAD");
  const bool is_off = setting != nullptr && std::string_view(setting) == "0";
  EXPECT_EQ(chosen(wide), is_off ? &ConvAlgorithm::direct() : &ConvAlgorithm::winograd());
  EXPECT_EQ(chosen({wide.x, {100, 64, 3, 3}}), is_off ? &ConvAlgorithm::direct() : &ConvAlgorithm::padded());
  EXPECT_EQ(chosen(wide, DType::float64), &ConvAlgorithm::im2col());
  EXPECT_EQ(chosen({wide.x, wide.weight, 2}), &ConvAlgorithm::direct());
  EXPECT_EQ(chosen({{512, 64, 2, 2}, wide.weight}), &ConvAlgorithm::direct());
  EXPECT_EQ(chosen({wide.x, {64, 1, 3, 3}}), &ConvAlgorithm::depthwise());
  EXPECT_EQ(chosen({wide.x, {128, 1, 3, 3}}), &ConvAlgorithm::library());
  EXPECT_EQ(chosen({{8, 1, 33, 35}, {64, 1, 3, 3}}), &ConvAlgorithm::thin());
  EXPECT_EQ(chosen({wide.x, {64, 64, 13, 13}}), &ConvAlgorithm::library());
  EXPECT_EQ(chosen({wide.x, {10, 64, 3, 3}}), &ConvAlgorithm::direct());
  EXPECT_EQ(chosen({wide.x, {64, 16, 3, 3}}), &ConvAlgorithm::direct());
  EXPECT_EQ(chosen({wide.x, {64, 4, 3, 3}}), &ConvAlgorithm::library());
}

TEST_F(OwnConvolution, LeavesABlackBackgroundExactlyZeroInANarrowLayer) {
  const Tensor x = zeros({16, 32, 12, 12});
  x.slice(3, 0, 5).copy_(pattern({16, 32, 12, 5}, 1));
  const Tensor y = conv2d(x, pattern({64, 32, 3, 3}, 2).to(DType::float32));
  expect_same(y.slice(3, 5, 10), zeros({16, 64, 10, 5}));
}

}  // namespace
}  // namespace wick::test
