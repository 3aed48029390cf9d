// Max pooling on the CPU, vectorised across channels.
#include "wick/ops/kernels/max_pool.h"

#include <cmath>
#include <limits>

#include "wick/ops/cpu/pixels.h"
#include "wick/tensor/element_types.h"
#include "wick/tensor/view.h"

namespace wick {
namespace {

constexpr int32_t no_choice = -1;

/// Links are labelled with their share of the tap's row-major number, `unit` for each step along the axis.
cpu::Links<int32_t> link(const Window& window, int64_t unit, bool by_input) {
  cpu::Links<int32_t> links(by_input ? window.in : window.out);
  for (int64_t out = 0; out < window.out; ++out) {
    const Span taps = window.taps_inside(out);
    for (int64_t tap = taps.begin; tap < taps.end; ++tap) {
      const int64_t in = window.source(out, tap);
      links[by_input ? in : out].push_back({by_input ? out : in, static_cast<int32_t>(tap * unit)});
    }
  }
  return links;
}

template <class T, bool has_bytes = false, class Body>
void for_each_pixel(const PoolShape& shape, bool by_input, const Tensor& source, const Tensor& target,
                    const Body& body) {
  cpu::for_each_pixel<T, has_bytes>(link(shape.rows, shape.columns.kernel, by_input),
                                    link(shape.columns, 1, by_input), std::plus(), source, target, body);
}

/// Whether the windows are whole squares of 2 x 2 that touch, as most are.
bool halves(const PoolShape& shape) {
  const auto is_halved = [](const Window& axis) {
    return axis.kernel == 2 && axis.stride == 2 && axis.padding == 0 && axis.dilation == 1 &&
           axis.out == axis.in / 2;
  };
  return is_halved(shape.rows) && is_halved(shape.columns);
}

/// As for_each_pixel() over `pooled`, for a shape that halves(), whose taps need no tables.
template <class T, class Body>
void for_each_square(const Tensor& whole, const Tensor& pooled, const Body& body) {
  const int64_t channels = pooled.size(1);
  const int64_t height = pooled.size(2);
  const int64_t width = pooled.size(3);
  const int64_t line = whole.size(3) * channels;
  if (pooled.numel() == 0) return;
  const int64_t distance = cpu::distance_by_lines(2 * line * sizeof(T));
  const auto lines = [=, image = whole.size(2) * line, large = elements<T>(whole),
                      small = elements<T>(pooled)](int64_t first, int64_t last) {
    for (int64_t row = first; row < last; ++row) {
      const int64_t top = row / height * image + row % height * 2 * line;
      for (int64_t column = 0; column < width; ++column) {
        cpu::for_each_channel_group(channels, [&](int64_t c, auto lanes) {
          const int64_t out = (row * width + column) * channels + c;
          cpu::prefetch(small + out, lanes * sizeof(T));
          body(out, lanes, [&](const auto& visit) {
#pragma GCC unroll 4
            for (int32_t tap = 0; tap < 4; ++tap) {
              const int64_t in = top + tap / 2 * line + (2 * column + tap % 2) * channels + c;
              cpu::prefetch(large + in, lanes * sizeof(T), distance);
              visit(tap, in);
            }
          });
        });
      }
    }
  };
  cpu::parallel_vectorized(pooled.size(0) * height, 5 * width * channels, lines);
}

template <class T, class Choice>
void pool(const PoolShape& shape, bool relu, const Tensor& input, const Tensor& output, Choice* choices) {
  using C = Compute<T>;
  // With a ReLU, 0 is the value to beat and holds no gradient. Without one, the first tap wins even at -inf.
  const C lowest = relu ? 0 : -std::numeric_limits<C>::infinity();
  const auto pixel = [=, x = elements<T>(input), y = elements<T>(output)](int64_t out, auto lanes,
                                                                          const auto& for_each_tap) {
    constexpr int64_t count = lanes;
    std::array<C, count> best;
    std::array<int32_t, count> winner;
    best.fill(lowest);
    winner.fill(no_choice);
    int32_t first_tap = no_choice;
    for_each_tap([&](int32_t tap, int64_t in) {
      if (first_tap == no_choice && !relu) first_tap = tap;
#pragma omp simd
      for (int64_t i = 0; i < count; ++i) {
        const C value = x[in + i];
        const bool wins = value > best[i] || std::isnan(value);
        best[i] = wins ? value : best[i];
        winner[i] = wins ? tap : winner[i];
      }
    });
#pragma omp simd
    for (int64_t i = 0; i < count; ++i) y[out + i] = convert<T>(best[i]);
    if (choices == nullptr) return;
#pragma omp simd
    for (int64_t i = 0; i < count; ++i)
      choices[out + i] = static_cast<Choice>(winner[i] > first_tap ? winner[i] : first_tap);
  };
  if constexpr (sizeof(T) <= sizeof(float) && sizeof(Choice) == 1) {
    if (halves(shape)) return for_each_square<T>(input, output, pixel);
  }
  for_each_pixel<T>(shape, false, input, output, pixel);
}

/// For a shape that halves(). An input pixel has one term at most, and so only the bits are chosen.
template <class Bits>
void unpool_squares(const Tensor& gradient, const uint8_t* choices, const Tensor& output) {
  const auto pixel = [=, grad = elements<Bits>(gradient), result = elements<Bits>(output)](
                         int64_t out, auto lanes, const auto& for_each_tap) {
    constexpr int64_t count = lanes;
    for_each_tap([&](int32_t tap, int64_t in) {
#pragma omp simd
      for (int64_t i = 0; i < count; ++i)
        result[in + i] = grad[out + i] & -static_cast<Bits>(choices[out + i] == static_cast<uint8_t>(tap));
    });
  };
  for_each_square<Bits>(output, gradient, pixel);
  // No window covers the end of an odd side.
  for (const int64_t dim : {2, 3}) {
    if (const int64_t side = output.size(dim); side % 2 != 0)
      view::slice(output, dim, side - 1, side).zero_();
  }
}

/// Each input pixel collects from the windows over it, so the result is written once and never zeroed.
template <class T, class Choice>
void unpool(const PoolShape& shape, const Tensor& gradient, const Choice* choices, const Tensor& output) {
  using C = Compute<T>;
  const auto pixel = [=, grad = elements<T>(gradient), result = elements<T>(output)](
                         int64_t in, auto lanes, const auto& for_each_tap) {
    constexpr int64_t count = lanes;
    std::array<C, count> sum{};
    for_each_tap([&](int32_t tap, int64_t out) {
#pragma omp simd
      for (int64_t i = 0; i < count; ++i) {
        const C g = grad[out + i];
        sum[i] += choices[out + i] == static_cast<Choice>(tap) ? g : 0;
      }
    });
#pragma omp simd
    for (int64_t i = 0; i < count; ++i) result[in + i] = convert<T>(sum[i]);
  };
  for_each_pixel<T, sizeof(T) <= sizeof(float) && sizeof(Choice) == 1>(shape, true, gradient, output, pixel);
}

struct CpuMaxPool final : MaxPoolKernels {
  void forward(const PoolShape& shape, bool relu, const Tensor& x, const Tensor& y,
               const Tensor& choices) const override {
    visit_floating(x.dtype(), [&]<class T>() {
      if (shape.choice_dtype() == DType::uint8) return pool<T>(shape, relu, x, y, elements<uint8_t>(choices));
      pool<T>(shape, relu, x, y, elements<int64_t>(choices));
    });
  }

  void backward(const PoolShape& shape, const Tensor& grad, const PoolTrace& trace,
                const Tensor& out) const override {
    if (halves(shape)) {
      const uint8_t* const choices = elements<uint8_t>(trace.choices);
      if (grad.dtype() == DType::bfloat16) return unpool_squares<uint16_t>(grad, choices, out);
      if (grad.dtype() == DType::float32) return unpool_squares<uint32_t>(grad, choices, out);
    }
    visit_floating(grad.dtype(), [&]<class T>() {
      if (shape.choice_dtype() == DType::uint8)
        return unpool<T>(shape, grad, elements<uint8_t>(trace.choices), out);
      unpool<T>(shape, grad, elements<int64_t>(trace.choices), out);
    });
  }
};

}  // namespace

const MaxPoolKernels& MaxPoolKernels::cpu() { return instance<CpuMaxPool>; }

}  // namespace wick
