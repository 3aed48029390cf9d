#include "wick/ops/cpu/tile.h"

#include "wick/ops/cpu/gemm.h"
#include "wick/ops/cpu/panels.h"
#include "wick/tensor/cpu/parallel.h"
#include "wick/tensor/layout.h"

namespace wick::cpu {
namespace {

/// The narrowest panel is two vectors wide.
int64_t padded(int64_t count) { return std::max(whole_lanes(count), 2 * tile_lanes); }

/// The width of the next panel. They have nearly one width, since a narrow one is slow.
int64_t next_width(int64_t columns_left) {
  if (!supports(Feature::avx512)) return tile_lanes;
  const int64_t vectors = columns_left / tile_lanes;
  return ceil_div(vectors, ceil_div(vectors, 4)) * tile_lanes;
}

template <class To, class From>
void copy_rows(const StridedRows& to, const StridedRows& from, int64_t rows, int64_t columns,
               Compute<To> scale) {
  const auto copy = [=](auto to_step, auto from_step) {
    for (int64_t i = 0; i < rows; ++i) {
      To* const target = reinterpret_cast<To*>(to.data) + i * to.row_stride;
      const From* const source = reinterpret_cast<const From*>(from.data) + i * from.row_stride;
#pragma omp simd
      for (int64_t j = 0; j < columns; ++j) target[j * to_step] = convert<To>(source[j * from_step] * scale);
    }
  };
  if constexpr (!std::is_same_v<To, double>) {
    constexpr std::integral_constant<int64_t, 1> one;
    if (to.column_stride == 1 && from.column_stride == 1) return vectorized([=] { copy(one, one); });
  }
  copy(to.column_stride, from.column_stride);
}

template <class T>
StridedRows rows_at(T* data, int64_t pitch) {
  return {reinterpret_cast<std::byte*>(data), dtype_of<T>, pitch, 1};
}

/// A panel's lines must be adjacent, so columns of a wider tile are copied to memory that the thread keeps.
const float* as_panel(float* first, int64_t pitch, int64_t lines, int64_t width) {
  if (pitch == width) return first;
  struct alignas(64) Lanes {
    float values[tile_lanes];
  };
  thread_local std::vector<Lanes> memory;
  memory.resize(std::max<size_t>(memory.size(), lines * width / tile_lanes));
  float* const panel = memory.front().values;
  copy_rows<float, float>(rows_at(panel, width), rows_at(first, pitch), lines, width, 1);
  return panel;
}

}  // namespace

template <class T>
Tile<T>::Tile(int64_t rows, int64_t columns)
    : rows_(rows),
      columns_(columns),
      pitch_(padded(columns)),
      // A transposition reads as many rows as its result has padded columns.
      memory_(allocate({padded(rows), pitch_}, dtype_of<T>, Device::cpu())),
      data_(elements<T>(memory_)),
      row_starts_(multiples(rows, pitch_)),
      column_starts_(multiples(columns, 1)) {
  std::fill_n(data_, memory_.numel(), T{0});
}

template <class T>
void Tile<T>::load(const StridedRows& from, int64_t rows, T scale) {
  rows_ = rows;
  if constexpr (std::is_same_v<T, float>) {
    if (from.dtype == DType::bfloat16)
      return copy_rows<T, BFloat16>(rows_at(data_, pitch_), from, rows_, columns_, scale);
  }
  copy_rows<T, T>(rows_at(data_, pitch_), from, rows_, columns_, scale);
}

template <class T>
void Tile<T>::store(const StridedRows& to, T scale) const {
  if constexpr (std::is_same_v<T, float>) {
    if (to.dtype == DType::bfloat16)
      return copy_rows<BFloat16, T>(to, rows_at(data_, pitch_), rows_, columns_, scale);
  }
  copy_rows<T, T>(to, rows_at(data_, pitch_), rows_, columns_, scale);
}

template <class T>
void Tile<T>::set_transpose(const Tile& other) {
  resize(other.columns_, other.rows_);
  if constexpr (std::is_same_v<T, float>) {
    pack_columns(other.memory_, 0, other.pitch_, rows_, {data_, Words::floats, pitch_, 1, 0});
  } else {
    load({reinterpret_cast<std::byte*>(other.data_), dtype_of<T>, 1, other.pitch_}, rows_);
  }
}

template <class T>
void Tile<T>::set_product(const Tile& a, const Tile& b) {
  resize(a.rows_, b.columns_);
  multiply(0, a, false, b, false);
}

template <class T>
void Tile<T>::put_product(int64_t first_row, const Tile& a, const Tile& b, bool accumulate) {
  multiply(first_row, a, false, b, accumulate);
}

template <class T>
void Tile<T>::put_transposed_product(const Tile& a, const Tile& b, bool accumulate) {
  resize(a.columns_, b.columns_);
  multiply(0, a, true, b, accumulate);
}

template <class T>
void Tile<T>::multiply(int64_t first_row, const Tile& a, bool transposes_a, const Tile& b, bool accumulate) {
  const int64_t rows = transposes_a ? a.columns_ : a.rows_;
  if constexpr (std::is_same_v<T, float>) {
    if (supports(Feature::avx2)) {
      const Stretch sum{0, 0, b.rows_};
      PanelProduct product{.stretches = {&sum, 1},
                           .a = a.data_,
                           .a_rows = std::span(transposes_a ? a.column_starts_ : a.row_starts_).first(rows),
                           .a_step = transposes_a ? a.pitch_ : 1,
                           .c_rows = &row_starts_[first_row],
                           .accumulate = accumulate};
      for (int64_t column = 0, end = padded(b.columns_); column < end; column += product.width) {
        product.width = next_width(end - column);
        product.b = as_panel(b.data_ + column, b.pitch_, b.rows_, product.width);
        product.c = data_ + column;
        cpu::multiply(product);
      }
      return;
    }
  }
  gemm(Gemm<T>{rows,
               padded(b.columns_),
               b.rows_,
               {a.data_, {transposes_a, a.pitch_}},
               {b.data_, {false, b.pitch_}},
               row(first_row),
               pitch_,
               accumulate});
}

template class Tile<float>;
template class Tile<double>;

}  // namespace wick::cpu
