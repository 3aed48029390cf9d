// Rows and channels around the widths of the CPU's vectors, against the definitions in plain loops.
#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <numeric>

#include "tests/support/expect.h"
#include "wick/ops/binary.h"
#include "wick/ops/compare.h"
#include "wick/ops/index.h"
#include "wick/ops/pool.h"
#include "wick/ops/softmax.h"
#include "wick/tensor/creation.h"
#include "wick/tensor/random.h"

namespace wick::test {
namespace {

TEST(LongRows, SumsAndSoftmaxCountEachElementOnce) {
  manual_seed(1);
  for (const int64_t length : {31, 32, 33, 100, 2048, 2049, 4200}) {
    for (const DType dtype : {DType::float32, DType::bfloat16, DType::float64}) {
      SCOPED_TRACE(length);
      const Tensor x = randn({length}, {.dtype = dtype, .requires_grad = true});
      const Tensor upstream = randn({length}, {.dtype = dtype});
      const std::vector<double> values = x.detach().to_vector<double>();
      const std::vector<double> grad = upstream.to_vector<double>();
      std::vector<double> shares(length);
      std::ranges::transform(values, shares.begin(), [](double value) { return std::exp(value); });
      const double total = std::accumulate(shares.begin(), shares.end(), 0.0);
      for (double& share : shares) share /= total;
      const double mean_grad = std::inner_product(shares.begin(), shares.end(), grad.begin(), 0.0);

      const Tensor y = softmax(x, 0);
      y.backward(upstream);
      const double tolerance = dtype == DType::bfloat16 ? 0x1p-7 : 1e-6;
      const std::vector<double> results = y.detach().to_vector<double>();
      const std::vector<double> slopes = x.grad().to_vector<double>();
      for (int64_t i = 0; i < length; ++i) {
        ASSERT_NEAR(results[i] / shares[i], 1, tolerance);
        ASSERT_NEAR(slopes[i] / shares[i], grad[i] - mean_grad, tolerance * (1 + std::abs(grad[i])));
      }
    }
    EXPECT_EQ(arange(length).to(DType::float32).sum().item<int64_t>(), length * (length - 1) / 2);
  }
}

TEST(LongRows, SoftmaxOfInfinitiesAndNan) {
  const auto with = [](double rest, double last) {
    const Tensor x = full({70}, rest);
    x[69].fill_(last);
    return x;
  };
  expect_same(softmax(with(-INFINITY, 3), 0), with(0, 1));
  expect_same(softmax(with(-1e30, 1e30), 0), with(0, 1));
  for (const Tensor& x : {with(0, NAN), with(0, INFINITY), with(-INFINITY, -INFINITY)})
    expect_same(softmax(x, 0), full({70}, NAN));
}

TEST(LongRows, TopkIsTheStartOfAStableSort) {
  manual_seed(2);
  std::vector<float> values = randint(0, 40, {300}).to_vector<float>();
  values[1] = values[200] = NAN;
  const auto key = [&](int64_t i) { return std::isnan(values[i]) ? INFINITY : values[i]; };
  for (const bool largest : {true, false}) {
    std::vector<int64_t> order(values.size());
    std::iota(order.begin(), order.end(), 0);
    std::ranges::stable_sort(order, {}, [&](int64_t i) { return largest ? -key(i) : key(i); });
    for (const int64_t k : {1, 2, 20, 300}) {
      EXPECT_EQ(tensor(values).topk(k, {.largest = largest}).indices.to_vector<int64_t>(),
                std::vector(order.begin(), order.begin() + k));
    }
  }
}

TEST(LongRows, IndexSelectSumsTheGradientsOfARow) {
  manual_seed(4);
  for (const DType dtype : {DType::float32, DType::bfloat16}) {
    const Tensor x = zeros({2, 4, 1100}, {.dtype = dtype, .requires_grad = true});
    const Tensor upstream = randint(-9, 9, {2, 5, 1100});
    index_select(x, 1, tensor(std::vector<int64_t>{3, 0, 3, 2, 3})).backward(upstream.to(dtype));
    const auto at = [](const Tensor& rows, int64_t i) { return rows.slice(1, i, i + 1); };
    expect_same(at(x.grad(), 0), at(upstream, 1));
    expect_same(at(x.grad(), 1), zeros({2, 1, 1100}));
    expect_same(at(x.grad(), 2), at(upstream, 3));
    expect_same(at(x.grad(), 3), at(upstream, 0) + at(upstream, 2) + at(upstream, 4));
  }
}

// So long a result is written past the cache, in aligned pieces.
TEST(LongRows, WideningReachesBothEnds) {
  constexpr int64_t count = (1 << 21) + 5;
  const Tensor bytes = arange(count).to(DType::uint8);
  const Tensor room = full({count + 2}, -1.0);
  room.slice(0, 1, count + 1).copy_(bytes.to(DType::bfloat16));
  EXPECT_TRUE(equal(room.slice(0, 1, count + 1), bytes.to(DType::float32)));
  EXPECT_EQ(room[0].item() + room[count + 1].item(), -2);
}

TEST(LongRows, PoolingTakesEachGroupOfChannels) {
  constexpr int64_t planes = 2 * int64_t{64 + 32 + 8 + 3};
  constexpr int64_t side = 7;
  manual_seed(3);
  for (const DType dtype : {DType::float32, DType::bfloat16}) {
    // Small integers have ties, and exact sums.
    const Tensor images = randint(0, 9, {2, planes / 2, side, side}).to(dtype);
    const std::vector<float> values = images.to_vector<float>();
    expect_close(avg_pool2d(images, side).reshape({planes}),
                 images.to(DType::float64).reshape({planes, side * side}).mean(1));
    for (const int64_t kernel : {2, 3}) {
      const Tensor x = images.detach().requires_grad_();
      const Tensor y = max_pool2d(x, kernel, {.stride = 2});
      const Tensor upstream = randint(1, 9, y.shape()).to(dtype);
      y.backward(upstream);
      const std::vector<float> grad = upstream.to_vector<float>();
      std::vector<float> maxima;
      std::vector<float> slopes(values.size());
      for (int64_t out = 0; out < planes * 9; ++out) {
        const int64_t corner = (out / 9 * side + out / 3 % 3 * 2) * side + out % 3 * 2;
        int64_t best = corner;
        for (int64_t tap = 0; tap < kernel * kernel; ++tap) {
          const int64_t in = corner + tap / kernel * side + tap % kernel;
          if (values[in] > values[best]) best = in;
        }
        maxima.push_back(values[best]);
        slopes[best] += grad[out];
      }
      EXPECT_EQ(y.detach().to_vector<float>(), maxima);
      EXPECT_EQ(x.grad().to_vector<float>(), slopes);
    }
  }
}

}  // namespace
}  // namespace wick::test
