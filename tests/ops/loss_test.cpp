#include "wick/ops/loss.h"

#include "tests/support/suite.h"

namespace wick::test {
namespace {

WICK_TARGET_SUITE(Loss);

Tensor optional(Inputs in, size_t i) { return i < in.size() ? in[i] : Tensor(); }

Function entropy(Reduction reduction, double smoothing = 0) {
  return [=](Inputs in) {
    return cross_entropy(in[0], in[1],
                         {.weight = optional(in, 2), .reduction = reduction, .label_smoothing = smoothing});
  };
}

Function nll(Reduction reduction) {
  return
      [=](Inputs in) { return nll_loss(in[0], in[1], {.weight = optional(in, 2), .reduction = reduction}); };
}

Function mse(Reduction reduction) {
  return [=](Inputs in) { return mse_loss(in[0], in[1], {.reduction = reduction}); };
}

Function bce(Reduction reduction) {
  return [=](Inputs in) {
    return binary_cross_entropy_with_logits(
        in[0], in[1], {.weight = optional(in, 2), .reduction = reduction, .pos_weight = optional(in, 3)});
  };
}

TEST_P(Loss, CrossEntropy) {
  check("loss/cross_entropy_none", entropy(Reduction::none));
  check("loss/cross_entropy_mean", entropy(Reduction::mean));
  check("loss/cross_entropy_sum", entropy(Reduction::sum));
  check("loss/cross_entropy_ignoring_a_class",
        [](Inputs in) { return cross_entropy(in[0], in[1], {.ignore_index = 1}); });
}

TEST_P(Loss, LabelSmoothing) {
  check("loss/smoothed_none", entropy(Reduction::none, 0.2));
  check("loss/smoothed_mean", entropy(Reduction::mean, 0.2));
  check("loss/smoothed_sum", entropy(Reduction::sum, 0.2));
}

TEST_P(Loss, Nll) {
  check("loss/nll_none", nll(Reduction::none));
  check("loss/nll_mean", nll(Reduction::mean));
  check("loss/nll_sum", nll(Reduction::sum));
  check("loss/nll_ignoring_a_class", [](Inputs in) { return nll_loss(in[0], in[1], {.ignore_index = 1}); });
}

TEST_P(Loss, Mse) {
  check("loss/mse_none", mse(Reduction::none));
  check("loss/mse_mean", [](Inputs in) { return mse_loss(in[0], in[1]); });
  check("loss/mse_sum", mse(Reduction::sum));
}

TEST_P(Loss, L1) {
  check("loss/l1_mean", [](Inputs in) { return l1_loss(in[0], in[1]); });
  check("loss/l1_none", [](Inputs in) { return l1_loss(in[0], in[1], {.reduction = Reduction::none}); });
  check("loss/l1_mean", [](Inputs in) { return smooth_l1_loss(in[0], in[1], {.beta = 0}); });
  check("loss/smooth_l1_mean", [](Inputs in) { return smooth_l1_loss(in[0], in[1]); });
  check("loss/smooth_l1_none",
        [](Inputs in) { return smooth_l1_loss(in[0], in[1], {.reduction = Reduction::none, .beta = 0.7}); });
}

TEST_P(Loss, BinaryCrossEntropy) {
  check("loss/bce_none", bce(Reduction::none));
  check("loss/bce_mean", bce(BinaryCrossEntropyOptions().reduction));
  check("loss/bce_sum", bce(Reduction::sum));
}

}  // namespace
}  // namespace wick::test
