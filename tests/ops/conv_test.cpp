#include "wick/ops/conv.h"

#include "tests/support/suite.h"
#include "wick/ops/binary.h"

namespace wick::test {
namespace {

WICK_TARGET_SUITE(Conv, Variant::tf32, Variant::deterministic);

constexpr Conv2dFuncOptions uneven{.stride = {2, 1}, .padding = {1, 3}, .dilation = {1, 2}, .groups = 2};

Function conv(Conv2dFuncOptions options, Activation activation = Activation::none) {
  return
      [=](Inputs in) { return conv2d(in[0], in[1], in.size() > 2 ? in[2] : Tensor(), options, activation); };
}

TEST_P(Conv, Plain) {
  check("conv/plain", conv({}));
  check("conv/no_bias", conv({}));
}

TEST_P(Conv, PaddingStrideAndDilation) {
  check("conv/padded", conv({.padding = 1}));
  check("conv/strided", conv({.stride = 2}));
  check("conv/stem", conv({.stride = 2, .padding = 3}));
  check("conv/dilated", conv({.dilation = 2}));
}

TEST_P(Conv, Groups) {
  check("conv/grouped", conv({.padding = 1, .groups = 3}));
  check("conv/depthwise", conv({.stride = 2, .padding = 1, .groups = 37}));
  check("conv/uneven", conv(uneven));
}

/// The fused op must give the recorded values, and the gradients of the two ops apart.
void expect_as_unfused(const std::string& name, const Conv2dFuncOptions& options, const Target& target) {
  for (const std::string& each : cases_under(name)) {
    SCOPED_TRACE(each);
    const StateDict parts = fixture(each);
    const auto run = [&](bool is_fused) {
      std::vector<Tensor> in;
      for (uint32_t i = 0; i < 3; ++i) {
        const std::string key = "in" + std::to_string(i);
        const Tensor given = parts.contains(key)
                                 ? parts.at(key)
                                 : pattern(Shape(parts.at(key + ".shape").to_vector<int64_t>()), i);
        in.push_back(target.place(given).requires_grad_());
      }
      const Tensor y = is_fused ? conv(options, Activation::relu)(in) : relu(conv(options)(in));
      y.backward(target.place(pattern(y.shape(), upstream_seed)));
      return std::vector{y, in[0].grad(), in[1].grad(), in[2].grad()};
    };
    const std::vector<Tensor> fused = run(true);
    const std::vector<Tensor> apart = run(false);
    if (!parts.contains("out.shape")) expect_close(fused[0], parts.at("out"));
    for (size_t i = 0; i < fused.size(); ++i) expect_close(fused[i], apart[i]);
  }
}

TEST_P(Conv, FusedWithRelu) {
  check("conv/no_bias_relu", conv({}, Activation::relu));
  if (target().device.is_cuda() && target().dtype == DType::bfloat16) {
    // As in PyTorch, the sum is rounded before its bias is added. That moves some values across the ReLU's
    // kink, where no tolerance would hold for the gradients.
    expect_as_unfused("conv/padded_relu", {.padding = 1}, target());
    expect_as_unfused("conv/uneven_relu", uneven, target());
    return;
  }
  check("conv/padded_relu", conv({.padding = 1}, Activation::relu));
  check("conv/uneven_relu", conv(uneven, Activation::relu));
}

TEST_P(Conv, DrawnGeometries) {
  for (const std::string& name : cases_under("conv/sweep")) {
    const std::vector<int64_t> s = fixture(name).at("settings").to_vector<int64_t>();
    check(name,
          conv({.stride = {s[0], s[1]}, .padding = {s[2], s[3]}, .dilation = {s[4], s[5]}, .groups = s[6]}));
  }
}

// The fixtures' inputs are exact in TF32, so only other values show whether float32 keeps all of its bits.
TEST_P(Conv, OperandsOfFullPrecision) {
  const double factor = target().dtype == DType::bfloat16 ? 2 : 1.1;
  check("conv/padded/large_whole_blocks",
        [=](Inputs in) { return conv2d(in[0] * factor, in[1] / factor, in[2], {.padding = 1}); });
}

TEST_P(Conv, GivesChannelsLast) {
  const Tensor y = conv2d(ones({2, 3, 5, 4}, target().options()), ones({6, 3, 2, 2}, target().options()));
  EXPECT_TRUE(y.is_contiguous(MemoryFormat::channels_last));
}

}  // namespace
}  // namespace wick::test
