// `+=` and its kin.
#include "tests/support/suite.h"
#include "wick/ops/binary.h"
#include "wick/ops/compare.h"
#include "wick/ops/conv.h"
#include "wick/ops/loss.h"
#include "wick/ops/matmul.h"
#include "wick/ops/relu.h"
#include "wick/ops/unary.h"
#include "wick/tensor/grad_mode.h"

namespace wick::test {
namespace {

WICK_TARGET_SUITE(Assigning);

TEST_P(Assigning, GivesPyTorchsValuesAndGradients) {
  check("shapes/assign", [](Inputs in) {
    Tensor out = in[0].clone();
    out += in[1];
    out *= in[2];
    out -= 0.5;
    out /= in[2] + in[2];
    out *= in[1];
    return out;
  });
  check("shapes/assign_handles", [](Inputs in) {
    const std::vector<Tensor> handles(2, in[0] + in[0]);
    const Tensor before = handles[0] * 0.5;
    handles[0] += in[1];
    handles[0] += handles[0];
    return handles[1] + before;
  });
}

TEST_P(Assigning, IsInPlaceOutsideTheGraph) {
  const Tensor x = ones({2, 2}, target().options());
  const Tensor column = x.select(1, 0);
  x[0] += 3;
  x[1] -= 2;
  x.select(1, 1) *= column;
  x.slice(0, 0, 1) /= 2;
  expect_same(column, tensor({2, -1}));
  x += x.transpose(0, 1);
  EXPECT_EQ(x.to_vector<float>(), std::vector<float>({4, 7, 7, 2}));
  EXPECT_EQ(x.sub_(x[0], 2).div_(-2).to_vector<float>(), std::vector<float>({2, 3.5, 0.5, 6}));

  const Tensor counts = target().place(tensor({5, 7}));
  counts -= 1;
  expect_same(counts.sub_(counts, 3), tensor({-8, -12}));
}

TEST_P(Assigning, UpdatesAWeightUnderNoGrad) {
  const Tensor weight = full({2}, 3, target().options()).requires_grad_();
  (weight * weight).sum().backward();
  const Tensor stale = (weight * weight).sum();
  {
    const NoGrad no_grad;
    weight -= 0.25 * weight.grad();
  }
  EXPECT_TRUE(weight.is_leaf());
  expect_same(weight, full({2}, 1.5));
  expect_error([&] { stale.backward(); }, "changed in place afterwards");
}

TEST(Assignment, KeepsTheTargetsTypeAndLayoutInTheGraph) {
  const Tensor weight = ones({2, 3, 2, 2}, {.requires_grad = true});
  const Tensor total = zeros(weight.shape(), {DType::bfloat16}).contiguous(MemoryFormat::channels_last);
  total += weight;
  EXPECT_EQ(total.dtype(), DType::bfloat16);
  EXPECT_TRUE(total.is_contiguous(MemoryFormat::channels_last));
  total.sum().backward();
  expect_same(weight.grad(), ones_like(weight));
}

TEST(Assignment, LeavesSavedValuesAlone) {
  const Tensor x = tensor({1.0, 2.0}).requires_grad_();
  Tensor y = exp(x);
  y *= y;
  y += sqrt(y);
  y.sum().backward();
  expect_close(x.grad(), 2 * exp(2 * x) + exp(x));
}

TEST_P(Assigning, TakesTheResultsOfLayersAndLosses) {
  const Tensor x = ones({2, 2, 2, 2}, target().options()).requires_grad_();
  const Tensor labels = zeros({2, 2, 2}, {DType::int64, target().device});
  const Tensor weight = ones({2, 2}, target().options());
  const std::vector<Tensor> results{conv2d(x, x),
                                    linear(x, weight),
                                    matmul(x, x),
                                    relu(x),
                                    cross_entropy(x, labels),
                                    mse_loss(x, x),
                                    x.mean(1),
                                    x.max(),
                                    (x + 1).reshape({-1})};
  for (const Tensor& result : results) {
    const Tensor expected = result + 1;
    result += 1;
    expect_same(result, expected);
  }
}

TEST(Assignment, HooksStayWithTheOldValuesAndRetainGradMoves) {
  const Tensor y = ones({1}, {.requires_grad = true}) * 2;
  double seen = 0;
  y.register_hook([&](const Tensor& grad) {
    seen = grad.item();
    return Tensor();
  });
  y.retain_grad();
  y *= 5;
  y.backward();
  EXPECT_EQ(seen, 5);
  EXPECT_EQ(y.grad().item(), 1);
}

TEST(Assignment, RefusesWhatWouldDifferFromPyTorch) {
  const Tensor leaf = ones({2, 2}, {.requires_grad = true});
  const Tensor y = leaf * 2;
  expect_error([&] { leaf += 1; }, "+=: the tensor [2, 2] is a leaf that needs a gradient");
  expect_error([&] { leaf[0] += 1; }, "shares its memory");
  expect_error([&] { y[0] *= 2; }, "write `x = x * y`");
  {
    const Tensor detached = y.detach();
    expect_error([&] { y -= 1; }, "-=: the tensor [2, 2] shares its memory");
  }
  const Tensor plain = zeros({2, 2});
  expect_error([&] { plain[0] += y[0]; }, "shares its memory");
  float buffer[4] = {};
  const Tensor borrowed = from_blob(buffer, {2, 2});
  expect_error([&] { borrowed += y; }, "shares its memory");
  expect_error([&] { plain[plain == 0] += 1; }, "+=: the tensor [4] is a temporary copy");
  expect_error([&] { y[tensor({0})] /= 2; }, "/=: the tensor [1, 2] is a temporary copy");
  expect_same(y, full({2, 2}, 2));
  expect_same(plain, zeros({2, 2}));
}

TEST(Assignment, RefusesAResultThatDoesNotFit) {
  const Tensor y = ones({2}, {.requires_grad = true}) * 2;
  const Tensor integers = arange(2);
  const Tensor bools = integers > 0;
  expect_error([&] { y += ones({3, 2}); }, "+=: the source [3, 2] does not broadcast to the tensor [2]");
  expect_error([&] { integers += y; }, "the result must fit the int64 tensor");
  expect_error([&] { integers *= 0.5; }, "the result must fit the int64 tensor");
  expect_error([&] { integers /= 2; }, "/=: a quotient is real");
  expect_error([&] { integers.div_(2); }, "div_: a quotient is real");
  expect_error([&] { integers.sub_(1, 0.5); }, "sub_: alpha is the real 0.5");
  expect_error([&] { integers.sub_(bools); }, "sub_: operand [2] is bool");
  expect_error([&] { bools -= bools; }, "-=: operand [2] is bool");
  expect_error([&] { y.sub_(1); }, "only be changed in place under NoGrad");
  expect_error([&] { Tensor() += 1; }, "+=: ");
}

}  // namespace
}  // namespace wick::test
