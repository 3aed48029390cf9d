// Random tensors on the CPU.
#include "wick/tensor/cpu/random.h"

#include <bit>
#include <numeric>

#include "wick/tensor/cpu/parallel.h"
#include "wick/tensor/kernels.h"

#ifdef __x86_64__
#include <immintrin.h>
#endif

namespace wick {
namespace cpu {
namespace {

#ifdef __x86_64__
// A word lies in the lower half of a 64-bit lane, where the multiplication wants it, so no word moves between
// lanes until the end. The upper half may hold anything.
struct Avx2Words {
  using Vector = uint64_t __attribute__((vector_size(32)));
  [[gnu::target("avx2")]] static void fill(Vector& words, uint64_t word) { words = Vector{} + word; }
  [[gnu::target("avx2")]] static void multiply(Vector& words, int64_t factor) {
    words = reinterpret_cast<Vector>(
        _mm256_mul_epu32(reinterpret_cast<__m256i>(words), _mm256_set1_epi64x(factor)));
  }
};

struct Avx512Words {
  using Vector = uint64_t __attribute__((vector_size(64)));
  [[gnu::target("avx512f")]] static void fill(Vector& words, uint64_t word) { words = Vector{} + word; }
  [[gnu::target("avx512f")]] static void multiply(Vector& words, int64_t factor) {
    // GCC 12 warns of an uninitialised value in the form without a mask.
    words = reinterpret_cast<Vector>(
        _mm512_maskz_mul_epu32(0xff, reinterpret_cast<__m512i>(words), _mm512_set1_epi64(factor)));
  }
};

/// This is random_words() and philox(), for a few vectors at a time, which hide each other's latency.
template <class Words>
[[gnu::always_inline]] inline void draw_vectors(RandomKey key, uint64_t first, int64_t count,
                                                uint32_t* words) {
  using Vector = typename Words::Vector;
  constexpr int64_t lanes = sizeof(Vector) / sizeof(uint64_t);
  constexpr int64_t vectors = lanes / 2;
  constexpr int rounds = 10;
  Vector keys[rounds][2];
  for (uint64_t round = 0; round < rounds; ++round) {
    Words::fill(keys[round][0], key.seed + round * 0x9E3779B9);
    Words::fill(keys[round][1], (key.seed >> 32U) + round * 0xBB67AE85);
  }
  Vector high_draw;
  Words::fill(high_draw, key.draw >> 32U << 16U);
  uint64_t starts[lanes];
  std::iota(starts, starts + lanes, first);
  Vector positions;
  std::memcpy(&positions, starts, sizeof positions);
  for (int64_t done = 0; done < count; done += vectors * lanes) {
    Vector w[4][vectors];
    for (int64_t v = 0; v < vectors; ++v, positions += lanes) {
      w[0][v] = positions;
      w[1][v] = (positions >> 32U) | high_draw;
      Words::fill(w[2][v], key.draw);
      Words::fill(w[3][v], key.stream);
    }
    for (const auto& round_key : keys) {
#pragma GCC unroll 4
      for (int64_t v = 0; v < vectors; ++v) {
        Vector product0 = w[0][v];
        Vector product1 = w[2][v];
        Words::multiply(product0, 0xD2511F53);
        Words::multiply(product1, 0xCD9E8D57);
        w[0][v] = (product1 >> 32U) ^ w[1][v] ^ round_key[0];
        w[1][v] = product1;
        w[2][v] = (product0 >> 32U) ^ w[3][v] ^ round_key[1];
        w[3][v] = product0;
      }
    }
    uint64_t halves[2][vectors * lanes];
    for (int64_t half = 0; half < 2; ++half) {
      for (int64_t v = 0; v < vectors; ++v) {
        const Vector joined = (w[2 * half][v] & 0xffffffff) | (w[2 * half + 1][v] << 32U);
        std::memcpy(&halves[half][v * lanes], &joined, sizeof joined);
      }
    }
    for (int64_t i = 0; i < vectors * lanes; ++i) {
      std::memcpy(words + 4 * (done + i), &halves[0][i], sizeof(uint64_t));
      std::memcpy(words + 4 * (done + i) + 2, &halves[1][i], sizeof(uint64_t));
    }
  }
}
#endif

// The C library's logarithm, sine and cosine are scalar. These series are within a few of float64's last
// places on the ranges that Box and Muller's method needs.

/// For 0 < x <= 1.
double logarithm(double x) {
  // x is m times a power of two, with m within a factor of sqrt(2) of 1. Then log(m) is 2 atanh(s).
  const auto bits = std::bit_cast<uint64_t>(x);
  const uint64_t above = bits - std::bit_cast<uint64_t>(M_SQRT1_2);
  const int32_t exponent = static_cast<int32_t>(above >> 32U) >> 20;
  const auto m = std::bit_cast<double>(bits - (above >> 52U << 52U));
  const double s = (m - 1) / (m + 1);
  double series = 0;
#pragma GCC unroll 11
  for (int power = 21; power > 0; power -= 2) series = 2.0 / power + s * s * series;
  return exponent * M_LN2 + s * series;
}

/// Taylor's series of cos(r) if `odd` is 0, or of sin(r) / r if it is 1, for |r| <= pi / 4.
double taylor_series(double r, int odd) {
  double series = 1;
#pragma GCC unroll 8
  for (int power = 16; power > 0; power -= 2)
    series = 1 - r * r * (1.0 / ((power + odd) * (power + odd - 1))) * series;
  return series;
}

/// Distribution::sample_pair() of a normal distribution, for `pairs` pairs from `first` on.
void draw_normal(const Distribution& normal, const RandomKey& key, int64_t first, int64_t pairs,
                 double* values) {
  alignas(64) WordBlock block;
  draw_words(key, first, pairs, block);
  vectorized([=, words = block.data(), shift = normal.shift, scale = normal.scale] {
    const auto unit = [](uint32_t high, uint32_t low) { return high * 0x1p-32 + (low >> 11U) * 0x1p-53; };
#pragma omp simd
    for (int64_t i = 0; i < pairs; ++i) {
      const double radius = scale * std::sqrt(-2 * logarithm(1 - unit(words[4 * i], words[4 * i + 1])));
      const double angle = 2 * M_PI * unit(words[4 * i + 2], words[4 * i + 3]);
      const auto quarters = (static_cast<int32_t>(angle * (4 / M_PI)) + 1) >> 1;
      // The first part of pi / 2 is so short that its product is exact.
      const double r = angle - quarters * 0x1.921fb544p0 - quarters * 0x1.0b4611a626331p-34;
      const double along = taylor_series(r, 0);
      const double across = r * taylor_series(r, 1);
      const double signed_radius = (quarters & 2) != 0 ? -radius : radius;
      values[2 * i] = shift + signed_radius * ((quarters & 1) != 0 ? -across : along);
      values[2 * i + 1] = shift + signed_radius * ((quarters & 1) != 0 ? along : across);
    }
  });
}

template <class T>
void sample_normal(const Distribution& normal, const RandomKey& key, int64_t count, T* out) {
  constexpr int64_t size = 2 * positions_in_a_block;
  parallel_for(ceil_div(count, size), 8 * size, [&](int64_t first, int64_t last) {
    alignas(64) std::array<double, size> block;
    for (int64_t begin = first * size; begin < last * size; begin += size) {
      const int64_t length = std::min(size, count - begin);
      draw_normal(normal, key, begin / 2, ceil_div(length, 2), block.data());
      for (int64_t i = 0; i < length; ++i) out[begin + i] = convert<T>(block[i]);
    }
  });
}

}  // namespace

void draw_words(const RandomKey& key, uint64_t first, int64_t count, WordBlock& words) {
#ifdef __x86_64__
  if (supports(Feature::avx512))
    return run_avx512([=, out = words.data()] { draw_vectors<Avx512Words>(key, first, count, out); });
  if (supports(Feature::avx2))
    return run_avx2([=, out = words.data()] { draw_vectors<Avx2Words>(key, first, count, out); });
#endif
  for (int64_t i = 0; i < count; ++i) {
    const RandomWords four = random_words(key, first + i);
    std::memcpy(&words[4 * i], &four, sizeof four);
  }
}

}  // namespace cpu

namespace {

struct CpuRandom final : RandomKernels {
  void store_key(const RandomKey& key, const Tensor& out) const override { *elements<RandomKey>(out) = key; }

  void sample(const Distribution& distribution, const Tensor& key, const Tensor& out) const override {
    const RandomKey draw = *elements<RandomKey>(key);
    const int64_t count = out.numel();
    if (distribution.kind == Distribution::Kind::normal) {
      return visit_floating(
          out.dtype(), [&]<class T>() { cpu::sample_normal(distribution, draw, count, elements<T>(out)); });
    }
    visit_dtype(out.dtype(), [&]<class T>() {
      T* values = elements<T>(out);
      cpu::parallel_for(ceil_div(count, 2), 40, [&](int64_t begin, int64_t end) {
        T unused{};
        for (int64_t pair = begin; pair < end; ++pair) {
          distribution.sample_pair(draw, pair, values[2 * pair],
                                   2 * pair + 1 < count ? values[2 * pair + 1] : unused);
        }
      });
    });
  }
};

}  // namespace

const RandomKernels& RandomKernels::cpu() { return instance<CpuRandom>; }

}  // namespace wick
