// The path to AMX against float64, which the fixtures hold to PyTorch. Without AMX, oneDNN runs the same
// calls on AVX-512, and without that it declines them.
#include "wick/ops/cpu/amx.h"

#include <gmock/gmock.h>
#include <wick/wick.h>

#include <fstream>
#include <random>

#include "tests/support/suite.h"
#include "wick/base/text.h"
#include "wick/ops/kernels/matmul.h"
#include "wick/tensor/cpu/matrix_units.h"

namespace wick::test {

// CMakeLists.txt has the linker send the library's calls of onednn::uses_amx() to the second of these.
bool really_uses_amx() asm("__real__ZN4wick3cpu6onednn8uses_amxEv");
bool takes_amx_path() asm("__wrap__ZN4wick3cpu6onednn8uses_amxEv");

namespace {

bool is_path_forced = !io::environment("WICK_TEST_AMX_PATH").empty();

bool cpu_has(const std::string& flag) {
  std::ifstream words("/proc/cpuinfo");
  for (std::string word; words >> word;) {
    if (word == flag) return true;
  }
  return false;
}

Tensor values(const Shape& shape) { return randn(shape).to(DType::bfloat16); }
Tensor image(const Shape& shape) { return values(shape).contiguous(MemoryFormat::channels_last); }
Tensor exact(const Tensor& x) { return x.defined() ? x.to(DType::float64) : x; }

Window window(int64_t in, int64_t kernel, int64_t stride = 1, int64_t padding = 0, int64_t dilation = 1) {
  const int64_t out = (in + 2 * padding - dilation * (kernel - 1) - 1) / stride + 1;
  return {.in = in, .out = out, .kernel = kernel, .stride = stride, .padding = padding, .dilation = dilation};
}

class AmxPath : public testing::Test {
 protected:
  ~AmxPath() override { is_path_forced = was_forced_; }

  int64_t up_to(int64_t most) { return 1 + static_cast<int64_t>(random_() % most); }

  /// Compares what `narrow` writes with what `wide` does. Returns whether `narrow` took the case.
  template <class Narrow, class Wide>
  static bool compare(const Tensor& start, bool accumulate, const Narrow& narrow, const Wide& wide) {
    const GradOut actual{start.clone(), accumulate};
    const GradOut expected{exact(start), accumulate};
    const bool is_taken = narrow(actual);
    if (is_taken) wide(expected);
    expect_close(actual.tensor, expected.tensor);
    return is_taken;
  }

  /// Returns how many passes were taken. `trial` varies the threads, the bias and whether gradients are added
  /// to.
  static int convolve(const ConvShape& shape, int trial) {
    SCOPED_TRACE(testing::Message() << "trial " << trial);
    const Threads threads(1 + trial % 3);
    manual_seed(trial);
    const auto& [batch, channels, filters, groups, rows, columns] = shape;
    const Tensor x = image({batch, channels, rows.in, columns.in});
    const Tensor weight = image({filters, channels / groups, rows.kernel, columns.kernel});
    const Tensor bias = trial % 2 == 0 ? values({filters}) : Tensor();
    const Tensor grad = image({batch, filters, rows.out, columns.out});
    const ConvKernels& plain = ConvKernels::cpu();
    const bool accumulate = trial % 4 < 2;
    return compare(
               grad, false,
               [&](const GradOut& y) { return cpu::amx::forward(shape, x, weight, bias, y.tensor); },
               [&](const GradOut& y) {
                 plain.forward(shape, exact(x), exact(weight), {exact(bias)}, y.tensor);
               }) +
           compare(
               x, accumulate,
               [&](const GradOut& out) { return cpu::amx::input_gradient(shape, grad, weight, out); },
               [&](const GradOut& out) { plain.input_gradient(shape, exact(grad), exact(weight), out); }) +
           compare(
               weight, accumulate,
               [&](const GradOut& out) { return cpu::amx::weight_gradient(shape, grad, x, out); },
               [&](const GradOut& out) { plain.weight_gradient(shape, exact(grad), exact(x), out); });
  }

  static bool multiply(const Tensor& a, const Tensor& b, int trial) {
    SCOPED_TRACE(testing::Message() << "trial " << trial << ": " << a.shape() << " by " << b.shape());
    const Threads threads(1 + trial % 3);
    const Tensor bias = trial % 5 < 2 ? values({b.size(-1)}) : Tensor();
    Shape shape = a.shape();
    shape[a.dim() - 1] = b.size(-1);
    return compare(
        values(shape), trial % 5 > 2, [&](const GradOut& out) { return cpu::amx::multiply(a, b, bias, out); },
        [&](const GradOut& out) {
          const Tensor product = matmul(exact(a), exact(b));
          out.tensor.copy_(out.accumulate   ? out.tensor + product
                           : bias.defined() ? product + exact(bias)
                                            : product);
        });
  }

  /// With AVX-512 but not its BF16 part, oneDNN has kernels for some cases only.
  void expect_taken(int taken, int of) const {
    if (is_capped_ || !cpu_has_avx512_) {
      EXPECT_EQ(taken, 0);
    } else if (cpu_has_bfloat16_) {
      EXPECT_EQ(taken, of);
    }
  }

 private:
  bool was_forced_ = std::exchange(is_path_forced, true);
  bool is_capped_ = io::environment("ONEDNN_MAX_CPU_ISA") == "AVX2";
  bool cpu_has_avx512_ = cpu_has("avx512bw");
  bool cpu_has_bfloat16_ = cpu_has("avx512_bf16");
  std::mt19937 random_{1};
};

TEST_F(AmxPath, TakesTheLayersOfCommonModels) {
  const auto square = [](int64_t channels, int64_t filters, const Window& axis, int64_t groups = 1) {
    return ConvShape{3, channels, filters, groups, axis, axis};
  };
  int trial = 0;
  for (const ConvShape& shape :
       {square(3, 64, window(32, 7, 2, 3)), square(3, 96, window(32, 4, 4)),
        square(32, 64, window(14, 3, 1, 1)), square(64, 32, window(14, 3, 2, 1)),
        square(64, 128, window(14, 1, 2)), square(24, 72, window(20, 1)), square(200, 80, window(7, 1)),
        square(96, 24, window(1, 1)), square(48, 48, window(7, 3, 1, 1), 3)}) {
    for (int turn = 0; turn < 3; ++turn) expect_taken(convolve(shape, trial++), 3);
  }
}

TEST_F(AmxPath, ConvolvesOddShapesRightOrNotAtAll) {
  for (int trial = 0; trial < 60; ++trial) {
    const auto axis = [&] {
      const int64_t size = 14 + up_to(10);
      if (trial % 4 == 3) return window(size - 8, 1);
      const int64_t choices[] = {up_to(4), up_to(2), up_to(3) - 1, up_to(2)};
      return window(size, choices[0], choices[1], choices[2], choices[3]);
    };
    convolve({up_to(3), 8 + up_to(40), up_to(50), 1, axis(), axis()}, trial);
  }
}

TEST_F(AmxPath, LeavesToWickWhatWouldNotFillTiles) {
  const Window large = window(14, 3, 1, 1);
  const Window small = window(4, 3, 1, 1);
  const Window wide = window(14, 7, 1, 3);
  EXPECT_EQ(convolve({2, 32, 32, 32, wide, wide}, 0), 0);
  EXPECT_EQ(convolve({2, 32, 32, 4, large, large}, 0), 0);
  EXPECT_EQ(convolve({2, 1, 32, 1, large, large}, 0), 0);
  EXPECT_EQ(convolve({2, 32, 32, 1, small, small}, 0), 0);
  // oneDNN's AMX kernel can get this weight gradient wrong.
  expect_taken(convolve({1, 16, 16, 1, small, window(300, 3, 1, 1)}, 0), 2);
  EXPECT_FALSE(cpu::amx::multiply(ones({1, 32, 32}), ones({1, 32, 32}), {}, {empty({1, 32, 32})}));
}

TEST_F(AmxPath, MultipliesMatricesInEveryLayout) {
  manual_seed(1);
  for (int trial = 0; trial < 96; ++trial) {
    const int64_t batch = trial % 8 < 4 ? 1 : 1 + up_to(3);
    const int64_t heads = trial % 8 < 4 ? 1 : up_to(3);
    const auto operand = [&](int64_t rows, int64_t columns, bool transposed, int64_t kind) {
      if (transposed) std::swap(rows, columns);
      const Tensor x = kind == 1   ? values({batch, heads, rows, columns})
                       : kind == 2 ? values({batch, rows, heads, columns}).transpose(1, 2)
                       : kind == 3 ? values({batch, heads, rows, columns + 3}).slice(3, 1, columns + 1)
                       : kind == 4 ? values({batch, 1, rows, columns}).expand({batch, heads, rows, columns})
                                   : values({rows, columns}).expand({batch, heads, rows, columns});
      return transposed ? x.transpose(2, 3) : x;
    };
    const int64_t depth = 1 + up_to(trial % 7 == 0 ? 1200 : 70);
    // Only one of the two may be the same for the whole batch.
    const bool may_share_left = up_to(2) == 1;
    const Tensor a = operand(1 + up_to(70), depth, trial % 2 == 0, up_to(may_share_left ? 5 : 4));
    const Tensor b = operand(depth, 1 + up_to(70), trial % 4 < 2, up_to(may_share_left ? 4 : 5));
    expect_taken(multiply(a, b, trial), 1);
  }
  // With so many rows, the right operand is packed first.
  for (int trial = 0; trial < 10; ++trial) {
    const int64_t depth = 1 + up_to(70);
    const int64_t columns = 1 + up_to(90);
    const Tensor b =
        trial % 2 == 0 ? values({1, depth, columns}) : values({1, columns, depth}).transpose(1, 2);
    expect_taken(multiply(values({1, 1023 + up_to(40), depth}), b, trial), 1);
  }
  const Tensor shared = values({8, 8}).expand({3, 8, 8});
  EXPECT_FALSE(multiply(shared, shared, 0));
  EXPECT_FALSE(multiply(values({1, 1, 8}), values({1, 8, 8}), 0));
}

TEST_F(AmxPath, IsNamedAtTheStart) { EXPECT_THAT(describe(Device::cpu()), testing::EndsWith(" with AMX)")); }

TEST(Amx, IsFoundWhereLinuxListsIt) {
  const std::string cap = io::environment("WICK_CPU_ISA");
  EXPECT_EQ(cpu::supports_amx(),
            cpu_has("amx_bf16") && cpu_has("avx512_bf16") && (cap.empty() || cap == "amx"));
}

}  // namespace

bool takes_amx_path() { return is_path_forced || really_uses_amx(); }

}  // namespace wick::test
