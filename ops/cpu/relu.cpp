// ReLU on the CPU.
#include "wick/ops/cpu/mask.h"

namespace wick {
namespace {

struct CpuRelu final : ReluKernels {
  void forward(const Tensor& x, const FusedRelu& relu, const Tensor& y) const override {
    visit_floating(x.dtype(), [&]<class T>() {
      const T* in = elements<T>(x);
      T* out = elements<T>(y);
      auto* bits = elements<cpu::MaskWords>(relu.mask);
      const float six_from = relu.six_from;
      cpu::for_each_mask_block(x.numel(), [=](int64_t begin, int64_t count) {
        cpu::relu_block(begin, count, [=](int64_t i) { return in[begin + i]; }, six_from, out + begin, bits);
      });
    });
  }

  void backward(const Tensor& grad, const Tensor& mask, const Tensor& out) const override {
    visit_floating(grad.dtype(), [&]<class T>() {
      const T* in = elements<T>(grad);
      T* result = elements<T>(out);
      const auto* bits = elements<cpu::MaskWords>(mask);
      cpu::for_each_mask_block(grad.numel(), [=](int64_t begin, int64_t count) {
        cpu::mask_block_gradient(begin, count, in + begin, bits, result + begin);
      });
    });
  }
};

}  // namespace

const ReluKernels& ReluKernels::cpu() { return instance<CpuRelu>; }

}  // namespace wick
