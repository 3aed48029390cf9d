#include "wick/ops/matmul.h"

#include "tests/support/suite.h"
#include "wick/ops/binary.h"
#include "wick/ops/reshape.h"
#include "wick/tensor/creation.h"
#include "wick/tensor/random.h"

namespace wick::test {
namespace {

WICK_TARGET_SUITE(Matmul, Variant::tf32);

TEST_P(Matmul, Products) {
  check("matmul/matmul", [](Inputs in) { return matmul(in[0], in[1]); });
}

TEST_P(Matmul, Linear) {
  check("matmul/linear", [](Inputs in) { return linear(in[0], in[1], in[2]); });
  check("matmul/linear_no_bias", [](Inputs in) { return linear(in[0], in[1]); });
  check("matmul/linear_flattened", [](Inputs in) { return linear(flatten(in[0], 1), in[1]); });
  check("matmul/linear_shared_weight", [](Inputs in) { return linear(linear(in[0], in[1]), in[1]); });
}

// The fixtures' inputs are exact in TF32, so only other values show whether float32 keeps all of its bits.
TEST_P(Matmul, OperandsOfFullPrecision) {
  const double factor = target().dtype == DType::bfloat16 ? 2 : 1.1;
  check("matmul/linear/large", [=](Inputs in) { return linear(in[0] * factor, in[1] / factor, in[2]); });
}

TEST_P(Matmul, LinearFusedWithRelu) {
  check("matmul/linear_relu", [](Inputs in) { return linear(in[0], in[1], in[2], Activation::relu); });
  check("matmul/linear_relu_no_bias", [](Inputs in) { return linear(in[0], in[1], {}, Activation::relu); });
}

// Widths that fill whole panels take the kernels of a convolution. Float64 never does, and the fixtures hold
// it to PyTorch.
TEST(WideProducts, AgreeWithFloat64) {
  const std::array<Function, 5> products{
      [](Inputs in) { return linear(in[0], in[1], in[2]); },
      [](Inputs in) { return linear(in[0], in[1]) + linear(in[0], in[1]); },
      [](Inputs in) { return linear(in[0], in[1].transpose(0, 1).contiguous().transpose(0, 1), in[2]); },
      [](Inputs in) {
        return matmul(in[0].transpose(0, 1).contiguous().transpose(0, 1), in[1].transpose(0, 1));
      },
      [](Inputs in) { return matmul(in[0].slice(1, 0, 32), in[1].slice(1, 0, 32).transpose(0, 1)); }};
  const std::array<Shape, 7> sizes{
      {{1, 32, 64}, {37, 96, 48}, {1301, 64, 192}, {64, 35, 32}, {96, 64, 35}, {5, 259, 256}, {9, 256, 300}}};
  int trial = 0;
  for (const DType dtype : {DType::float32, DType::bfloat16}) {
    for (const Shape& size : sizes) {
      for (const Function& product : products) {
        SCOPED_TRACE(testing::Message() << "trial " << trial << ": " << size);
        const Threads threads(1 + trial % 3);
        const auto results_in = [&](DType type) {
          manual_seed(trial);
          const auto values = [&](const Shape& shape) { return randn(shape).to(dtype).to(type); };
          std::vector tensors{values({size[0], size[1]}), values({size[2], size[1]}), values({size[2]})};
          for (const Tensor& input : tensors) input.requires_grad_();
          const Tensor y = product(tensors);
          y.backward(values(y.shape()));
          return std::array{y.detach(), tensors[0].grad(), tensors[1].grad()};
        };
        const auto actual = results_in(dtype);
        const auto expected = results_in(DType::float64);
        for (size_t i = 0; i < actual.size(); ++i) expect_close(actual[i], expected[i]);
        ++trial;
      }
    }
  }
}

}  // namespace
}  // namespace wick::test
