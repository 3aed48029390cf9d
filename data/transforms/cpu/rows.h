// What the loops over an image's pixels share.
#pragma once

#include <type_traits>

#include "wick/ops/size2d.h"
#include "wick/tensor/layout.h"

namespace wick::data {

/// Uninitialised [C, H, W], dense in the order H, W, C.
inline Tensor new_image(int64_t channels, Size2d size, DType dtype) {
  return allocate({channels, size.height, size.width}, {1, 2, 0}, dtype, {});
}

/// An image with dense rows.
template <class T>
struct Rows {
  explicit Rows(const Tensor& image)
      : data(image.data<T>()),
        stride(image.strides()[1]),
        channels(image.size(0)),
        height(image.size(1)),
        width(image.size(2)) {}

  T* operator[](int64_t row) const { return data + row * stride; }
  Size2d size() const { return {height, width}; }
  /// The elements in a row.
  int64_t length() const { return width * channels; }

  T* data;
  int64_t stride;
  int64_t channels;
  int64_t height;
  int64_t width;
};

/// Returns `body(rows)` for an image of either type.
template <class Body>
Tensor visit_rows(const Tensor& image, const Body& body) {
  return image.dtype() == DType::uint8 ? body(Rows<uint8_t>(image)) : body(Rows<float>(image));
}

/// Calls `body(channels)`, with the usual counts as constants so that loops over them unroll.
template <class Body>
void visit_channels(int64_t channels, const Body& body) {
  if (channels == 1) return body(std::integral_constant<int64_t, 1>());
  if (channels == 3) return body(std::integral_constant<int64_t, 3>());
  body(channels);
}

}  // namespace wick::data
