// Products read their operands where they lie. A copy would show in the peak of memory.
#include "tests/support/suite.h"
#include "wick/autograd/grad.h"
#include "wick/ops/matmul.h"
#include "wick/tensor/memory.h"

namespace wick::test {
namespace {

int64_t peak_bytes(const std::function<void()>& work) {
  reset_peak_memory_stats();
  const int64_t before = memory_stats().allocated;
  work();
  return memory_stats().peak_allocated - before;
}

int64_t bytes_of(const Tensor& x) { return x.numel() * element_size(x.dtype()); }

TEST(MatmulCopies, AreNotMadeOfStridedHeads) {
  const Tensor packed = ones({2, 4, 2, 3, 256});
  const Tensor q = packed.select(2, 0).transpose(1, 2).requires_grad_();
  const Tensor k = packed.select(2, 1).permute({0, 2, 3, 1});
  Tensor scores;
  EXPECT_LT(peak_bytes([&] { scores = matmul(q, k); }), bytes_of(q) / 2);
  EXPECT_LT(peak_bytes([&] { autograd::grad(scores.sum(), {q}); }), bytes_of(q) * 3 / 2);
}

TEST(MatmulCopies, AreNotMadeOfTokensOrOfAChannelsLastImage) {
  const Tensor weight = ones({8, 8}).requires_grad_();
  const Tensor bias = ones({8}).requires_grad_();
  const auto expect_none = [&](const Tensor& x, const Shape& to_tokens, const Shape& back) {
    const Tensor upstream = ones_like(x);
    x.requires_grad_();
    Tensor y;
    EXPECT_EQ(peak_bytes([&] { y = linear(x.permute(to_tokens), weight, bias).permute(back); }), bytes_of(x));
    EXPECT_EQ(y.strides(), x.strides());
    EXPECT_LT(peak_bytes([&] { y.backward(upstream); }), bytes_of(x) * 3 / 2);
    EXPECT_EQ(x.grad().strides(), x.strides());
  };
  expect_none(ones({2, 256, 8}), {0, 1, 2}, {0, 1, 2});
  expect_none(ones({2, 8, 16, 16}).contiguous(MemoryFormat::channels_last), {0, 2, 3, 1}, {0, 3, 1, 2});
}

}  // namespace
}  // namespace wick::test
