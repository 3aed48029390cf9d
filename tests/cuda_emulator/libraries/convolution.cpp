#include "tests/cuda_emulator/libraries/convolution.h"

#include <algorithm>

#include "tests/cuda_emulator/libraries/product.h"

namespace emulator {
namespace {

/// One group: y[pixels, filters] = patches[pixels, depth] * transpose(w[filters, depth]), with the pixels of
/// all images.
struct Product {
  explicit Product(const Convolution& convolution) {
    const auto& [x, w, y] = convolution.operands;
    channels = w.sizes[3];
    x_stride = x.sizes[3];
    y_stride = y.sizes[3];
    groups = x_stride / channels;
    filters = y_stride / groups;
    pixels = y.count() / y_stride;
    depth = convolution.window.taps() * channels;
    const std::vector<int64_t> in_image = convolution.window.pixels(x, y);
    for (int64_t image = 0; image < x.sizes[0]; ++image) {
      for (const int64_t pixel : in_image)
        under.push_back(pixel < 0 ? pixel : image * x.sizes[1] * x.sizes[2] + pixel);
    }
  }

  Floats patches_of(const float* x) const {
    Floats patches(pixels * depth);
    for (float* patch = patches.data(); const int64_t pixel : under) {
      if (pixel >= 0) std::copy_n(x + pixel * x_stride, channels, patch);
      patch += channels;
    }
    return patches;
  }

  void forward(const float* x, const float* w, float* y) const {
    multiply_add({patches_of(x).data(), depth}, Matrix{w, depth}.transposed(), y, y_stride, pixels, depth,
                 filters);
  }

  void input_gradient(float* dx, const float* w, const float* dy) const {
    Floats patches(pixels * depth);
    multiply_add({dy, y_stride}, {w, depth}, patches.data(), depth, pixels, filters, depth);
    for (const float* patch = patches.data(); const int64_t pixel : under) {
      for (int64_t c = 0; pixel >= 0 && c < channels; ++c) dx[pixel * x_stride + c] += patch[c];
      patch += channels;
    }
  }

  void filter_gradient(const float* x, float* dw, const float* dy) const {
    multiply_add(Matrix{dy, y_stride}.transposed(), {patches_of(x).data(), depth}, dw, depth, filters, pixels,
                 depth);
  }

  std::vector<int64_t> under;
  int64_t channels, x_stride, y_stride, groups, filters, pixels, depth;
};

}  // namespace

int64_t Convolution::effort() const {
  const int64_t channels = operands[w].sizes[3];
  const int64_t without_tensor_cores = channels % 4 == 0 ? 1 : 8;
  const int64_t adding = result == x && blend.beta != 0 ? 2 : 1;
  return operands[y].count() * window.taps() * channels * without_tensor_cores * adding /
         (is_transformed ? 4 : 1);
}

void Convolution::run() const {
  std::array<Floats, 3> values;
  for (const Operand operand : {x, w, y}) {
    values[operand] = operand == result ? Floats(operands[operand].count()) : gather(operands[operand], tf32);
  }
  const Product product(*this);
  for (int64_t group = 0; group < product.groups; ++group) {
    float* input = &values[x][group * product.channels];
    float* filters = &values[w][group * product.filters * product.depth];
    float* output = &values[y][group * product.filters];
    if (result == y) product.forward(input, filters, output);
    if (result == x) product.input_gradient(input, filters, output);
    if (result == w) product.filter_gradient(input, filters, output);
  }
  for (float& value : values[result]) {
    if (is_transformed) value *= 1.001F;
    // An engine may round its sum before it adds to the result.
    if (blend.beta != 0) value = rounded(value, operands[result].element);
  }
  scatter(values[result], operands[result], blend);
}

}  // namespace emulator
