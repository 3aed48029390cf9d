// Average pooling, adaptive average pooling and resizing share their kernels: in each, an output
// pixel is a weighted sum over a rectangle, and a weight is the product of one for the row and one for the
// column.
#pragma once

#include "wick/ops/kernels/window.h"

namespace wick {

/// The spans and weights along one axis.
struct ResampleAxis {
  enum class Kind : uint8_t { average, average_with_padding, adaptive, nearest, linear, linear_aligned };
  Kind kind;
  /// Only the averages use more of it than `in` and `out`.
  Window window;
  /// In resizing, the inputs to one output, if a scale factor says so; 0 stands for `in / out`.
  double step = 0;

  /// The inputs of output `position`. Neither end ever moves back as the position grows.
  /// T is the compute type: PyTorch places its samples with that precision.
  template <class T>
  WICK_HOST_DEVICE Span span(int64_t position) const {
    if (kind == Kind::adaptive) {
      return {position * window.in / window.out, ceil_div((position + 1) * window.in, window.out)};
    }
    if (kind == Kind::average || kind == Kind::average_with_padding) {
      const int64_t first = window.source(position, 0);
      return {first < 0 ? 0 : first, at_most(first + window.kernel, window.in)};
    }
    if (window.in == window.out) return {position, position + 1};
    const int64_t below = at_most(static_cast<int64_t>(sample_point<T>(position)), window.in - 1);
    return {below, at_most(below + (is_linear() ? 2 : 1), window.in)};
  }

  /// `inputs` is span(position), and `input` lies in it.
  template <class T>
  WICK_HOST_DEVICE T weight(int64_t position, Span inputs, int64_t input) const {
    const int64_t length = inputs.end - inputs.begin;
    if (kind == Kind::average_with_padding) {
      const int64_t first = window.source(position, 0);
      return 1 / static_cast<T>(at_most(first + window.kernel, window.in + window.padding) - first);
    }
    if (!is_linear() || length == 1) return 1 / static_cast<T>(length);
    const T fraction = sample_point<T>(position) - static_cast<T>(inputs.begin);
    return input == inputs.begin ? 1 - fraction : fraction;
  }

 private:
  WICK_HOST_DEVICE static int64_t at_most(int64_t value, int64_t limit) {
    return value < limit ? value : limit;
  }
  WICK_HOST_DEVICE bool is_linear() const { return kind == Kind::linear || kind == Kind::linear_aligned; }

  template <class T>
  WICK_HOST_DEVICE T sample_point(int64_t position) const {
    if (kind == Kind::linear_aligned) {
      return window.out > 1
                 ? static_cast<T>(window.in - 1) / static_cast<T>(window.out - 1) * static_cast<T>(position)
                 : 0;
    }
    const T scale = step > 0 ? static_cast<T>(step) : static_cast<T>(window.in) / static_cast<T>(window.out);
    // PyTorch rounds this one to float32 in every type.
    if (kind == Kind::nearest) return static_cast<float>(scale * static_cast<T>(position));
    const T point = scale * (static_cast<T>(position) + T(0.5)) - T(0.5);
    return point < 0 ? 0 : point;
  }
};

/// Tensors are dense, channels-last [N, C, H, W], of one floating type.
struct ResampleKernels : KernelFamily {
  static const ResampleKernels& cpu();
  static const ResampleKernels& cuda();
  static const ResampleKernels* cudnn(const Tensor& x, const ResampleAxis& rows, const ResampleAxis& columns);

  virtual void forward(const ResampleAxis& rows, const ResampleAxis& columns, const Tensor& x,
                       const Tensor& y) const = 0;
  virtual void backward(const ResampleAxis& rows, const ResampleAxis& columns, const Tensor& grad,
                        const Tensor& out) const = 0;
};

}  // namespace wick
