// Dropout on the CPU.
#include "wick/ops/kernels/dropout.h"

#include <vector>

#include "wick/ops/cpu/mask.h"

namespace wick {
namespace {

/// Writes the words of `count` fours of elements, from four number `first` on.
[[gnu::noinline]] void draw_words(DropoutRule rule, RandomKey key, int64_t first, int64_t count,
                                  uint32_t* words) {
  cpu::vectorized([=] {
    for (int64_t i = 0; i < count; ++i) {
      const RandomWords four = rule.words(key, first + i);
      words[4 * i] = four.w0;
      words[4 * i + 1] = four.w1;
      words[4 * i + 2] = four.w2;
      words[4 * i + 3] = four.w3;
    }
  });
}

struct CpuDropout final : DropoutKernels {
  void apply(DropoutRule rule, const Tensor& key, const Tensor& x, const Tensor& y) const override {
    const RandomKey draw = *elements<RandomKey>(key);
    visit_floating(x.dtype(), [&]<class T>() {
      cpu::for_each_mask_block(
          x.numel(), [=, in = elements<T>(x), out = elements<T>(y)](int64_t begin, int64_t count) {
            std::array<uint32_t, mask_block> words;
            draw_words(rule, draw, begin / 4, mask_block / 4, words.data());
#pragma omp simd
            for (int64_t i = 0; i < count; ++i)
              out[begin + i] = convert<T>(in[begin + i] * rule.factor<Compute<T>>(words[i]));
          });
    });
  }

  // A tile is a run of pixels in every plane of one sample. Its words follow each other, and are transposed
  // in the cache.
  void apply_to_planes(DropoutRule rule, const Tensor& key, const Tensor& x, const Tensor& y) const override {
    const RandomKey draw = *elements<RandomKey>(key);
    const int64_t planes = x.size(1);
    const int64_t pixels = x.size(2) * x.size(3);
    const int64_t run = std::min(pixels, 64 * ceil_div(64, planes));
    const int64_t tiles = ceil_div(pixels, run);
    visit_floating(x.dtype(), [&]<class T>() {
      cpu::parallel_for(
          x.size(0) * tiles, run * planes,
          [&, in = elements<T>(x), out = elements<T>(y)](int64_t first, int64_t last) {
            std::vector<uint32_t> words(4 * ceil_div(run * planes + 3, 4));
            for (int64_t tile = first; tile < last; ++tile) {
              const int64_t sample = tile / tiles * planes * pixels;
              const int64_t pixel = tile % tiles * run;
              const int64_t count = std::min(run, pixels - pixel);
              const int64_t counted = sample + pixel * planes;
              draw_words(rule, draw, counted / 4, ceil_div(counted % 4 + count * planes, 4), words.data());
              cpu::vectorized([=, own = words.data() + counted % 4] {
                for (int64_t plane = 0; plane < planes; ++plane) {
                  const int64_t start = sample + plane * pixels + pixel;
#pragma omp simd
                  for (int64_t i = 0; i < count; ++i)
                    out[start + i] =
                        convert<T>(in[start + i] * rule.factor<Compute<T>>(own[i * planes + plane]));
                }
              });
            }
          });
    });
  }
};

}  // namespace

const DropoutKernels& DropoutKernels::cpu() { return instance<CpuDropout>; }

}  // namespace wick
