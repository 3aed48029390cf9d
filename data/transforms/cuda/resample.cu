// ResizedCrop a photo along one axis on a GPU. A thread makes one pixel.
#include "wick/data/transforms/cuda/resample.h"
#include "wick/tensor/cuda/launch.cuh"

namespace wick::data {
namespace {

struct Colour {
  __device__ Colour grey_if(bool wanted) const {
    const uint8_t grey = byte_luma(red, green, blue);
    return wanted ? Colour{grey, grey, grey} : *this;
  }

  uint8_t red;
  uint8_t green;
  uint8_t blue;
};

__global__ void resample_kernel(ResamplePass pass, const uint8_t* __restrict__ from, PixelWalk walk,
                                int64_t height, int64_t width, int64_t channels, uint8_t* __restrict__ to) {
  cuda::for_each_item(height * width, [&](int64_t item) {
    const int64_t row = item / width;
    const int64_t column = item % width;
    const int64_t position = pass.first + pass.direction * (pass.is_down ? row : column);
    const int64_t line = walk.corner + (pass.is_down ? column * walk.right : row * walk.down);
    const int64_t step = pass.is_down ? walk.down : walk.right;
    const Span span = pass.filter.span(position);
    double total = 0;
    for (int64_t input = span.begin; input < span.end; ++input) total += pass.filter.weight(position, input);
    int32_t red = FixedPoint::start;
    int32_t green = FixedPoint::start;
    int32_t blue = FixedPoint::start;
#pragma unroll 1
    for (int64_t input = span.begin; input < span.end; ++input) {
      const int32_t weight = FixedPoint::weight(pass.filter.weight(position, input) / total);
      const uint8_t* const bytes = from + (line + input * step);
      const Colour colour = Colour{bytes[0], bytes[1], bytes[2]}.grey_if(pass.greys_input);
      red += weight * colour.red;
      green += weight * colour.green;
      blue += weight * colour.blue;
    }
    const auto byte = [](int32_t sum) { return static_cast<uint8_t>(FixedPoint::clipped(sum)); };
    const Colour result = Colour{byte(red), byte(green), byte(blue)}.grey_if(pass.greys_output);
    uint8_t* const target = to + item * channels;
    target[0] = result.red;
    if (channels == 1) return;
    target[1] = result.green;
    target[2] = result.blue;
  });
}

}  // namespace

void resample(const ResamplePass& pass, const Tensor& from, const PixelWalk& walk, const Tensor& to) {
  cuda::launch("resize_photo", to.device(), to.size(0) * to.size(1), resample_kernel, pass,
               elements<uint8_t>(from), walk, to.size(0), to.size(1), to.size(2), elements<uint8_t>(to));
}

}  // namespace wick::data
