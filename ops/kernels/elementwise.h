// Element-wise kernels, and their maths for every back end.
#pragma once

#include <cmath>

#include "wick/tensor/element_types.h"

namespace wick {

enum class UnaryOp : uint8_t {
  abs,
  sign,
  floor,
  ceil,
  round,
  exp,
  log,
  log1p,
  sqrt,
  rsqrt,
  sin,
  cos,
  erf,
  log_sigmoid,
  leaky_relu,
  clamp,
  count
};

struct Unary {
  UnaryOp op;
  double first = 0;   ///< leaky_relu's slope, or clamp's lower bound.
  double second = 0;  ///< clamp's upper bound.
};

enum class BinaryOp : uint8_t { add, sub, mul, div, pow, maximum, minimum, count };
enum class CompareOp : uint8_t { equal, not_equal, less, less_equal, count };

/// Inputs have the shape of `out`, and any strides and types. They are converted to the compute type of
/// `out`, which may be one of them.
struct ElementwiseKernels : KernelFamily {
  static const ElementwiseKernels& cpu();
  static const ElementwiseKernels& cuda();

  /// `out` is floating.
  virtual void unary(Unary function, const Tensor& x, const Tensor& out) const = 0;
  /// `saved` is the result of the function if gradient_uses_result(), else its argument.
  virtual void unary_gradient(Unary function, const Tensor& grad, const Tensor& saved,
                              const Tensor& out) const = 0;
  virtual void binary(BinaryOp op, const Operand& a, const Operand& b, const Tensor& out) const = 0;
  /// Compares in the compute type of `common`; `out` is bool.
  virtual void compare(CompareOp op, DType common, const Operand& a, const Operand& b,
                       const Tensor& out) const = 0;
  virtual void where(const Tensor& condition, const Operand& a, const Operand& b,
                     const Tensor& out) const = 0;
};

constexpr bool gradient_uses_result(UnaryOp op) {
  return op == UnaryOp::exp || op == UnaryOp::sqrt || op == UnaryOp::rsqrt;
}

namespace math {

template <class T>
WICK_HOST_DEVICE T sign(T x) {
  return x > 0 ? T(1) : x < 0 ? T(-1) : T(0);
}

template <class T>
WICK_HOST_DEVICE T sigmoid(T x) {
  return 1 / (1 + std::exp(-x));
}

/// NaN passes through.
template <class T>
WICK_HOST_DEVICE T clamp(T x, T low, T high) {
  const T raised = x < low ? low : x;
  return raised > high ? high : raised;
}

template <class T>
WICK_HOST_DEVICE T unary(UnaryOp op, T x, T first, T second) {
  switch (op) {
    case UnaryOp::abs: return std::abs(x);
    case UnaryOp::sign: return sign(x);
    case UnaryOp::floor: return std::floor(x);
    case UnaryOp::ceil: return std::ceil(x);
    case UnaryOp::round: return std::rint(x);
    case UnaryOp::exp: return std::exp(x);
    case UnaryOp::log: return std::log(x);
    case UnaryOp::log1p: return std::log1p(x);
    case UnaryOp::sqrt: return std::sqrt(x);
    case UnaryOp::rsqrt: return 1 / std::sqrt(x);
    case UnaryOp::sin: return std::sin(x);
    case UnaryOp::cos: return std::cos(x);
    case UnaryOp::erf: return std::erf(x);
    case UnaryOp::log_sigmoid: return (x > 0 ? 0 : x) - std::log1p(std::exp(-std::abs(x)));
    case UnaryOp::leaky_relu: return x > 0 ? x : x * first;
    default: return math::clamp(x, first, second);
  }
}

template <class T>
WICK_HOST_DEVICE T unary_gradient(UnaryOp op, T grad, T saved, T first, T second) {
  const T x = saved;
  const T y = saved;
  switch (op) {
    case UnaryOp::abs: return grad * sign(x);
    case UnaryOp::exp: return grad * y;
    case UnaryOp::log: return grad / x;
    case UnaryOp::log1p: return grad / (1 + x);
    case UnaryOp::sqrt: return grad / (2 * y);
    case UnaryOp::rsqrt: return T(-0.5) * grad * y * y * y;
    case UnaryOp::sin: return grad * std::cos(x);
    case UnaryOp::cos: return -grad * std::sin(x);
    case UnaryOp::erf: return grad * T(M_2_SQRTPI) * std::exp(-x * x);
    case UnaryOp::log_sigmoid: return grad * sigmoid(-x);
    case UnaryOp::leaky_relu: return x > 0 ? grad : grad * first;
    case UnaryOp::clamp: return x >= first && x <= second ? grad : 0;
    default: return 0;  // sign, floor, ceil and round are flat.
  }
}

/// A negative exponent leaves 0 unless the base is 1 or -1.
WICK_HOST_DEVICE inline int64_t integer_pow(int64_t base, int64_t exponent) {
  if (exponent < 0 && base != 1 && base != -1) return 0;
  uint64_t result = 1;
  auto power = static_cast<uint64_t>(base);
  for (auto bits = static_cast<uint64_t>(exponent); bits != 0; bits >>= 1U, power *= power) {
    if ((bits & 1U) != 0) result *= power;
  }
  return static_cast<int64_t>(result);
}

template <class T>
WICK_HOST_DEVICE bool is_nan(T x) {
  if constexpr (std::is_integral_v<T>) {
    return false;
  } else {
    return std::isnan(x);
  }
}

template <class T>
WICK_HOST_DEVICE T binary(BinaryOp op, T a, T b) {
  using W = Wrapping<T>;
  switch (op) {
    case BinaryOp::add: return static_cast<T>(static_cast<W>(a) + static_cast<W>(b));
    case BinaryOp::sub: return static_cast<T>(static_cast<W>(a) - static_cast<W>(b));
    case BinaryOp::mul: return static_cast<T>(static_cast<W>(a) * static_cast<W>(b));
    case BinaryOp::maximum: return a > b || is_nan(a) ? a : b;
    case BinaryOp::minimum: return a < b || is_nan(a) ? a : b;
    default:
      if constexpr (std::is_integral_v<T>) {
        return integer_pow(a, b);  // Division is never done in integers.
      } else {
        return op == BinaryOp::div ? a / b : std::pow(a, b);
      }
  }
}

template <class T>
WICK_HOST_DEVICE bool compare(CompareOp op, T a, T b) {
  switch (op) {
    case CompareOp::equal: return a == b;
    case CompareOp::not_equal: return a != b;
    case CompareOp::less: return a < b;
    default: return a <= b;
  }
}

}  // namespace math
}  // namespace wick
