// Losses and reductions that are small enough for one launch, on both sides of each limit, against float64 on
// the CPU.
#include "tests/cuda/gpu_test.h"

namespace wick::test {
namespace {

using SmallInputs = GpuTest;

Tensor widened(const Tensor& x) { return x.to(Device::cpu()).to(DType::float64); }

TEST_F(SmallInputs, CrossEntropyAndItsGradient) {
  for (const Shape& shape : {Shape{1, 2}, Shape{300, 10}, Shape{512, 16}, Shape{513, 16}, Shape{40, 17}}) {
    SCOPED_TRACE(to_string(shape));
    const Tensor logits = randn(shape) * 3;
    const Tensor labels = randint(0, shape[1], {shape[0]});
    const Tensor weight = rand({shape[1]}) + 0.5;
    const auto run = [&](Device device, DType dtype) {
      const Tensor x = logits.to(dtype).to(device).requires_grad_();
      const Tensor loss =
          cross_entropy(x, labels.to(device),
                        {.weight = weight.to(dtype).to(device), .ignore_index = 3, .label_smoothing = 0.1});
      loss.backward();
      return std::pair(loss.detach(), x.grad());
    };
    const auto [loss, grad] = run(gpu, DType::float32);
    const auto [expected_loss, expected_grad] = run(Device::cpu(), DType::float64);
    EXPECT_NEAR(loss.item(), expected_loss.item(), 1e-5);
    // Each is a difference of probabilities, over the number of rows.
    EXPECT_LE(abs(widened(grad) - expected_grad).max().item() * static_cast<double>(shape[0]), 1e-5);
  }
}

TEST_F(SmallInputs, SumsAndTheFirstMaximaOfColumns) {
  for (const Shape& shape :
       {Shape{1, 32, 10}, Shape{3, 33, 10}, Shape{1, 1024, 16}, Shape{1, 1025, 2}, Shape{1, 1024, 17}}) {
    SCOPED_TRACE(to_string(shape));
    const Tensor x = randint(-9, 10, shape).to(DType::float32);
    expect_same(widened(x.to(gpu).sum(1)), widened(x).sum(1));
    expect_same(x.to(gpu).argmax(1).to(Device::cpu()), x.argmax(1));
  }
}

}  // namespace
}  // namespace wick::test
