// The arithmetic behind the emulated libraries. Operands are gathered into packed floats, worked on there,
// and scattered back.
#pragma once

#include <array>
#include <cstdint>
#include <vector>

#include "tests/cuda_emulator/runtime/poison.h"

namespace emulator {

enum class Element : uint8_t { float32, bfloat16 };

inline int64_t size_of(Element element) { return element == Element::float32 ? 4 : 2; }

using Floats = std::vector<float>;

/// Four dimensions of strided memory, the outermost of the packed order first. Images are N, H, W, C.
struct View {
  Element element = Element::float32;
  std::array<int64_t, 4> sizes{1, 1, 1, 1};
  std::array<int64_t, 4> strides{};
  char* data = nullptr;

  View at(const void* address) const {
    return {element, sizes, strides, static_cast<char*>(const_cast<void*>(address))};
  }
  int64_t count() const { return sizes[0] * sizes[1] * sizes[2] * sizes[3]; }
  /// The bytes from the first element to the end of the last.
  int64_t span() const;
  /// Whether no two elements can share an address.
  bool distinct() const;
};

/// From cuDNN's order, which is N, C, H, W whatever the strides.
template <class Integer>
std::array<int64_t, 4> channels_last(const Integer* nchw) {
  return {nchw[0], nchw[2], nchw[3], nchw[1]};
}

/// To the nearest that `element` holds.
float rounded(float value, Element element);

/// With `tf32`, each value is rounded to ten bits of mantissa.
Floats gather(const View& view, bool tf32 = false);

/// view = alpha * values + beta * view. With a `beta` of zero the view is not read.
struct Blend {
  float alpha = 1;
  float beta = 0;
};
void scatter(const Floats& values, const View& view, Blend blend = {});

/// Where a sliding window lies, as {height, width} pairs.
struct Window {
  std::array<int64_t, 2> size{};
  std::array<int64_t, 2> stride{};
  std::array<int64_t, 2> padding{};
  std::array<int64_t, 2> dilation{1, 1};

  int64_t taps() const { return size[0] * size[1]; }
  /// For each pixel of an image of `output` and each tap, the pixel of `input` under it; -1 in the padding.
  std::vector<int64_t> pixels(const View& input, const View& output) const;
};

}  // namespace emulator
