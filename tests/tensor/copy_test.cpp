// Copies that are large enough for tiles, threads and packs, against index arithmetic done the slow way.
#include <algorithm>
#include <numeric>
#include <random>

#include "tests/support/suite.h"
#include "wick/tensor/layout.h"
#include "wick/tensor/view.h"

namespace wick::test {
namespace {

/// Where each element lies, from the first one, in row-major order.
std::vector<int64_t> offsets_of(const Tensor& view) {
  std::vector<int64_t> offsets{0};
  for (int64_t d = 0; d < view.dim(); ++d) {
    std::vector<int64_t> longer;
    const int64_t size = view.size(d);
    const int64_t stride = view.strides()[d];
    for (const int64_t offset : offsets) {
      for (int64_t i = 0; i < size; ++i) longer.push_back(offset + i * stride);
    }
    offsets = longer;
  }
  return offsets;
}

/// A view of `shape` in a random order, with or without a gap after each row, and the memory under it.
std::pair<Tensor, Tensor> random_layout(const Shape& shape, const TensorOptions& options,
                                        std::mt19937& random) {
  Shape order = dim_order(MemoryFormat::contiguous, shape.size());
  if (random() % 3 != 0) std::ranges::shuffle(order, random);
  Shape room = shape;
  room[order[-1]] += std::array{0, 3, 8}[random() % 3];
  const Tensor memory = pattern({room.numel()}, random())
                            .mul_(60)
                            .add_(121)
                            .to(DType::uint8)
                            .to(*options.dtype)
                            .to(options.device);
  return {view::strided(memory, shape, dense_strides(room, order)), memory};
}

WICK_TARGET_SUITE(StridedCopies);

TEST_P(StridedCopies, ReachEachElementAndNothingElse) {
  std::mt19937 random(5);
  const Threads threads(3);
  const bool is_cpu = target().device.is_cpu();
  std::vector<Shape> shapes{{3, 5, 16}, {33, 2, 35}, {2, 3, 2, 24}};
  if (is_cpu) shapes.insert(shapes.end(), {{3, 67, 517}, {2, 9001}, {700, 2, 3}});
  for (const Shape& shape : shapes) {
    for (const DType dtype : {target().dtype, target().dtype, target().dtype, DType::uint8}) {
      const auto [source, source_memory] = random_layout(shape, {dtype, target().device}, random);
      const auto [copy, memory] = random_layout(shape, {dtype, target().device}, random);
      const std::vector<float> values = source_memory.to_vector<float>();
      std::vector<float> expected = memory.to_vector<float>();
      const std::vector<int64_t> from = offsets_of(source);
      const std::vector<int64_t> to = offsets_of(copy);
      for (size_t i = 0; i < to.size(); ++i) expected[to[i]] = values[from[i]];
      copy.copy_(source);
      ASSERT_TRUE(memory.to_vector<float>() == expected)
          << dtype << shape << source.strides() << copy.strides();
      for (const int64_t offset : to) expected[offset] = 0;
      copy.add_(source, -1);
      ASSERT_TRUE(memory.to_vector<float>() == expected)
          << dtype << shape << source.strides() << copy.strides();
    }
  }
}

TEST(Copy, WidensAResultThatOutgrowsTheCache) {
  // Neither end lies on a vector's boundary.
  constexpr int64_t count = (int64_t{1} << 23) + 5;
  std::vector<float> expected(count + 2, -1);
  const Tensor source = empty({count});
  float* const values = source.data<float>();
  for (int64_t i = 0; i < count; ++i) expected[i + 1] = values[i] = static_cast<float>(i % 251);
  const Tensor halves = empty({count}, {DType::bfloat16});
  halves.copy_(source);
  const Tensor room = full({count + 2}, -1.0);
  view::strided(room, {count}, {1}, 1).copy_(halves);
  EXPECT_TRUE(room.to_vector<float>() == expected);
}

}  // namespace
}  // namespace wick::test
