#include "wick/ops/cpu/winograd.h"

#include <array>

#include "wick/ops/cpu/simd.h"

namespace wick::cpu::winograd {
namespace {

constexpr float a = 0.625F;
constexpr float b = 1.5F;
constexpr float aa = a * a;
constexpr float bb = b * b;

/// G's rows are 1, p and p squared for each point p, over the product of its distances from the others.
constexpr float scale_0 = 1 / (aa * bb);
constexpr float scale_a = 1 / (2 * aa * (aa - bb));
constexpr float scale_b = 1 / (2 * bb * (bb - aa));
constexpr float g_matrix[inputs][3] = {{scale_0, 0, 0},
                                       {scale_a, a* scale_a, aa* scale_a},
                                       {scale_a, -a* scale_a, aa* scale_a},
                                       {scale_b, b* scale_b, bb* scale_b},
                                       {scale_b, -b* scale_b, bb* scale_b},
                                       {0, 0, 1}};

// Each matrix, applied along one axis.

struct BTransposed {
  static constexpr int64_t in = inputs;
  static constexpr int64_t out = inputs;

  template <class V>
  [[gnu::always_inline]] static void apply(const V* x, V* y) {
    const V even_a = x[4] - bb * x[2];
    const V odd_a = x[3] - bb * x[1];
    const V even_b = x[4] - aa * x[2];
    const V odd_b = x[3] - aa * x[1];
    y[0] = x[4] - (aa + bb) * x[2] + aa * bb * x[0];
    y[1] = even_a + a * odd_a;
    y[2] = even_a - a * odd_a;
    y[3] = even_b + b * odd_b;
    y[4] = even_b - b * odd_b;
    y[5] = x[5] - (aa + bb) * x[3] + aa * bb * x[1];
  }
};

struct ATransposed {
  static constexpr int64_t in = inputs;
  static constexpr int64_t out = outputs;

  template <class V>
  [[gnu::always_inline]] static void apply(const V* x, V* y) {
    const V even_a = x[1] + x[2];
    const V odd_a = x[1] - x[2];
    const V even_b = x[3] + x[4];
    const V odd_b = x[3] - x[4];
    y[0] = x[0] + even_a + even_b;
    y[1] = a * odd_a + b * odd_b;
    y[2] = aa * even_a + bb * even_b;
    y[3] = x[5] + a * aa * odd_a + b * bb * odd_b;
  }
};

struct A {
  static constexpr int64_t in = outputs;
  static constexpr int64_t out = inputs;

  template <class V>
  [[gnu::always_inline]] static void apply(const V* x, V* y) {
    const V even_a = x[0] + aa * x[2];
    const V odd_a = x[1] + aa * x[3];
    const V even_b = x[0] + bb * x[2];
    const V odd_b = x[1] + bb * x[3];
    y[0] = x[0];
    y[1] = even_a + a * odd_a;
    y[2] = even_a - a * odd_a;
    y[3] = even_b + b * odd_b;
    y[4] = even_b - b * odd_b;
    y[5] = x[3];
  }
};

struct G {
  template <class V>
  [[gnu::always_inline]] static void apply(const V* x, V* y) {
    const V even_a = scale_a * x[0] + aa * scale_a * x[2];
    const V even_b = scale_b * x[0] + bb * scale_b * x[2];
    y[0] = scale_0 * x[0];
    y[1] = even_a + a * scale_a * x[1];
    y[2] = even_a - a * scale_a * x[1];
    y[3] = even_b + b * scale_b * x[1];
    y[4] = even_b - b * scale_b * x[1];
    y[5] = x[2];
  }
};

struct GTransposed {
  static constexpr int64_t in = inputs;
  static constexpr int64_t out = 3;

  template <class V>
  [[gnu::always_inline]] static void apply(const V* x, V* y) {
    const V even_a = scale_a * (x[1] + x[2]);
    const V even_b = scale_b * (x[3] + x[4]);
    y[0] = scale_0 * x[0] + even_a + even_b;
    y[1] = a * scale_a * (x[1] - x[2]) + b * scale_b * (x[3] - x[4]);
    y[2] = x[5] + aa * even_a + bb * even_b;
  }
};

/// M x M' for a square of vectors. `read(vector, index)` and `write(index, vector)` count row by row.
template <class S, class M, class Read, class Write>
[[gnu::always_inline, gnu::flatten]] inline void apply_twice(const Read& read, const Write& write) {
  typename S::Floats half[M::out][M::in];
#pragma GCC unroll 6
  for (int64_t column = 0; column < M::in; ++column) {
    typename S::Floats x[M::in];
    typename S::Floats y[M::out];
#pragma GCC unroll 6
    for (int64_t row = 0; row < M::in; ++row) read(x[row], row * M::in + column);
    M::apply(x, y);
#pragma GCC unroll 6
    for (int64_t row = 0; row < M::out; ++row) half[row][column] = y[row];
  }
#pragma GCC unroll 6
  for (int64_t row = 0; row < M::out; ++row) {
    typename S::Floats y[M::out];
    M::apply(half[row], y);
#pragma GCC unroll 6
    for (int64_t column = 0; column < M::out; ++column) write(row * M::out + column, y[column]);
  }
}

/// The pixels of one tile after another, as squares of `side`.
template <class T, int64_t side>
class Pixels {
 public:
  using Square = std::array<T*, side * side>;

  /// Pixels beyond the image become `outside`.
  Pixels(const Tiles& tiles, T* outside)
      : data_(elements<T>(tiles.image) + tiles.first_channel),
        outside_(outside),
        channels_(tiles.image.size(1)),
        height_(tiles.image.size(2)),
        width_(tiles.image.size(3)),
        tiling_(tiles.tiling),
        top_(tiles.top),
        left_(tiles.left),
        count_(tiles.span.end - tiles.span.begin),
        image_(tiles.span.begin / tiling_.across / tiling_.down),
        down_(tiles.span.begin / tiling_.across % tiling_.down),
        across_(tiles.span.begin % tiling_.across) {}

  /// Calls `body(index, square, next)` for each tile, so that it can fetch the next one meanwhile.
  template <class Body>
  [[gnu::always_inline, gnu::flatten]] void for_each(const Body& body) {
    Square squares[2];
    take(squares[0]);
    for (int64_t tile = 0; tile < count_; ++tile) {
      const bool is_last = tile + 1 == count_;
      if (!is_last) take(squares[(tile + 1) % 2]);
      body(tile, squares[tile % 2], squares[(is_last ? tile : tile + 1) % 2]);
    }
  }

 private:
  [[gnu::always_inline]] void take(Square& square) {
    for (int64_t i = 0; i < side; ++i) {
      const int64_t row = down_ * outputs - top_ + i;
      for (int64_t j = 0; j < side; ++j) {
        const int64_t column = across_ * outputs - left_ + j;
        const bool is_inside = row >= 0 && row < height_ && column >= 0 && column < width_;
        square[i * side + j] =
            is_inside ? data_ + ((image_ * height_ + row) * width_ + column) * channels_ : outside_;
      }
    }
    if (++across_ < tiling_.across) return;
    across_ = 0;
    if (++down_ < tiling_.down) return;
    down_ = 0;
    ++image_;
  }

  T* data_;
  T* outside_;
  int64_t channels_;
  int64_t height_;
  int64_t width_;
  Tiling tiling_;
  int64_t top_;
  int64_t left_;
  int64_t count_;
  int64_t image_;
  int64_t down_;
  int64_t across_;
};

template <class M, class T>
void transform_tiles(const Tiles& from, const Transformed& to) {
  const std::vector<T> zeros(to.panels.count * to.panels.width, T(0.0F));
  const Pixels<const T, M::in> start(from, zeros.data());
  with_simd([start, to]<class S>(S) {
    auto pixels = start;
    pixels.for_each([&](int64_t tile, const auto& square, const auto& next) {
      for (int64_t panel = 0; panel < to.panels.count; ++panel) {
        for (int64_t j = 0; j < to.panels.width; j += S::lanes) {
          const int64_t channel = panel * to.panels.width + j;
          float* const out = to.panels.data + panel * to.panels.stride + tile * to.panels.width + j;
          apply_twice<S, M>(
              [&](auto& x, int64_t i) {
                S::load(x, square[i] + channel);
                // The first columns of an input tile are the last of its neighbour.
                if (i % M::in >= M::in - outputs) __builtin_prefetch(next[i] + channel);
              },
              [&](int64_t i, const auto& y) { S::store(out + i * to.position_stride, y); });
        }
      }
    });
  });
}

template <class T>
void write_tiles(const Transformed& from, const float* bias, bool accumulate, const Tiles& to) {
  std::vector<T> ignored(from.panels.width, T(0.0F));
  const Pixels<T, outputs> start(to, ignored.data());
  with_simd([=]<class S>(S) {
    auto pixels = start;
    pixels.for_each([&](int64_t tile, const auto& square, const auto& next) {
      for (int64_t j = 0; j < from.panels.width; j += S::lanes) {
        const float* const in = from.panels.data + tile * from.panels.width + j;
        typename S::Floats offset{};
        if (bias != nullptr) S::load(offset, bias + j);
        apply_twice<S, ATransposed>([&](auto& x, int64_t i) { S::load(x, in + i * from.position_stride); },
                                    [&](int64_t i, const auto& y) {
                                      S::store_or_add(square[i] + j, y + offset, accumulate);
                                      __builtin_prefetch(next[i] + j, 1);
                                    });
      }
    });
  });
}

}  // namespace

void transform_inputs(const Tiles& from, const Transformed& to) {
  if (from.image.dtype() == DType::float32) return transform_tiles<BTransposed, float>(from, to);
  transform_tiles<BTransposed, BFloat16>(from, to);
}

void transform_gradients(const Tiles& from, const Transformed& to) {
  if (from.image.dtype() == DType::float32) return transform_tiles<A, float>(from, to);
  transform_tiles<A, BFloat16>(from, to);
}

void write_results(const Transformed& from, const float* bias, bool accumulate, const Tiles& to) {
  if (to.image.dtype() == DType::float32) return write_tiles<float>(from, bias, accumulate, to);
  write_tiles<BFloat16>(from, bias, accumulate, to);
}

void transform_filters(const float* from, int64_t tap_stride, int64_t count, int64_t row,
                       const Transformed& to) {
  with_simd([=, g0 = g_matrix[row][0], g1 = g_matrix[row][1], g2 = g_matrix[row][2]]<class S>(S) {
    for (int64_t j = 0; j < count; j += S::lanes) {
      typename S::Floats x[3];
      typename S::Floats y[inputs];
      for (int64_t column = 0; column < 3; ++column) {
        typename S::Floats w[3];
        for (int64_t r = 0; r < 3; ++r) S::load(w[r], from + (3 * r + column) * tap_stride + j);
        x[column] = g0 * w[0] + g1 * w[1] + g2 * w[2];
      }
      G::apply(x, y);
      for (int64_t column = 0; column < inputs; ++column) S::store(to.at(column) + j, y[column]);
    }
  });
}

void write_filters(const Transformed& from, int64_t filters, int64_t channels, bool accumulate, float* to) {
  with_simd([=]<class S>(S) {
    for (int64_t k = 0; k < filters; ++k) {
      for (int64_t j = 0; j < from.panels.width; j += S::lanes) {
        const float* const in = from.panels.data + k * from.panels.width + j;
        float* const out = to + k * taps * channels + j;
        apply_twice<S, GTransposed>([&](auto& x, int64_t i) { S::load(x, in + i * from.position_stride); },
                                    [&](int64_t i, const auto& y) {
                                      S::store_or_add(out + i * channels, y, accumulate);
                                      if (k + 4 < filters)
                                        __builtin_prefetch(out + (4 * taps + i) * channels, 1);
                                    });
      }
    }
  });
}

}  // namespace wick::cpu::winograd
