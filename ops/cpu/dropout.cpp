// Dropout on the CPU. Drawing costs more than reading a tensor does, so the mask is kept, as a ReLU's is.
#include "wick/ops/kernels/dropout.h"

#include <vector>

#include "wick/ops/cpu/mask.h"
#include "wick/tensor/cpu/random.h"
#include "wick/tensor/layout.h"

namespace wick {
namespace {

static_assert(std::tuple_size_v<cpu::WordBlock> == mask_block);

/// Calls `body(element, factor)` for the first `count` elements of a block.
template <class C, class Body>
void for_each_factor(const cpu::MaskWords& mask, int64_t count, C scale, const Body& body) {
  const cpu::WideWords words = cpu::wide_words(mask);
  cpu::for_each_mask_bit(
      count, [&](int64_t i, int64_t lane, uint32_t bit) { body(i, (words[lane] & bit) != 0 ? scale : 0); });
}

struct CpuDropout final : DropoutKernels {
  Tensor draw(DropoutRule rule, const Tensor& key, int64_t total) const override {
    const int64_t blocks = ceil_div(total, mask_block);
    Tensor mask = allocate({blocks * (mask_block / 8)}, DType::uint8, key.device());
    const auto draw_blocks = [=, draw = *elements<RandomKey>(key), out = elements<cpu::MaskWords>(mask)](
                                 int64_t first, int64_t last) {
      for (int64_t block = first; block < last; ++block) {
        const int64_t count = std::min(mask_block, total - block * mask_block);
        alignas(64) cpu::WordBlock drawn;
        cpu::draw_words(draw, rule.first_position + block * mask_block / 4, ceil_div(count, 4), drawn);
        cpu::WideWords words{};
        cpu::for_each_mask_bit(count, [&](int64_t i, int64_t lane, uint32_t bit) {
          words[lane] |= cpu::bit_if(drawn[i] >= rule.threshold, bit);
        });
        out[block] = cpu::mask_words(words);
      }
    };
    cpu::parallel_vectorized(blocks, 2 * mask_block, draw_blocks);
    return mask;
  }

  void apply(DropoutRule rule, const Tensor& mask, const Tensor& x, const Tensor& y) const override {
    visit_floating(x.dtype(), [&]<class T>() {
      using C = Compute<T>;
      cpu::for_each_mask_block(x.numel(), [=, bits = elements<cpu::MaskWords>(mask), in = elements<T>(x),
                                           out = elements<T>(y)](int64_t begin, int64_t count) {
        for_each_factor(bits[begin / mask_block], count, static_cast<C>(rule.scale),
                        [=](int64_t i, C factor) { out[begin + i] = convert<T>(in[begin + i] * factor); });
      });
    });
  }

  // A tile is a run of pixels in every plane of one sample. Its factors follow each other, and are transposed
  // in the cache.
  void apply_to_planes(DropoutRule rule, const Tensor& mask, const Tensor& x,
                       const Tensor& y) const override {
    const int64_t planes = x.size(1);
    const int64_t pixels = x.size(2) * x.size(3);
    const int64_t run = std::min(pixels, 64 * ceil_div(64, planes));
    const int64_t tiles = ceil_div(pixels, run);
    visit_floating(x.dtype(), [&]<class T>() {
      using C = Compute<T>;
      const auto apply_to_tile = [=, bits = elements<cpu::MaskWords>(mask), in = elements<T>(x),
                                  out = elements<T>(y)](int64_t tile, C* factors) {
        const int64_t sample = tile / tiles * planes * pixels;
        const int64_t pixel = tile % tiles * run;
        const int64_t count = std::min(run, pixels - pixel);
        const int64_t counted = sample + pixel * planes;
        const int64_t lead = counted % mask_block;
        for (int64_t done = 0; done < lead + count * planes; done += mask_block) {
          for_each_factor(bits[(counted + done) / mask_block], mask_block, static_cast<C>(rule.scale),
                          [=](int64_t i, C factor) { factors[done + i] = factor; });
        }
        for (int64_t plane = 0; plane < planes; ++plane) {
          const int64_t start = sample + plane * pixels + pixel;
#pragma omp simd
          for (int64_t i = 0; i < count; ++i)
            out[start + i] = convert<T>(in[start + i] * factors[lead + i * planes + plane]);
        }
      };
      cpu::parallel_for(x.size(0) * tiles, run * planes, [&](int64_t first, int64_t last) {
        std::vector<C> factors(run * planes + 2 * mask_block);
        for (int64_t tile = first; tile < last; ++tile)
          cpu::vectorized([=, room = factors.data()] { apply_to_tile(tile, room); });
      });
    });
  }
};

}  // namespace

const DropoutKernels& DropoutKernels::cpu() { return instance<CpuDropout>; }

}  // namespace wick
