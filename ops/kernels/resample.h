// Average pooling, adaptive average pooling and resizing share their kernels: in each, an output
// pixel is a weighted sum over a rectangle, and a weight is the product of one for the row and one for the
// column.
#pragma once

#include "wick/ops/kernels/window.h"

namespace wick {

/// The spans and weights along one axis.
struct ResampleAxis {
  enum class Kind : uint8_t {
    average,
    average_with_padding,
    adaptive,
    nearest,
    linear,
    linear_aligned,
    linear_antialiased,
    cubic,
    cubic_aligned,
    cubic_antialiased,
  };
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
      return inside(first, first + window.kernel);
    }
    if (is_cubic()) {
      const int64_t below = pixel_below(sample_point<T>(position));
      return inside(below - 1, below + 3);
    }
    if (window.in == window.out) return {position, position + 1};
    if (is_antialiased()) {
      const T reach = filter_width<T>() * (kind == Kind::cubic_antialiased ? 2 : 1);
      const T after = sample_point<T>(position) + 1;
      return inside(static_cast<int64_t>(after - reach), static_cast<int64_t>(after + reach));
    }
    const int64_t below = pixel_below(sample_point<T>(position));
    return inside(below, below + (is_linear() ? 2 : 1));
  }

  /// `inputs` is span(position), and `input` lies in it. The result has yet to be multiplied by normalizer().
  template <class T>
  WICK_HOST_DEVICE T weight(int64_t position, Span inputs, int64_t input) const {
    const int64_t length = inputs.end - inputs.begin;
    if (kind == Kind::average_with_padding) {
      const int64_t first = window.source(position, 0);
      return 1 / static_cast<T>(at_most(first + window.kernel, window.in + window.padding) - first);
    }
    if (kind == Kind::average || kind == Kind::adaptive || length == 1) return 1 / static_cast<T>(length);
    const T point = sample_point<T>(position);
    if (is_antialiased()) return filter(point, input);
    if (is_cubic()) return cubic_weight(point, input);
    const T fraction = point - static_cast<T>(inputs.begin);
    return input == inputs.begin ? 1 - fraction : fraction;
  }

  /// The factor that makes an antialiasing filter's weights add up to 1. For the other kinds it is 1.
  template <class T>
  WICK_HOST_DEVICE T normalizer(int64_t position, Span inputs) const {
    if (!is_antialiased() || inputs.end - inputs.begin == 1) return 1;
    const T point = sample_point<T>(position);
    T total = 0;
    for (int64_t input = inputs.begin; input < inputs.end; ++input) total += filter(point, input);
    return 1 / total;
  }

 private:
  WICK_HOST_DEVICE static int64_t at_most(int64_t value, int64_t limit) {
    return value < limit ? value : limit;
  }
  WICK_HOST_DEVICE Span inside(int64_t begin, int64_t end) const {
    return {begin < 0 ? 0 : begin, at_most(end, window.in)};
  }
  WICK_HOST_DEVICE bool is_linear() const { return kind == Kind::linear || kind == Kind::linear_aligned; }
  WICK_HOST_DEVICE bool is_cubic() const { return kind == Kind::cubic || kind == Kind::cubic_aligned; }
  WICK_HOST_DEVICE bool is_antialiased() const {
    return kind == Kind::linear_antialiased || kind == Kind::cubic_antialiased;
  }

  template <class T>
  WICK_HOST_DEVICE T scale() const {
    return step > 0 ? static_cast<T>(step) : static_cast<T>(window.in) / static_cast<T>(window.out);
  }

  /// It is never below -0.5.
  template <class T>
  WICK_HOST_DEVICE T sample_point(int64_t position) const {
    if (kind == Kind::linear_aligned || kind == Kind::cubic_aligned) {
      return window.out > 1
                 ? static_cast<T>(window.in - 1) / static_cast<T>(window.out - 1) * static_cast<T>(position)
                 : 0;
    }
    // PyTorch rounds this one to float32 in every type.
    if (kind == Kind::nearest) return static_cast<float>(scale<T>() * static_cast<T>(position));
    const T point = scale<T>() * (static_cast<T>(position) + T(0.5)) - T(0.5);
    return kind == Kind::linear && point < 0 ? 0 : point;
  }

  template <class T>
  WICK_HOST_DEVICE int64_t pixel_below(T point) const {
    return point < 0 ? -1 : at_most(static_cast<int64_t>(point), window.in - 1);
  }

  /// Keys's cubic, whose slope at a distance of 1 is `a`.
  template <class T>
  WICK_HOST_DEVICE static T keys_cubic(T offset, T a) {
    const T d = offset < 0 ? -offset : offset;
    if (d < 1) return 1 + d * d * ((a + 2) * d - (a + 3));
    return d < 2 ? a * (d - 1) * (d - 2) * (d - 2) : 0;
  }

  /// A pixel at the edge also takes the weights of the taps beyond it.
  template <class T>
  WICK_HOST_DEVICE T cubic_weight(T point, int64_t input) const {
    const int64_t below = pixel_below(point);
    const int64_t last = input == window.in - 1 ? below + 2 : input;
    T sum = 0;
    for (int64_t tap = input == 0 ? below - 1 : input; tap <= last; ++tap)
      sum += keys_cubic(static_cast<T>(tap) - point, T(-0.75));
    return sum;
  }

  template <class T>
  WICK_HOST_DEVICE T filter_width() const {
    return scale<T>() > 1 ? scale<T>() : 1;
  }

  template <class T>
  WICK_HOST_DEVICE T filter(T point, int64_t input) const {
    const T offset = (static_cast<T>(input) - point) / filter_width<T>();
    if (kind == Kind::cubic_antialiased) return keys_cubic(offset, T(-0.5));
    const T distance = offset < 0 ? -offset : offset;
    return distance < 1 ? 1 - distance : 0;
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
