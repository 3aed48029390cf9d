#include "wick/ops/cpu/tile_product.h"

#ifdef __x86_64__
#include <immintrin.h>
#endif

#include <utility>

#include "wick/ops/cpu/gemm.h"
#include "wick/ops/cpu/panels.h"
#include "wick/ops/cpu/transpose_square.h"

namespace wick::cpu {
namespace {

template <class T>
bool has_panels() {
  return std::is_same_v<T, float> && supports(Feature::avx2);
}

/// Calls `body(first column, width)` for each panel. They have nearly one width, since a narrow one is slow.
template <class Body>
void for_each_panel(int64_t columns, const Body& body) {
  const int64_t most_vectors = supports(Feature::avx512) ? 4 : 1;
  for (int64_t column = 0, left = ceil_div(columns, tile_lanes); left > 0;) {
    const int64_t vectors = left <= most_vectors ? left : ceil_div(left, ceil_div(left, most_vectors));
    body(column, vectors * tile_lanes);
    column += vectors * tile_lanes;
    left -= vectors;
  }
}

/// Rows of words, `pitch` apart.
struct WordRows {
  float* data;
  int64_t pitch;
};

/// c = a b for one panel b, or that added to c. All strides count words.
struct PanelWork {
  const float* a;
  int64_t a_row_step;
  int64_t a_depth_step;
  const float* b;
  WordRows c;
  int64_t rows;
  int64_t lines;
  bool accumulate;
  /// What to fetch for each row.
  int64_t upcoming_bytes;
};

/// Takes the next rows of the work, whose sums stay in registers.
template <class S, int64_t vectors, int64_t rows>
[[gnu::always_inline]] inline void multiply_rows(PanelWork& work, Upcoming& upcoming) {
  upcoming.fetch(rows * work.upcoming_bytes);
  typename S::Floats sums[rows][vectors];
#pragma GCC unroll 24
  for (int64_t n = 0; n < rows * vectors; ++n) {
    sums[n / vectors][n % vectors] = typename S::Floats{};
    if (work.accumulate)
      S::load(sums[n / vectors][n % vectors],
              work.c.data + n / vectors * work.c.pitch + n % vectors * S::lanes);
  }
  const float* a = work.a;
  const float* b = work.b;
  const float* const end = b + work.lines * vectors * S::lanes;
  do {
    typename S::Floats line[vectors];
#pragma GCC unroll 4
    for (int64_t v = 0; v < vectors; ++v, b += S::lanes) S::load(line[v], b);
#pragma GCC unroll 24
    for (int64_t n = 0; n < rows * vectors; ++n)
      S::multiply_add(sums[n / vectors][n % vectors], a + n / vectors * work.a_row_step, line[n % vectors]);
    a += work.a_depth_step;
  } while (b != end);
#pragma GCC unroll 24
  for (int64_t n = 0; n < rows * vectors; ++n)
    S::store(work.c.data + n / vectors * work.c.pitch + n % vectors * S::lanes,
             sums[n / vectors][n % vectors]);
  work.a += rows * work.a_row_step;
  work.c.data += rows * work.c.pitch;
  work.rows -= rows;
}

/// Any 20 rows or more are some sixes and fives, which have enough sums to hide the latency of adding.
template <class S, int64_t vectors>
[[gnu::always_inline]] inline void multiply_panel(PanelWork work, Upcoming& upcoming) {
  while (work.rows % 6 != 0 && work.rows >= 5) multiply_rows<S, vectors, 5>(work, upcoming);
  while (work.rows >= 6) multiply_rows<S, vectors, 6>(work, upcoming);
  while (work.rows > 0) multiply_rows<S, vectors, 1>(work, upcoming);
}

using PanelKernel = void (*)(const PanelWork&, Upcoming&);

#ifdef __x86_64__
template <int64_t lanes>
struct OfFloats : Simd<lanes> {
  using Floats = typename Simd<lanes>::Floats;

  [[gnu::always_inline]] static void multiply_add(Floats& sum, const float* a, const Floats& b) {
    sum += *a * b;
  }
};

struct OfPairs : Simd<16> {
  [[gnu::target("avx512f,avx512bf16")]] static void multiply_add(Floats& sum, const float* a,
                                                                 const Floats& b) {
    sum =
        _mm512_dpbf16_ps(sum, reinterpret_cast<__m512bh>(b), reinterpret_cast<__m512bh>(_mm512_set1_ps(*a)));
  }
};

[[gnu::target("avx2,fma")]] void avx2_kernel(const PanelWork& work, Upcoming& upcoming) {
  multiply_panel<OfFloats<8>, 2>(work, upcoming);
}

template <int64_t vectors>
[[gnu::target("fma,avx512f")]] void avx512_kernel(const PanelWork& work, Upcoming& upcoming) {
  multiply_panel<OfFloats<16>, vectors>(work, upcoming);
}

template <int64_t vectors>
[[gnu::flatten, gnu::target("avx512f,avx512bf16")]] void pairs_kernel(const PanelWork& work,
                                                                      Upcoming& upcoming) {
  multiply_panel<OfPairs, vectors>(work, upcoming);
}

PanelKernel kernel_for(Words words, int64_t width) {
  static constexpr PanelKernel of_floats[] = {avx512_kernel<1>, avx512_kernel<2>, avx512_kernel<3>,
                                              avx512_kernel<4>};
  static constexpr PanelKernel of_pairs[] = {pairs_kernel<1>, pairs_kernel<2>, pairs_kernel<3>,
                                             pairs_kernel<4>};
  if (!supports(Feature::avx512)) return avx2_kernel;
  return (words == Words::floats ? of_floats : of_pairs)[width / tile_lanes - 1];
}

/// Each word gets two neighbours in a row.
[[gnu::target("avx512f,avx512bw,avx512bf16")]] void pair_columns(const Tile<float>& from, WordRows to) {
  const int64_t columns = from.columns();
  const int64_t pitch = from.pitch();
  const float* row = from.row(0);
  for (int64_t left = from.rows(); left > 0; --left, row += pitch, to.data += to.pitch) {
    for (int64_t j = 0; j < columns; j += 2 * tile_lanes) {
      const __m512 second = j + tile_lanes < columns ? _mm512_load_ps(row + j + tile_lanes) : __m512{};
      _mm512_store_ps(to.data + j / 2,
                      reinterpret_cast<__m512>(_mm512_cvtne2ps_pbh(second, _mm512_load_ps(row + j))));
    }
  }
}

/// Each word gets two neighbours in a column, for `width` columns from `column` on.
[[gnu::target("avx512f,avx512bw,avx512bf16")]] void pair_rows(const Tile<float>& from, int64_t column,
                                                              int64_t width, WordRows to) {
  constexpr Simd<16>::Bits lanes{0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
  const auto in_turns = reinterpret_cast<__m512i>(lanes | (lanes + 16) << 16);
  const int64_t pitch = from.pitch();
  const float* row = from.row(0) + column;
  for (int64_t i = 0, rows = from.rows(); i < rows; i += 2) {
    for (int64_t j = 0; j < width; j += tile_lanes) {
      const __m512 second = i + 1 < rows ? _mm512_load_ps(row + (i + 1) * pitch + j) : __m512{};
      const auto both =
          reinterpret_cast<__m512i>(_mm512_cvtne2ps_pbh(second, _mm512_load_ps(row + i * pitch + j)));
      _mm512_store_si512(to.data + i / 2 * to.pitch + j, _mm512_permutexvar_epi16(in_turns, both));
    }
  }
}
#else
// No other CPU has panels.
PanelKernel kernel_for(Words /*words*/, int64_t /*width*/) { return nullptr; }
void pair_columns(const Tile<float>& /*from*/, WordRows /*to*/) {}
void pair_rows(const Tile<float>& /*from*/, int64_t /*column*/, int64_t /*width*/, WordRows /*to*/) {}
#endif

/// The tile in words, for a sum along its rows or down its columns. Pairs last until the next call.
const Tile<float>& in_words(const Tile<float>& tile, Words words, bool sums_down) {
  if (words == Words::floats) return tile;
  thread_local Tile<float> pairs;
  if (sums_down) {
    pairs.resize(lines_for(tile.rows(), words), tile.columns());
    pair_rows(tile, 0, tile.columns(), {pairs.row(0), pairs.pitch()});
  } else {
    pairs.resize(tile.rows(), lines_for(tile.columns(), words));
    pair_columns(tile, {pairs.row(0), pairs.pitch()});
  }
  return pairs;
}

/// Transposes a square of words. Its rows from `rows` on are taken for zeros.
template <class S>
[[gnu::always_inline]] inline void transpose_words(WordRows from, int64_t rows, WordRows to) {
  constexpr int side = S::lanes;
  typename S::Floats square[side];
#pragma GCC unroll 16
  for (int i = 0; i < side; ++i) {
    square[i] = typename S::Floats{};
    if (i < rows) S::load(square[i], from.data + i * from.pitch);
  }
  transpose_square<S>(square);
#pragma GCC unroll 16
  for (int i = 0; i < side; ++i) S::store(to.data + i * to.pitch, square[i]);
}

/// Makes a panel of the rows from `first` on.
void transpose_rows(const Tile<float>& from, int64_t first, WordRows panel) {
  with_simd([=, data = from.row(0), pitch = from.pitch(), rows = from.rows(),
             columns = from.columns()]<class S>(S) {
    for (int64_t i = first; i < first + panel.pitch; i += S::lanes) {
      for (int64_t j = 0; j < columns; j += S::lanes) {
        transpose_words<S>({data + std::min(i, rows - 1) * pitch + j, pitch}, rows - i,
                           {panel.data + j * panel.pitch + i - first, panel.pitch});
      }
    }
  });
}

/// Makes a panel of the columns from `first` on.
void copy_columns(const Tile<float>& from, int64_t first, WordRows panel) {
  with_simd([=, data = from.row(0) + first, pitch = from.pitch(), rows = from.rows()]<class S>(S) {
    for (int64_t i = 0; i < rows; ++i) {
      for (int64_t j = 0; j < panel.pitch; j += S::lanes) {
        typename S::Floats values;
        S::load(values, data + i * pitch + j);
        S::store(panel.data + i * panel.pitch + j, values);
      }
    }
  });
}

}  // namespace

template <class T>
void RightSide<T>::set(const Tile<T>& b, Words words) {
  source_ = &b;
  is_transposed_ = false;
  words_ = words;
  if constexpr (std::is_same_v<T, float>) {
    if (!has_panels<T>()) return;
    room_for_lines_ = lines_for(b.rows(), words);
    for_each_panel(b.columns(), [&](int64_t column, int64_t width) {
      if (words == Words::floats && width == b.pitch()) {
        panels_ = b.row(0);
        return;
      }
      packed_.resize(room_for_lines_, b.columns());
      panels_ = packed_.row(0);
      const WordRows panel{packed_.row(0) + column * room_for_lines_, width};
      if (words == Words::floats) return copy_columns(b, column, panel);
      pair_rows(b, column, width, panel);
    });
  }
}

template <class T>
void RightSide<T>::set_transpose(const Tile<T>& transpose, Words words) {
  source_ = &transpose;
  is_transposed_ = true;
  words_ = words;
  if constexpr (std::is_same_v<T, float>) {
    if (!has_panels<T>()) return;
    const Tile<float>& rows = in_words(transpose, words, false);
    room_for_lines_ = whole_lanes(rows.columns());
    packed_.resize(room_for_lines_, rows.rows());
    panels_ = packed_.row(0);
    for_each_panel(rows.rows(), [&](int64_t column, int64_t width) {
      transpose_rows(rows, column, {packed_.row(0) + column * room_for_lines_, width});
    });
  }
}

template <class T>
void RightSide<T>::multiply(const Tile<T>& a, bool transposes_a, const TileOut<T>& out,
                            Upcoming& upcoming) const {
  const int64_t rows = transposes_a ? a.columns() : a.rows();
  const int64_t depth = transposes_a ? a.rows() : a.columns();
  const int64_t columns = is_transposed_ ? source_->rows() : source_->columns();
  if constexpr (std::is_same_v<T, float>) {
    if (has_panels<T>()) {
      const Tile<float>& left = in_words(a, words_, transposes_a);
      return for_each_panel(columns, [&](int64_t column, int64_t width) {
        kernel_for(words_, width)({.a = left.row(0),
                                   .a_row_step = transposes_a ? 1 : left.pitch(),
                                   .a_depth_step = transposes_a ? left.pitch() : 1,
                                   .b = panels_ + column * room_for_lines_,
                                   .c = {out.tile.row(out.first_row) + column, out.tile.pitch()},
                                   .rows = rows,
                                   .lines = lines_for(depth, words_),
                                   .accumulate = out.accumulate,
                                   .upcoming_bytes = upcoming.share_of(width * depth)},
                                  upcoming);
      });
    }
  }
  gemm(Gemm<T>{rows,
               columns,
               depth,
               {a.row(0), {transposes_a, a.pitch()}},
               {source_->row(0), {is_transposed_, source_->pitch()}},
               out.tile.row(out.first_row),
               out.tile.pitch(),
               out.accumulate});
  for (int64_t i = 0; i < rows; ++i)
    std::fill_n(out.tile.row(out.first_row + i) + columns, whole_lanes(columns) - columns, T{0});
}

template class RightSide<float>;
template class RightSide<double>;

}  // namespace wick::cpu
