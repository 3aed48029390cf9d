// On x86, GCC interleaves independent chains of steps only when asked. Before version 12 the pragma would
// also undo the options of the build.
#if __GNUC__ >= 12 && !defined(__clang__)
#pragma GCC optimize("schedule-insns", "sched-pressure")
#endif

#include "wick/ops/cpu/folded_epilogue.h"

#include "wick/ops/cpu/float_formulas.h"
#include "wick/ops/cpu/register_epilogue.h"
#include "wick/ops/cpu/vector_math.h"
#include "wick/tensor/cpu/parallel.h"

namespace wick::cpu {
namespace {

constexpr int64_t lanes = 16;
/// An exponential is a long chain of steps, so those of several pixels take turns.
constexpr int64_t group = 4;

template <class Formula>
float activated(float x) {
  if constexpr (is_formula(Formula::saves)) {
    return FormulaIn<Formula, float>::value(x);
  } else if constexpr (Formula::saves == Saves::mask) {
    // NaN fails both comparisons, and so passes.
    const float positive = x <= 0 ? 0 : x;
    return std::is_same_v<Formula, formula::Relu6> && positive >= 6 ? 6 : positive;
  } else {
    return x;
  }
}

template <class Formula, bool has_residual>
void write_pixels(const FoldedEpilogue& epilogue, const float* sums, int64_t pitch, Span pixels,
                  Span columns) {
  vectorized([=, scale = epilogue.scale + columns.begin, shift = epilogue.shift + columns.begin,
              residual = epilogue.residual, y = epilogue.y, channels = epilogue.channels]()
                 __attribute__((flatten)) {
                   const int64_t count = columns.end - columns.begin;
                   const auto write_group = [&]<int64_t size>(int64_t pixel) __attribute__((flatten)) {
                     const float* const from = sums + (pixel - pixels.begin) * pitch;
                     const int64_t first = pixel * channels + columns.begin;
                     const auto write = [&](int64_t c) {
                       float values[size];
#pragma GCC unroll 4
                       for (int64_t i = 0; i < size; ++i) {
                         values[i] = from[i * pitch + c] * scale[c] + shift[c];
                         if constexpr (has_residual) values[i] += residual[first + i * channels + c];
                         values[i] = activated<Formula>(values[i]);
                       }
#pragma GCC unroll 4
                       for (int64_t i = 0; i < size; ++i) y[first + i * channels + c] = values[i];
                     };
                     if (size == 1 && count < lanes) {
#pragma omp simd simdlen(4)
                       for (int64_t c = 0; c < count; ++c) write(c);
                       return;
                     }
                     for (int64_t next = 0; next < count; next += lanes) {
                       // The last vector overlaps the one before it, rather than leave a remainder.
                       const int64_t c = std::min(next, count - lanes);
#pragma omp simd
                       for (int64_t lane = 0; lane < lanes; ++lane) write(c + lane);
                     }
                   };
                   int64_t pixel = pixels.begin;
                   if constexpr (is_formula(Formula::saves)) {
                     for (; count >= lanes && pixel + group <= pixels.end; pixel += group)
                       write_group.template operator()<group>(pixel);
                   }
                   for (; pixel < pixels.end; ++pixel) write_group.template operator()<1>(pixel);
                 });
}

#ifdef __x86_64__
/// Writes as many of the pixels as fill whole tiles, and returns their number. The compiler would not
/// interleave the steps of SiLU.
[[gnu::flatten, gnu::target("fma,avx512f")]] int64_t write_silu_tiles(FoldedEpilogue epilogue,
                                                                      const float* sums, int64_t pitch,
                                                                      Span pixels, Span columns) {
  constexpr int64_t rows = 7;
  epilogue.activation = Activation::silu;
  int64_t done = 0;
  for (; pixels.begin + done + rows <= pixels.end; done += rows) {
    for (int64_t column = columns.begin; column < columns.end; column += lanes) {
      Simd<lanes>::Floats tile[rows][1];
      const float* from = sums + done * pitch + (column - columns.begin);
#pragma GCC unroll 7
      for (int64_t i = 0; i < rows; ++i, from += pitch) {
        asm("" : "+r"(from));
        Simd<lanes>::load(tile[i][0], from);
      }
      write_tile<true>(epilogue, tile, pixels.begin + done, column);
    }
  }
  return done;
}
#endif

}  // namespace

void FoldedEpilogue::apply(const float* sums, int64_t pitch, Span pixels, Span columns) const {
#ifdef __x86_64__
  if (activation == Activation::silu && supports(Feature::avx512)) {
    const int64_t done = write_silu_tiles(*this, sums, pitch, pixels, columns);
    sums += done * pitch;
    pixels.begin += done;
    if (pixels.begin == pixels.end) return;
  }
#endif
  visit_activation(activation, [&]<class Formula>(Formula) {
    const auto write = residual != nullptr ? write_pixels<Formula, true> : write_pixels<Formula, false>;
    write(*this, sums, pitch, pixels, columns);
  });
}

}  // namespace wick::cpu
