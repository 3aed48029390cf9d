#include "wick/ops/cpu/panels.h"

#include "wick/ops/cpu/partial_vectors.h"
#include "wick/ops/cpu/prefetch.h"
#include "wick/ops/cpu/transpose_square.h"

namespace wick::cpu {
namespace {

/// Calls `body(column, out, count, pitch)` for each vector of a line. It has `count` columns and lies at
/// `out`, and the next line's lies `pitch` words on.
template <class S, class Body>
[[gnu::always_inline]] inline void for_each_vector(const Panels& to, int64_t line, const Body& body) {
  for (int64_t panel = 0; panel < to.count; ++panel) {
    const int64_t columns = to.columns_in(panel);
    const int64_t pitch = line_words(columns);
    float* const out = to.data + panel * to.stride + (to.first_line + line) * pitch;
    int64_t j = 0;
    for (; j + S::lanes <= columns; j += S::lanes)
      body(panel * to.width + j, out + j, std::integral_constant<int64_t, S::lanes>(), pitch);
    if (j < columns) body(panel * to.width + j, out + j, columns - j, pitch);
  }
}

template <class S, class T, class Count>
[[gnu::always_inline]] inline void load(typename S::Floats& to, const T* from, Count count) {
  std::is_integral_v<Count> ? Partial<S>::load(to, from, count) : S::load(to, from);
}

/// Calls `body(first, lines)` for all the lines, a few at a time, which share the cost of the loops within.
template <class Body>
[[gnu::always_inline]] inline void in_fours(int64_t count, const Body& body) {
  int64_t first = 0;
  for (; first + 4 <= count; first += 4) body(first, std::integral_constant<int64_t, 4>());
  for (; first < count; ++first) body(first, std::integral_constant<int64_t, 1>());
}

/// `terms` rows make a line.
template <int64_t terms, class T>
void pack_lines(const T* from, std::span<const int64_t> rows, const Panels& to) {
  const std::vector<T> nothing((terms > 1 ? to.count * to.width : 0), T(0.0F));
  with_wide_simd([=, zeros = nothing.data()]<class S>(S) {
    using Floats = typename S::Floats;
    using Bits = typename S::Bits;
    in_fours(
        ceil_div(std::ssize(rows), terms), [&](int64_t first, auto lines) __attribute__((always_inline)) {
          const T* starts[lines * terms];
          for (int64_t i = 0; i < lines * terms; ++i) {
            const int64_t index = first * terms + i;
            starts[i] = terms == 1 || (index < std::ssize(rows) && rows[index] != no_row) ? from + rows[index]
                                                                                          : zeros;
          }
          // The processor cannot foresee the rows, so those of the turn after the next are fetched meanwhile.
          const int64_t later = std::min((first + 2 * lines) * terms, std::ssize(rows) - 1);
          const int64_t distance =
              rows[later] == no_row || rows[first * terms] == no_row ? 0 : rows[later] - rows[first * terms];
          for_each_vector<S>(
              to, first,
              [&](int64_t column, float* out, auto count, int64_t pitch) __attribute__((always_inline)) {
                for (int64_t i = 0; i < lines; ++i) {
                  Floats values[terms];
                  for (int64_t term = 0; term < terms; ++term) {
                    const T* const source = starts[i * terms + term] + column;
                    load<S>(values[term], source, count);
                    prefetch(source, 1, distance * sizeof(T));
                  }
                  if constexpr (terms > 1) {
                    values[0] = reinterpret_cast<Floats>(reinterpret_cast<Bits>(values[0]) >> 16 |
                                                         reinterpret_cast<Bits>(values[1]));
                  }
                  S::store(out + i * pitch, values[0]);
                }
              });
        });
  });
}

/// It only moves the bits of a float, so it serves for pairs of bfloat16 too.
template <class T>
void transpose(const T* from, int64_t row_stride, int64_t depth, const Panels& to) {
  with_wide_simd([=]<class S>(S) {
    for_each_vector<S>(
        to, 0,
        [&](int64_t column, float* out, int64_t columns, int64_t pitch) __attribute__((always_inline)) {
          for (int64_t k = 0; k < depth; k += S::lanes) {
            const int64_t lines = std::min(S::lanes, depth - k);
            const T* row = from + column * row_stride + k;
            typename S::Floats square[S::lanes] = {};
#pragma GCC unroll 16
            for (int64_t i = 0; i < S::lanes; ++i, row += row_stride) {
              if (i < columns) Partial<S>::load(square[i], row, lines);
              // The processor does not follow so many rows at once.
              __builtin_prefetch(row + (k + 2 * S::lanes < depth ? 2 * S::lanes : S::lanes * row_stride - k),
                                 0, 2);
            }
            transpose_square<S>(square);
#pragma GCC unroll 16
            for (int64_t i = 0; i < S::lanes; ++i) {
              if (i < lines) S::store(out + (k + i) * pitch, square[i]);
            }
          }
        });
  });
}

}  // namespace

void pack_rows(const Tensor& from, std::span<const int64_t> rows, int64_t column, const Panels& to) {
  if (from.dtype() == DType::float32) return pack_lines<1>(elements<float>(from) + column, rows, to);
  if (to.words == Words::floats) return pack_lines<1>(elements<BFloat16>(from) + column, rows, to);
  pack_lines<2>(elements<BFloat16>(from) + column, rows, to);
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
