// The matrices of Winograd's F(m, 3), each applied to a few vectors along one axis. They evaluate polynomials
// at 0, at infinity and at pairs of points ±p, whose symmetry lets even and odd terms be summed once.
#pragma once

#include <array>
#include <cstdint>

namespace wick::cpu::winograd {

template <int64_t outputs>
struct Points {
  static constexpr int64_t pairs = outputs / 2;
  static constexpr int64_t inputs = outputs + 2;
  using Table = std::array<std::array<float, inputs>, pairs + 1>;

  /// For F(4, 3), these round less than the usual 1 and 2.
  static constexpr double point(int64_t i) {
    return outputs == 4 ? std::array{0.625, 1.5}[i] : std::array{0.5, 1.0, 2.0}[i];
  }

  /// [i][k] is point i to the power of k.
  static constexpr Table powers = [] {
    Table table{};
    for (int64_t i = 0; i < pairs; ++i) {
      double power = 1;
      for (int64_t k = 0; k < inputs; ++k, power *= point(i)) table[i][k] = static_cast<float>(power);
    }
    return table;
  }();

  /// [i] is the coefficients of the product of z - p p over all points p but the i-th. [pairs] leaves out
  /// none.
  static constexpr Table others = [] {
    Table table{};
    for (int64_t i = 0; i <= pairs; ++i) {
      table[i][0] = 1;
      for (int64_t j = 0; j < pairs; ++j) {
        for (int64_t k = pairs; j != i && k >= 0; --k)
          table[i][k] = static_cast<float>((k > 0 ? table[i][k - 1] : 0) - point(j) * point(j) * table[i][k]);
      }
    }
    return table;
  }();

  /// A row of G is 1, p and p p, over the product of p's distances from the other points.
  static constexpr std::array<std::array<float, 3>, inputs> g = [] {
    std::array<std::array<float, 3>, inputs> rows{};
    rows[0][0] = 1 / others[pairs][0];
    rows[inputs - 1][2] = 1;
    for (int64_t row = 1; row < inputs - 1; ++row) {
      const int64_t i = (row - 1) / 2;
      const double p = row % 2 == 1 ? point(i) : -point(i);
      double distances = 2 * p * p;
      for (int64_t j = 0; j < pairs; ++j) distances *= j == i ? 1 : p * p - point(j) * point(j);
      rows[row] = {static_cast<float>(1 / distances), static_cast<float>(p / distances),
                   static_cast<float>(p * p / distances)};
    }
    return rows;
  }();
};

template <int64_t outputs>
struct BTransposed {
  using P = Points<outputs>;
  static constexpr int64_t in = P::inputs;
  static constexpr int64_t out = P::inputs;

  template <class V>
  [[gnu::always_inline]] static void apply(const V* x, V* y) {
    constexpr int64_t n = P::pairs;
    y[0] = x[2 * n];
    y[out - 1] = x[2 * n + 1];
#pragma GCC unroll 3
    for (int64_t i = 0; i < n; ++i) {
      y[0] += P::others[n][i] * x[2 * i];
      y[out - 1] += P::others[n][i] * x[2 * i + 1];
      V even = x[2 * n];
      V odd = x[2 * n - 1];
#pragma GCC unroll 2
      for (int64_t k = 0; k < n - 1; ++k) {
        even += P::others[i][k] * x[2 * k + 2];
        odd += P::others[i][k] * x[2 * k + 1];
      }
      y[2 * i + 1] = even + P::powers[i][1] * odd;
      y[2 * i + 2] = even - P::powers[i][1] * odd;
    }
  }
};

/// The rows of A are the powers of each point. Those of G are the first three, scaled.
template <int64_t outputs, bool is_g>
struct Evaluation {
  using P = Points<outputs>;
  static constexpr int64_t in = is_g ? 3 : outputs;
  static constexpr int64_t out = P::inputs;

  static constexpr float at_zero = is_g ? P::g[0][0] : 1;
  [[gnu::always_inline]] static float at_pair(int64_t i, int64_t k) {
    return is_g ? P::g[2 * i + 1][k] : P::powers[i][k];
  }

  template <class V>
  [[gnu::always_inline]] static void apply(const V* x, V* y) {
    y[0] = at_zero * x[0];
    y[out - 1] = x[in - 1];
#pragma GCC unroll 3
    for (int64_t i = 0; i < P::pairs; ++i) {
      V parts[2] = {at_pair(i, 0) * x[0], at_pair(i, 1) * x[1]};
#pragma GCC unroll 4
      for (int64_t k = 2; k < in; ++k) parts[k % 2] += at_pair(i, k) * x[k];
      y[2 * i + 1] = parts[0] + parts[1];
      y[2 * i + 2] = parts[0] - parts[1];
    }
  }
};

template <int64_t outputs>
using A = Evaluation<outputs, false>;
template <int64_t outputs>
using G = Evaluation<outputs, true>;

/// The transpose of A or G.
template <class M>
struct Transposed {
  static constexpr int64_t in = M::out;
  static constexpr int64_t out = M::in;

  template <class V>
  [[gnu::always_inline]] static void apply(const V* x, V* y) {
    y[0] = M::at_zero * x[0];
    y[out - 1] = x[in - 1];
#pragma GCC unroll 3
    for (int64_t i = 0; i < M::P::pairs; ++i) {
      const V parts[2] = {x[2 * i + 1] + x[2 * i + 2], x[2 * i + 1] - x[2 * i + 2]};
#pragma GCC unroll 6
      for (int64_t k = 0; k < out; ++k) {
        const V term = M::at_pair(i, k) * parts[k % 2];
        y[k] = i == 0 && k > 0 && k < out - 1 ? term : y[k] + term;
      }
    }
  }
};

}  // namespace wick::cpu::winograd
