#include "wick/ops/cpu/winograd.h"

#include <array>

#include "wick/ops/cpu/simd.h"
#include "wick/ops/cpu/winograd_matrices.h"

namespace wick::cpu::winograd {
namespace {

/// Calls `body.operator()<outputs>()`.
template <class Body>
void visit_size(const Tiling& tiling, const Body& body) {
  if (tiling.outputs == small_tile) return body.template operator()<small_tile>();
  body.template operator()<large_tile>();
}

/// Calls `body.operator()<outputs, T>()`.
template <class Body>
void visit_size_and_type(const Tiles& tiles, const Body& body) {
  if (tiles.image.dtype() == DType::float32) return body.template operator()<small_tile, float>();
  visit_size(tiles.tiling, [&]<int64_t outputs>() { body.template operator()<outputs, BFloat16>(); });
}

/// M x M' for a square of vectors. `read(vector, index)` and `write(index, vector)` count row by row.
template <class S, class M, class Read, class Write>
[[gnu::always_inline, gnu::flatten]] inline void apply_twice(const Read& read, const Write& write) {
  typename S::Floats half[M::out][M::in];
#pragma GCC unroll 8
  for (int64_t column = 0; column < M::in; ++column) {
    typename S::Floats x[M::in];
    typename S::Floats y[M::out];
#pragma GCC unroll 8
    for (int64_t row = 0; row < M::in; ++row) read(x[row], row * M::in + column);
    M::apply(x, y);
#pragma GCC unroll 8
    for (int64_t row = 0; row < M::out; ++row) half[row][column] = y[row];
  }
#pragma GCC unroll 8
  for (int64_t row = 0; row < M::out; ++row) {
    typename S::Floats y[M::out];
    M::apply(half[row], y);
#pragma GCC unroll 8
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
      const int64_t row = down_ * tiling_.outputs - top_ + i;
      for (int64_t j = 0; j < side; ++j) {
        const int64_t column = across_ * tiling_.outputs - left_ + j;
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

template <int64_t outputs, class M, class T>
void transform_tiles(const Tiles& from, const Transformed& to) {
  const std::vector<T> zeros(to.panels.count * to.panels.width, T(0.0F));
  const Pixels<const T, M::in> start(from, zeros.data());
  with_wide_simd([start, to]<class S>(S) {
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

template <int64_t outputs, class T>
void write_tiles(const Transformed& from, const float* bias, bool accumulate, const Tiles& to) {
  std::vector<T> ignored(from.panels.width, T(0.0F));
  const Pixels<T, outputs> start(to, ignored.data());
  with_wide_simd([=]<class S>(S) {
    auto pixels = start;
    pixels.for_each([&](int64_t tile, const auto& square, const auto& next) {
      for (int64_t j = 0; j < from.panels.width; j += S::lanes) {
        const float* const in = from.panels.data + tile * from.panels.width + j;
        typename S::Floats offset{};
        if (bias != nullptr) S::load(offset, bias + j);
        apply_twice<S, Transposed<A<outputs>>>(
            [&](auto& x, int64_t i) { S::load(x, in + i * from.position_stride); },
            [&](int64_t i, const auto& y) {
              S::store_or_add(square[i] + j, y + offset, accumulate);
              __builtin_prefetch(next[i] + j, 1);
            });
      }
    });
  });
}

template <int64_t outputs>
void transform_filter_row(const float* from, int64_t tap_stride, int64_t count, int64_t row,
                          const Transformed& to) {
  with_wide_simd([=, g = Points<outputs>::g[row]]<class S>(S) {
    for (int64_t j = 0; j < count; j += S::lanes) {
      typename S::Floats x[3];
      typename S::Floats y[G<outputs>::out];
      for (int64_t column = 0; column < 3; ++column) {
        typename S::Floats w[3];
        for (int64_t r = 0; r < 3; ++r) S::load(w[r], from + (3 * r + column) * tap_stride + j);
        x[column] = g[0] * w[0] + g[1] * w[1] + g[2] * w[2];
      }
      G<outputs>::apply(x, y);
      for (int64_t column = 0; column < G<outputs>::out; ++column) S::store(to.at(column) + j, y[column]);
    }
  });
}

template <int64_t outputs>
void write_filter_panel(const Transformed& from, int64_t filters, int64_t channels, bool accumulate,
                        float* to) {
  with_wide_simd([=]<class S>(S) {
    for (int64_t k = 0; k < filters; ++k) {
      for (int64_t j = 0; j < from.panels.width; j += S::lanes) {
        const float* const in = from.panels.data + k * from.panels.width + j;
        float* const out = to + k * taps * channels + j;
        apply_twice<S, Transposed<G<outputs>>>(
            [&](auto& x, int64_t i) { S::load(x, in + i * from.position_stride); },
            [&](int64_t i, const auto& y) {
              S::store_or_add(out + i * channels, y, accumulate);
              if (k + 4 < filters) __builtin_prefetch(out + (4 * taps + i) * channels, 1);
            });
      }
    }
  });
}

}  // namespace

void transform_inputs(const Tiles& from, const Transformed& to) {
  visit_size_and_type(
      from, [&]<int64_t outputs, class T>() { transform_tiles<outputs, BTransposed<outputs>, T>(from, to); });
}

void transform_gradients(const Tiles& from, const Transformed& to) {
  visit_size_and_type(from,
                      [&]<int64_t outputs, class T>() { transform_tiles<outputs, A<outputs>, T>(from, to); });
}

void write_results(const Transformed& from, const float* bias, bool accumulate, const Tiles& to) {
  visit_size_and_type(
      to, [&]<int64_t outputs, class T>() { write_tiles<outputs, T>(from, bias, accumulate, to); });
}

void transform_filters(const Tiling& tiling, const float* from, int64_t tap_stride, int64_t count,
                       int64_t row, const Transformed& to) {
  visit_size(tiling,
             [&]<int64_t outputs>() { transform_filter_row<outputs>(from, tap_stride, count, row, to); });
}

void write_filters(const Tiling& tiling, const Transformed& from, int64_t filters, int64_t channels,
                   bool accumulate, float* to) {
  visit_size(tiling, [&]<int64_t outputs>() {
    write_filter_panel<outputs>(from, filters, channels, accumulate, to);
  });
}

}  // namespace wick::cpu::winograd
