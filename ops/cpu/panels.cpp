#include "wick/ops/cpu/panels.h"

#include "wick/ops/cpu/simd.h"

namespace wick::cpu {
namespace {

/// Rows this far ahead are fetched early, since the processor cannot foresee them.
constexpr int64_t rows_ahead = 8;

template <class T>
[[gnu::always_inline]] inline void fetch_early(const T* from, std::span<const int64_t> rows, int64_t index,
                                               int64_t length) {
  if (index >= std::ssize(rows) || rows[index] == no_row) return;
  for (int64_t i = 0; i < std::min<int64_t>(length, 256); i += 64 / sizeof(T))
    __builtin_prefetch(from + rows[index] + i);
}

template <class T>
void pack_float_rows(const T* from, std::span<const int64_t> rows, const Panels& to) {
  with_simd([=]<class S>(S) {
    for (int64_t i = 0; i < std::ssize(rows); ++i) {
      fetch_early(from, rows, i + rows_ahead, to.count * to.width);
      const int64_t row = rows[i];
      for (int64_t panel = 0; panel < to.count; ++panel) {
        for (int64_t j = 0; j < to.width; j += S::lanes) {
          typename S::Floats values{};
          if (row != no_row) S::load(values, from + row + panel * to.width + j);
          S::store(to.data + panel * to.stride + i * to.width + j, values);
        }
      }
    }
  });
}

void pack_paired_rows(const BFloat16* from, std::span<const int64_t> rows, const Panels& to) {
  with_simd([=]<class S>(S) {
    using Floats = typename S::Floats;
    using Bits = typename S::Bits;
    for (int64_t i = 0; i < std::ssize(rows); i += 2) {
      fetch_early(from, rows, i + rows_ahead, to.count * to.width);
      fetch_early(from, rows, i + rows_ahead + 1, to.count * to.width);
      const int64_t first = rows[i];
      const int64_t second = i + 1 < std::ssize(rows) ? rows[i + 1] : no_row;
      for (int64_t panel = 0; panel < to.count; ++panel) {
        for (int64_t j = 0; j < to.width; j += S::lanes) {
          Floats low{};
          Floats high{};
          if (first != no_row) S::load(low, from + first + panel * to.width + j);
          if (second != no_row) S::load(high, from + second + panel * to.width + j);
          S::store(
              to.data + panel * to.stride + i / 2 * to.width + j,
              reinterpret_cast<Floats>(reinterpret_cast<Bits>(low) >> 16 | reinterpret_cast<Bits>(high)));
        }
      }
    }
  });
}

/// Picks four of the eight lanes. GCC 11 has only the builtin that Clang lacks.
template <int... lanes>
[[gnu::always_inline]] inline Simd<4>::Floats shuffle(Simd<4>::Floats a, Simd<4>::Floats b) {
#ifdef __clang__
  return __builtin_shufflevector(a, b, lanes...);
#else
  return __builtin_shuffle(a, b, Simd<4>::Integers{lanes...});
#endif
}

/// It only moves the bits of a float, so it serves for pairs of bfloat16 too.
template <class T>
void transpose(const T* from, int64_t row_stride, int64_t depth, const Panels& to) {
  using S = Simd<4>;
  vectorized([=] {
    const int64_t whole = depth / 4 * 4;
    // A stretch of lines stays in the first-level cache while all its columns arrive.
    constexpr int64_t stretch = 64;
    for (int64_t panel = 0; panel < to.count; ++panel) {
      const T* const source = from + panel * to.width * row_stride;
      float* const lines = to.data + panel * to.stride;
      for (int64_t begin = 0; begin < whole; begin += stretch) {
        for (int64_t j = 0; j < to.width; j += 4) {
          for (int64_t k = begin; k < std::min(whole, begin + stretch); k += 4) {
            S::Floats rows[4];
            for (int64_t i = 0; i < 4; ++i) S::load(rows[i], source + (j + i) * row_stride + k);
            const S::Floats front[2] = {shuffle<0, 4, 1, 5>(rows[0], rows[1]),
                                        shuffle<0, 4, 1, 5>(rows[2], rows[3])};
            const S::Floats back[2] = {shuffle<2, 6, 3, 7>(rows[0], rows[1]),
                                       shuffle<2, 6, 3, 7>(rows[2], rows[3])};
            float* const out = lines + k * to.width + j;
            S::store(out, shuffle<0, 1, 4, 5>(front[0], front[1]));
            S::store(out + to.width, shuffle<2, 3, 6, 7>(front[0], front[1]));
            S::store(out + 2 * to.width, shuffle<0, 1, 4, 5>(back[0], back[1]));
            S::store(out + 3 * to.width, shuffle<2, 3, 6, 7>(back[0], back[1]));
          }
        }
      }
      for (int64_t k = whole; k < depth; ++k) {
        for (int64_t j = 0; j < to.width; ++j) {
          if constexpr (std::is_same_v<T, float>) {
            std::memcpy(lines + k * to.width + j, source + j * row_stride + k, sizeof(float));
          } else {
            lines[k * to.width + j] = source[j * row_stride + k];
          }
        }
      }
    }
  });
}

}  // namespace

void pack_rows(const Tensor& from, std::span<const int64_t> rows, int64_t column, const Panels& to) {
  if (from.dtype() == DType::float32) return pack_float_rows(elements<float>(from) + column, rows, to);
  if (to.words == Words::floats) return pack_float_rows(elements<BFloat16>(from) + column, rows, to);
  pack_paired_rows(elements<BFloat16>(from) + column, rows, to);
}

void pack_columns(const Tensor& from, int64_t first, int64_t row_stride, int64_t depth, const Panels& to) {
  if (from.dtype() == DType::float32) return transpose(elements<float>(from) + first, row_stride, depth, to);
  const BFloat16* const halves = elements<BFloat16>(from) + first;
  if (to.words == Words::floats) return transpose(halves, row_stride, depth, to);
  transpose(reinterpret_cast<const float*>(halves), row_stride / 2, depth / 2, to);
}

std::vector<int64_t> multiples(int64_t count, int64_t step) {
  std::vector<int64_t> result(count);
  for (int64_t i = 0; i < count; ++i) result[i] = i * step;
  return result;
}

std::vector<int64_t> left_rows(int64_t count, int64_t panel_stride) {
  std::vector<int64_t> result(count);
  for (int64_t i = 0; i < count; ++i) result[i] = i / left_width * panel_stride + i % left_width;
  return result;
}

}  // namespace wick::cpu
