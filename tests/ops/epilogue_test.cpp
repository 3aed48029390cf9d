#include "wick/ops/epilogue.h"

#include "tests/support/suite.h"
#include "wick/ops/batch_norm.h"
#include "wick/ops/binary.h"
#include "wick/ops/conv.h"
#include "wick/ops/matmul.h"
#include "wick/tensor/memory.h"

namespace wick::test {
namespace {

WICK_TARGET_SUITE(Epilogues, Variant::cudnn);

using Fused = Tensor (*)(Inputs, Activation);

Tensor residual_of(Inputs in) { return in.size() > 3 ? in[3] : Tensor(); }

Tensor conv(Inputs in, Activation activation) {
  return conv2d(in[0], in[1] / 4, in[2], {.padding = 1}, activation, residual_of(in));
}

Tensor product(Inputs in, Activation activation) {
  return linear(in[0], in[1] / 4, in[2], activation, residual_of(in));
}

template <bool training>
Tensor norm(Inputs in, Activation activation) {
  const DType dtype = compute_dtype(in[0].dtype());
  return batch_norm(
      in[0], zeros(in[1].shape(), {dtype, in[0].device()}), ones(in[1].shape(), {dtype, in[0].device()}),
      {.weight = in[1].to(dtype), .bias = in[2].to(dtype), .training = training, .residual = residual_of(in)},
      activation);
}

/// A case is named epilogue/OP/ACTIVATION/KIND.
void check_each(const std::string& op, Fused fused, const Target& target) {
  for (const std::string& name : cases_under(op)) {
    const Activation activation =
        activation_named(name.substr(op.size() + 1, name.rfind('/') - op.size() - 1))
            .value_or(Activation::relu);
    EXPECT_EQ(disagreement(name, [=](Inputs in) { return fused(in, activation); }, target), "");
  }
}

TEST_P(Epilogues, OfAConvolution) { check_each("epilogue/conv", conv, target()); }
TEST_P(Epilogues, OfALinearLayer) { check_each("epilogue/linear", product, target()); }
TEST_P(Epilogues, OfBatchNormInTraining) { check_each("epilogue/train", norm<true>, target()); }
TEST_P(Epilogues, OfBatchNormInEvalMode) { check_each("epilogue/eval", norm<false>, target()); }

// Each activation alone is held to PyTorch, kinks included. This takes every one that there is, so a new one
// too.
TEST_P(Epilogues, AreTheOpsInTurn) {
  const auto expect_in_turn = [](Fused fused, const std::vector<Shape>& shapes) {
    for (uint8_t number = 1; !name_of(Activation{number}).empty(); ++number) {
      const Activation activation{number};
      SCOPED_TRACE(name_of(activation));
      const auto run = [&](bool is_fused) {
        std::vector<Tensor> in;
        in.reserve(shapes.size());
        for (const Shape& shape : shapes)
          in.push_back(target().place(pattern(shape, in.size()) * 2).requires_grad_());
        const Tensor y = is_fused ? fused(in, activation) : activate(activation, fused(in, Activation::none));
        y.backward(target().place(pattern(y.shape(), upstream_seed)));
        for (Tensor& input : in) input = input.grad();
        in.push_back(y);
        return in;
      };
      const std::vector<Tensor> together = run(true);
      const std::vector<Tensor> apart = run(false);
      for (size_t i = 0; i < together.size(); ++i) expect_close(together[i], apart[i]);
    }
  };
  expect_in_turn(conv, {{2, 2, 5, 7}, {9, 2, 3, 3}, {9}});
  expect_in_turn(conv, {{2, 2, 5, 7}, {9, 2, 3, 3}, {9}, {2, 9, 5, 7}});
  expect_in_turn(product, {{61, 3}, {9, 3}, {9}, {61, 9}});
  expect_in_turn(norm<true>, {{2, 9, 5, 7}, {9}, {9}});
  expect_in_turn(norm<false>, {{2, 9, 5, 7}, {9}, {9}});
}

TEST(Epilogue, BatchNormSavesNoTensorForAFormula) {
  const std::vector<Tensor> in{empty({64, 1024}).fill_(1).requires_grad_(), ones({1024}), zeros({1024})};
  const auto bytes_held = [&](Activation activation) {
    const int64_t before = memory_stats().allocated;
    const Tensor y = norm<true>(in, activation);
    return memory_stats().allocated - before;
  };
  EXPECT_EQ(bytes_held(Activation::gelu), bytes_held(Activation::none));
}

}  // namespace
}  // namespace wick::test
