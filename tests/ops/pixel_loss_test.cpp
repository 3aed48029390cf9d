#include "tests/support/suite.h"
#include "wick/ops/loss.h"
#include "wick/tensor/memory.h"

namespace wick::test {
namespace {

WICK_TARGET_SUITE(PixelLoss);

Function entropy(const std::string& name, int64_t ignore_index) {
  const std::vector<double> s = fixture(name).at("settings").to_vector<double>();
  return [=](Inputs in) {
    return cross_entropy(in[0], in[1],
                         {.weight = in.size() > 2 ? in[2] : Tensor(),
                          .ignore_index = ignore_index,
                          .reduction = Reduction{static_cast<uint8_t>(s[0])},
                          .label_smoothing = s[1]});
  };
}

TEST_P(PixelLoss, Labels) {
  for (const std::string& name : cases_under("pixel_loss/labels")) check(name, entropy(name, 255));
}

TEST_P(PixelLoss, Probabilities) {
  for (const std::string& name : cases_under("pixel_loss/probabilities")) check(name, entropy(name, -100));
}

TEST_P(PixelLoss, SeveralMasks) {
  check("pixel_loss/masks", [](Inputs in) {
    return binary_cross_entropy_with_logits(in[0], in[1], {.weight = in[2], .pos_weight = in[3]});
  });
}

TEST_P(PixelLoss, DoesNotCopyChannelsLastLogits) {
  const Device device = target().device;
  const Tensor logits = zeros({2, 64, 8, 8}, target().options()).contiguous(MemoryFormat::channels_last);
  const Tensor labels = zeros({2, 8, 8}, {DType::int64, device});
  logits.requires_grad_();
  const int64_t before = memory_stats(device).allocated;
  reset_peak_memory_stats(device);
  const Tensor loss = cross_entropy(logits, labels);
  EXPECT_LT(memory_stats(device).peak_allocated - before, logits.numel() * element_size(logits.dtype()) / 4);
  loss.backward();
  EXPECT_TRUE(logits.grad().is_contiguous(MemoryFormat::channels_last));
}

}  // namespace
}  // namespace wick::test
