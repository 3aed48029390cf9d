#include "peak.h"

#include <benchmark/benchmark.h>
#ifdef __x86_64__
#include <immintrin.h>
#endif

#include <algorithm>
#include <chrono>

#include "wick/ops/describe.h"
#include "wick/tensor/creation.h"

namespace wick::bench {
namespace {

constexpr int64_t rounds = 1'000'000;

/// The most that `work` gets done in a second, on all threads at once. It returns the amount of its part.
template <class Work>
double best_rate(int samples, const Work& work) {
  const int threads = get_num_threads();
  double best = 0;
  for (int sample = 0; sample < samples; ++sample) {
    const auto start = std::chrono::steady_clock::now();
    double amount = 0;
#pragma omp parallel for num_threads(threads) reduction(+ : amount)
    for (int part = 0; part < threads; ++part) amount += work(part, threads);
    const std::chrono::duration<double> taken = std::chrono::steady_clock::now() - start;
    best = std::max(best, amount / taken.count());
  }
  return best;
}

/// Enough independent sums to hide the latency, and few enough for 16 registers.
template <class Vector>
[[gnu::always_inline]] inline double multiply_adds() {
  constexpr int chains = 12;
  float half = 0.5F;
  benchmark::DoNotOptimize(half);
  Vector sums[chains];
  for (int i = 0; i < chains; ++i) sums[i] = Vector{} + half * static_cast<float>(i);
  for (int64_t round = 0; round < rounds; ++round) {
#pragma GCC unroll 12
    for (Vector& sum : sums) sum = sum * half + half;
  }
  Vector total{};
  for (const Vector& sum : sums) total += sum;
  benchmark::DoNotOptimize(total);
  return 2.0 * rounds * chains * sizeof(Vector) / sizeof(float);
}

double baseline() { return multiply_adds<float __attribute__((vector_size(16)))>(); }

#ifdef __x86_64__
[[gnu::target("avx2,fma")]] double avx2() { return multiply_adds<float __attribute__((vector_size(32)))>(); }
[[gnu::target("avx512f")]] double avx512() { return multiply_adds<float __attribute__((vector_size(64)))>(); }

[[gnu::target("avx512f,avx512bf16")]] double dot_products() {
  constexpr int chains = 24;
  float half = 0.5F;
  benchmark::DoNotOptimize(half);
  const __m512bh pairs = _mm512_cvtne2ps_pbh(_mm512_set1_ps(half), _mm512_set1_ps(half));
  __m512 sums[chains];
  for (int i = 0; i < chains; ++i) sums[i] = _mm512_set1_ps(static_cast<float>(i));
  for (int64_t round = 0; round < rounds / 2; ++round) {
#pragma GCC unroll 24
    for (__m512& sum : sums) sum = _mm512_dpbf16_ps(sum, pairs, pairs);
  }
  __m512 total{};
  for (const __m512& sum : sums) total += sum;
  benchmark::DoNotOptimize(total);
  return 0.5 * rounds * chains * 64;
}

/// Two tiles by two, into four independent sums.
[[gnu::target("amx-tile,amx-bf16")]] double tile_products() {
  constexpr int tiles = 8;
  constexpr int rows = 16;
  constexpr int depth = 32;
  constexpr int row_bytes = 2 * depth;
  struct alignas(64) {
    uint8_t palette = 1;
    uint8_t reserved[15]{};
    uint16_t row_bytes[16]{};
    uint8_t rows[16]{};
  } configuration;
  std::fill_n(configuration.row_bytes, tiles, row_bytes);
  std::fill_n(configuration.rows, tiles, rows);
  alignas(64) uint16_t halves[rows * depth];
  std::ranges::fill(halves, 0x3f00);
  // GCC's intrinsics do not tell it all that they read.
  benchmark::DoNotOptimize(configuration);
  benchmark::DoNotOptimize(halves);
  _tile_loadconfig(&configuration);
  _tile_loadd(4, halves, row_bytes);
  _tile_loadd(5, halves, row_bytes);
  _tile_loadd(6, halves, row_bytes);
  _tile_loadd(7, halves, row_bytes);
  for (int64_t round = 0; round < rounds / 8; ++round) {
    _tile_dpbf16ps(0, 4, 6);
    _tile_dpbf16ps(1, 4, 7);
    _tile_dpbf16ps(2, 5, 6);
    _tile_dpbf16ps(3, 5, 7);
  }
  _tile_release();
  benchmark::DoNotOptimize(halves);
  return 0.125 * rounds * 4 * 2 * rows * rows * depth;
}
#endif

using Loop = double (*)();

Loop best_loop([[maybe_unused]] DType dtype) {
#ifdef __x86_64__
  const std::string kernels = describe(Device::cpu());
  if (dtype == DType::bfloat16 && kernels.find("AMX") != std::string::npos) return tile_products;
  if (kernels.find("avx512") != std::string::npos)
    return dtype == DType::bfloat16 && __builtin_cpu_supports("avx512bf16") ? dot_products : avx512;
  if (kernels.find("avx2") != std::string::npos) return avx2;
#endif
  return baseline;
}

}  // namespace

double cpu_peak_flops(DType dtype) {
  return best_rate(40, [loop = best_loop(dtype)](int /*part*/, int /*parts*/) { return loop(); });
}

double cpu_peak_bytes() {
  constexpr int64_t length = int64_t{1} << 25;
  // Tensors, so that the pages are of the kind that the ops get.
  const Tensor sums = zeros({length});
  const Tensor terms = ones({length});
  return best_rate(8, [to = sums.data<float>(), from = terms.data<float>()](int part, int parts) {
    const int64_t begin = length * part / parts;
    const int64_t end = length * (part + 1) / parts;
#pragma omp simd
    for (int64_t i = begin; i < end; ++i) to[i] += from[i];
    return 3.0 * sizeof(float) * static_cast<double>(end - begin);
  });
}

}  // namespace wick::bench
