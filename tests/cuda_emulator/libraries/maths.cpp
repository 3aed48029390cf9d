#include "tests/cuda_emulator/libraries/maths.h"

#include <algorithm>
#include <bit>
#include <cmath>

namespace emulator {
namespace {

float load(const View& view, int64_t offset) {
  if (view.element == Element::float32) return reinterpret_cast<const float*>(view.data)[offset];
  return std::bit_cast<float>(uint32_t{reinterpret_cast<const uint16_t*>(view.data)[offset]} << 16U);
}

void store(const View& view, int64_t offset, float value) {
  if (view.element == Element::float32) {
    reinterpret_cast<float*>(view.data)[offset] = value;
    return;
  }
  const auto bits = std::bit_cast<uint32_t>(value);
  const uint32_t kept = bits >> 16U;
  const uint32_t dropped = bits & 0xffffU;
  const bool up = dropped > 0x8000U || (dropped == 0x8000U && kept % 2 == 1);
  reinterpret_cast<uint16_t*>(view.data)[offset] = std::isnan(value) ? 0x7fffU : kept + (up ? 1U : 0U);
}

/// To the nearest, ties away from zero.
float round_to_tf32(float value) {
  return std::isnan(value) ? value
                           : std::bit_cast<float>((std::bit_cast<uint32_t>(value) + 0x1000U) & ~0x1fffU);
}

template <class Visit>
void for_each_offset(const View& view, const Visit& visit) {
  const auto [sizes, strides] = std::pair(view.sizes, view.strides);
  for (int64_t i = 0; i < sizes[0]; ++i) {
    for (int64_t j = 0; j < sizes[1]; ++j) {
      for (int64_t k = 0; k < sizes[2]; ++k) {
        const int64_t row = i * strides[0] + j * strides[1] + k * strides[2];
        for (int64_t l = 0; l < sizes[3]; ++l) visit(row + l * strides[3]);
      }
    }
  }
}

}  // namespace

int64_t View::span() const {
  int64_t last = 0;
  for (size_t d = 0; d < sizes.size(); ++d) last += (sizes[d] - 1) * strides[d];
  return (last + 1) * size_of(element);
}

bool View::distinct() const {
  std::array<size_t, 4> order{0, 1, 2, 3};
  std::ranges::sort(order, {}, [&](size_t d) { return strides[d]; });
  int64_t reach = 0;
  for (const size_t d : order) {
    if (sizes[d] > 1 && strides[d] <= reach) return false;
    reach += (sizes[d] - 1) * strides[d];
  }
  return true;
}

float rounded(float value, Element element) {
  float memory = 0;
  const View view{.element = element, .data = reinterpret_cast<char*>(&memory)};
  store(view, 0, value);
  return load(view, 0);
}

Floats gather(const View& view, bool tf32) {
  Floats values(view.count());
  float* next = values.data();
  for_each_offset(view, [&](int64_t offset) { *next++ = load(view, offset); });
  if (tf32) std::ranges::transform(values, values.begin(), round_to_tf32);
  return values;
}

void scatter(const Floats& values, const View& view, Blend blend) {
  const float* next = values.data();
  for_each_offset(view, [&](int64_t offset) {
    const float scaled = blend.alpha * *next++;
    store(view, offset, blend.beta == 0 ? scaled : scaled + blend.beta * load(view, offset));
  });
}

std::vector<int64_t> Window::pixels(const View& input, const View& output) const {
  const int64_t height = input.sizes[1];
  const int64_t width = input.sizes[2];
  std::vector<int64_t> table;
  for (int64_t pixel = 0; pixel < output.sizes[1] * output.sizes[2]; ++pixel) {
    for (int64_t tap = 0; tap < taps(); ++tap) {
      const int64_t h = pixel / output.sizes[2] * stride[0] - padding[0] + tap / size[1] * dilation[0];
      const int64_t w = pixel % output.sizes[2] * stride[1] - padding[1] + tap % size[1] * dilation[1];
      table.push_back(h >= 0 && h < height && w >= 0 && w < width ? h * width + w : -1);
    }
  }
  return table;
}

}  // namespace emulator
