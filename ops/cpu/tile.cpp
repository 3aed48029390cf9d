#include "wick/ops/cpu/tile.h"

#include "wick/ops/cpu/panels.h"
#include "wick/ops/cpu/simd.h"

namespace wick::cpu {
namespace {

/// Calls `body` with the first element of a matrix that a tile of T loads or stores.
template <class T, class Body>
void visit_elements(const StridedRows& matrix, const Body& body) {
  if constexpr (std::is_same_v<T, float>) {
    if (matrix.dtype == DType::bfloat16) return body(reinterpret_cast<BFloat16*>(matrix.data));
  }
  body(reinterpret_cast<T*>(matrix.data));
}

bool has_vectors(const StridedRows& matrix, int64_t columns) {
  return matrix.column_stride == 1 && columns >= tile_lanes;
}

/// The last vector overlaps the one before it, so nothing beyond the row is touched.
template <class S, class To, class From, class Change>
[[gnu::always_inline]] inline void copy_row(To* to, const From* from, int64_t columns, const Change& change) {
  const int64_t last = columns - S::lanes;
  typename S::Floats values;
  for (int64_t j = 0; j < last; j += S::lanes) {
    S::load(values, from + j);
    change(values);
    S::store(to + j, values);
  }
  S::load(values, from + last);
  change(values);
  S::store(to + last, values);
}

}  // namespace

template <class T>
void Tile<T>::resize(int64_t rows, int64_t columns) {
  rows_ = rows;
  columns_ = columns;
  // Up to 64 columns are a panel as they lie. Longer rows must not share cache sets.
  pitch_ = columns <= 64 ? whole_lanes(columns) : staggered(columns - tile_lanes);
  if (const size_t size = rows * pitch_ / tile_lanes; size > memory_.size())
    memory_ = std::vector<Lanes>(size);
  data_ = reinterpret_cast<T*>(memory_.data());
}

template <class T>
void Tile<T>::fill(T value) {
  std::fill_n(data_, rows_ * pitch_, value);
}

template <class T>
void Tile<T>::load(const StridedRows& from, int64_t rows, int64_t columns, T padding) {
  resize(rows, columns);
  visit_elements<T>(from, [&](const auto* source) {
    if constexpr (std::is_same_v<T, float>) {
      if (has_vectors(from, columns)) {
        return with_simd([=, data = data_, pitch = pitch_, stride = from.row_stride]<class S>(S) {
          for (int64_t i = 0; i < rows; ++i) {
            float* const to = data + i * pitch;
            for (int64_t j = 0; columns % tile_lanes != 0 && j < tile_lanes; j += S::lanes)
              S::store(to + columns / tile_lanes * tile_lanes + j, padding - typename S::Floats{});
            copy_row<S>(to, source + i * stride, columns, [](auto&) {});
          }
        });
      }
    }
    for (int64_t i = 0; i < rows; ++i) {
      for (int64_t j = 0; j < whole_lanes(columns); ++j)
        row(i)[j] =
            j < columns ? static_cast<T>(source[i * from.row_stride + j * from.column_stride]) : padding;
    }
  });
}

template <class T>
void Tile<T>::borrow(const StridedRows& from, int64_t rows, int64_t columns) {
  if (from.dtype != dtype_of<T> || from.column_stride != 1 || columns % tile_lanes != 0 ||
      from.row_stride < columns)
    return load(from, rows, columns);
  rows_ = rows;
  columns_ = columns;
  pitch_ = from.row_stride;
  data_ = reinterpret_cast<T*>(from.data);
}

template <class T>
void Tile<T>::store(const StridedRows& to, T scale, const T* factors) const {
  const auto factor_of = [=](int64_t i) { return factors == nullptr ? scale : scale * factors[i]; };
  visit_elements<T>(to, [&]<class To>(To* target) {
    if constexpr (std::is_same_v<T, float>) {
      if (has_vectors(to, columns_)) {
        return with_simd([=, data = data_, pitch = pitch_, rows = rows_, columns = columns_,
                          stride = to.row_stride]<class S>(S) {
          for (int64_t i = 0; i < rows; ++i) {
            copy_row<S>(target + i * stride, data + i * pitch, columns,
                        [factor = factor_of(i)](auto& values) { values *= factor; });
          }
        });
      }
    }
    for (int64_t i = 0; i < rows_; ++i) {
      for (int64_t j = 0; j < columns_; ++j)
        target[i * to.row_stride + j * to.column_stride] = convert<To>(row(i)[j] * factor_of(i));
    }
  });
}

template <class T>
void Tile<T>::add_to(const StridedRows& sums) const {
  T* const target = reinterpret_cast<T*>(sums.data);
  int64_t done = 0;
  if constexpr (std::is_same_v<T, float>) {
    if (has_vectors(sums, columns_)) {
      done = columns_ / tile_lanes * tile_lanes;
      with_simd([=, data = data_, pitch = pitch_, rows = rows_, stride = sums.row_stride]<class S>(S) {
        for (int64_t i = 0; i < rows; ++i) {
          for (int64_t j = 0; j < done; j += S::lanes) {
            typename S::Floats values;
            S::load(values, data + i * pitch + j);
            S::store_or_add(target + i * stride + j, values, true);
          }
        }
      });
    }
  }
  for (int64_t j = done; j < columns_; ++j) {
    for (int64_t i = 0; i < rows_; ++i) target[i * sums.row_stride + j * sums.column_stride] += row(i)[j];
  }
}

template class Tile<float>;
template class Tile<double>;

}  // namespace wick::cpu
