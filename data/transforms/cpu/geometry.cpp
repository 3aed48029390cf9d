// Moving pixels without changing them: crop, pad and flip.
#include <algorithm>
#include <cstring>

#include "wick/data/transforms/cpu/image_ops.h"
#include "wick/data/transforms/cpu/rows.h"
#include "wick/tensor/view.h"

namespace wick::data {
namespace {

/// The place in [0, length) that `place` repeats. Mirroring goes on as far as is needed, as in NumPy.
int64_t fold(int64_t place, int64_t length, PaddingMode mode) {
  if (mode == PaddingMode::edge || length == 1) return std::clamp<int64_t>(place, 0, length - 1);
  const bool repeats_edge = mode == PaddingMode::symmetric;
  const int64_t period = repeats_edge ? 2 * length : 2 * length - 2;
  const int64_t phase = (place % period + period) % period;
  return phase < length ? phase : period - phase - (repeats_edge ? 1 : 0);
}

template <class T>
Tensor padded(const Rows<T>& from, const Box& box, const PadOptions& padding) {
  Tensor result = new_image(from.channels, box.size, dtype_of<T>);
  const Rows<T> to(result);
  const int64_t channels = from.channels;
  const PaddingMode mode = padding.padding_mode;
  const auto fill = static_cast<T>(padding.fill);
  const int64_t begin = std::clamp<int64_t>(-box.left, 0, to.width);
  const int64_t end = std::clamp<int64_t>(from.width - box.left, begin, to.width);
  for (int64_t y = 0; y < to.height; ++y) {
    const int64_t place = box.top + y;
    const bool is_inside = place >= 0 && place < from.height;
    if (!is_inside && mode == PaddingMode::constant) {
      std::fill_n(to[y], to.length(), fill);
      continue;
    }
    const T* source = from[is_inside ? place : fold(place, from.height, mode)];
    const auto margin = [&](int64_t first, int64_t last) {
      if (mode == PaddingMode::constant)
        return std::fill(to[y] + first * channels, to[y] + last * channels, fill);
      for (int64_t x = first; x < last; ++x)
        std::copy_n(source + fold(box.left + x, from.width, mode) * channels, channels, to[y] + x * channels);
    };
    margin(0, begin);
    if (begin < end)
      std::copy_n(source + (box.left + begin) * channels, (end - begin) * channels, to[y] + begin * channels);
    margin(end, to.width);
  }
  return result;
}

template <class T>
Tensor mirrored(const Rows<T> from) {
  Tensor result = new_image(from.channels, from.size(), dtype_of<T>);
  const Rows<T> to(result);
  visit_channels(from.channels, [=](auto channels) {
    for (int64_t y = 0; y < to.height; ++y) {
      const T* source = from[y];
      T* target = to[y] + to.length();
      for (int64_t left = to.width; left > 0; --left, source += channels) {
        target -= channels;
        std::memcpy(target, source, channels * sizeof(T));
      }
    }
  });
  return result;
}

}  // namespace

Tensor with_dense_rows(const Tensor& image) {
  return has_strides(image, {1, image.strides()[1], image.size(0)}) ? image : in_order(image, {1, 2, 0});
}

Tensor cut(const Tensor& image, const Box& box, const PadOptions& padding) {
  if (!box.lies_within({image.size(1), image.size(2)}))
    return visit_rows(image, [&](const auto& rows) { return padded(rows, box, padding); });
  const Shape& strides = image.strides();
  return view::strided(image, {image.size(0), box.size.height, box.size.width}, strides,
                       box.top * strides[1] + box.left * strides[2]);
}

Tensor mirror(const Tensor& image) {
  return visit_rows(image, [](const auto& rows) { return mirrored(rows); });
}

Tensor upside_down(const Tensor& image) {
  return visit_rows(image, []<class T>(const Rows<T>& from) {
    Tensor result = new_image(from.channels, from.size(), dtype_of<T>);
    const Rows<T> to(result);
    for (int64_t y = 0; y < to.height; ++y) std::copy_n(from[to.height - 1 - y], to.length(), to[y]);
    return result;
  });
}

}  // namespace wick::data
