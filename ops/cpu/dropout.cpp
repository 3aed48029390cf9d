// Dropout on the CPU.
#include "wick/ops/kernels/dropout.h"

#include "wick/ops/cpu/mask.h"

namespace wick {
namespace {

struct CpuDropout final : DropoutKernels {
  void apply(DropoutRule rule, const Tensor& key, const Tensor& x, const Tensor& y) const override {
    const RandomKey draw = *elements<RandomKey>(key);
    visit_floating(x.dtype(), [&]<class T>() {
      cpu::for_each_mask_block(
          x.numel(), [=, in = elements<T>(x), out = elements<T>(y)](int64_t begin, int64_t count) {
            std::array<uint32_t, mask_block> words;
            for (int64_t i = 0; i < mask_block / 4; ++i) {
              const RandomWords four = rule.words(draw, begin / 4 + i);
              words[4 * i] = four.w0;
              words[4 * i + 1] = four.w1;
              words[4 * i + 2] = four.w2;
              words[4 * i + 3] = four.w3;
            }
#pragma omp simd
            for (int64_t i = 0; i < count; ++i)
              out[begin + i] = convert<T>(in[begin + i] * rule.factor<Compute<T>>(words[i]));
          });
    });
  }
};

}  // namespace

const DropoutKernels& DropoutKernels::cpu() { return instance<CpuDropout>; }

}  // namespace wick
