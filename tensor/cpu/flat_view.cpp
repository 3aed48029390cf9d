#include "wick/tensor/cpu/flat_view.h"

#include <bit>

namespace wick::cpu {
namespace {

template <class To, class From>
void transfer(To* to, int64_t to_stride, const From* from, int64_t from_stride, int64_t count) {
  if (to_stride == 1 && from_stride == 1) {
    [[maybe_unused]] const auto loop = [=] {
      for (int64_t i = 0; i < count; ++i) to[i] = convert<To>(from[i]);
    };
    if constexpr (std::is_same_v<To, From>) {
      std::copy_n(from, count, to);
    } else if constexpr (std::is_same_v<Compute<To>, float> && std::is_same_v<Compute<From>, float>) {
      // Mixed precision converts each weight and its gradient in every step.
      vectorized(loop);
    } else {
      loop();
    }
  } else if (to_stride == 1 && from_stride == 0) {
    std::fill_n(to, count, convert<To>(*from));
  } else {
    for (int64_t i = 0; i < count; ++i) to[i * to_stride] = convert<To>(from[i * from_stride]);
  }
}

template <class T>
void repeat(T value, int64_t count, T* to) {
  // The C library clears long runs without first reading them into the cache.
  using Bytes = std::array<std::byte, sizeof(T)>;
  if (std::bit_cast<Bytes>(value) == Bytes{}) {
    std::memset(static_cast<void*>(to), 0, count * sizeof(T));
  } else {
    vectorized([=] { std::fill_n(to, count, value); });
  }
}

struct Strided {
  void* data;
  DType dtype;
  int64_t offset;
  int64_t row_stride;
  int64_t stride;
};

/// Converts `rows` runs of `count` elements. Runs come in batches so that short ones stay cheap.
void transfer_rows(const Strided& to, const Strided& from, int64_t rows, int64_t count) {
  visit_dtype(to.dtype, [&]<class To>() {
    visit_dtype(from.dtype, [&]<class From>() {
      for (int64_t row = 0; row < rows; ++row) {
        transfer(static_cast<To*>(to.data) + to.offset + row * to.row_stride, to.stride,
                 static_cast<const From*>(from.data) + from.offset + row * from.row_stride, from.stride,
                 count);
      }
    });
  });
}

int64_t offset_of(const Walk& walk, int64_t position) {
  int64_t offset = 0;
  for (int64_t d = walk.shape.size() - 1; d > 0; --d) {
    offset += position % walk.shape[d] * walk.strides[d];
    position /= walk.shape[d];
  }
  return offset + position * walk.strides[0];
}

}  // namespace

FlatView::FlatView(const Operand& operand, const Shape& order)
    : is_number_(!operand.is_tensor()), number_(operand.number()) {
  if (is_number_) return;
  data_ = borrow_address(operand.tensor());
  dtype_ = operand.tensor().dtype();
  walk_ = collapse(operand.tensor(), order);
}

/// Calls `body(elements, done, rows, length)` for each batch of equal runs along the innermost dimension.
template <class Body>
void FlatView::for_each_run(int64_t begin, int64_t count, const Body& body) const {
  const int64_t last = walk_.shape.size() - 1;
  const int64_t run = walk_.shape[last];
  const int64_t runs_in_a_row = last > 0 ? walk_.shape[last - 1] : 1;
  const int64_t row_stride = last > 0 ? walk_.strides[last - 1] : 0;
  for (int64_t done = 0; done < count;) {
    const int64_t position = begin + done;
    const int64_t length = std::min(run - position % run, count - done);
    const int64_t rows =
        length < run ? 1 : std::min((count - done) / run, runs_in_a_row - position / run % runs_in_a_row);
    body(Strided{data_, dtype_, offset_of(walk_, position), row_stride, walk_.strides[last]}, done, rows,
         length);
    done += rows * length;
  }
}

void FlatView::gather(int64_t begin, int64_t count, void* values, DType dtype) const {
  if (is_number_) {
    return visit_dtype(dtype,
                       [&]<class T>() { repeat(convert<T>(number_), count, static_cast<T*>(values)); });
  }
  for_each_run(begin, count, [&](const Strided& elements, int64_t done, int64_t rows, int64_t length) {
    transfer_rows({values, dtype, done, length, 1}, elements, rows, length);
  });
}

void FlatView::scatter(int64_t begin, int64_t count, const void* values, DType dtype) const {
  for_each_run(begin, count, [&](const Strided& elements, int64_t done, int64_t rows, int64_t length) {
    transfer_rows(elements, {const_cast<void*>(values), dtype, done, length, 1}, rows, length);
  });
}

void FlatView::offsets(int64_t begin, int64_t count, int64_t* out) const {
  for_each_run(begin, count, [&](const Strided& elements, int64_t done, int64_t rows, int64_t length) {
    for (int64_t row = 0; row < rows; ++row) {
      const int64_t first = elements.offset + row * elements.row_stride;
      for (int64_t i = 0; i < length; ++i) out[done + row * length + i] = first + i * elements.stride;
    }
  });
}

void* FlatView::direct(int64_t begin, int64_t count, DType dtype) const {
  if (is_number_ || dtype != dtype_) return nullptr;
  const int64_t last = walk_.shape.size() - 1;
  if (walk_.strides[last] != 1 || begin % walk_.shape[last] + count > walk_.shape[last]) return nullptr;
  return static_cast<std::byte*>(data_) + offset_of(walk_, begin) * element_size(dtype_);
}

}  // namespace wick::cpu
