// The CPU's float32 forms of the activations that need exp, erf or tanh. They are plain arithmetic, so every
// compiler vectorises them without a maths library, and a gradient needs only one exponential.
#pragma once

#include <bit>

#include "wick/ops/kernels/activation.h"

namespace wick::cpu {

/// c0 + c1 x + c2 x^2 and so on.
template <class... Rest>
float polynomial(float x, float c0, Rest... rest) {
  if constexpr (sizeof...(rest) == 0) {
    return c0;
  } else {
    return c0 + x * polynomial(x, rest...);
  }
}

/// exp(x) for x <= 0 or NaN. A result that would be subnormal is 0.
inline float decay(float x) {
  // x = n ln 2 + r. Adding `rounder` leaves the integer n in the low bits, from where it goes to an exponent.
  constexpr float rounder = 0x1.8p23F;
  const float rounded = x * static_cast<float>(M_LOG2E) + rounder;
  const float n = rounded - rounder;
  const auto two_to_n = std::bit_cast<float>((std::bit_cast<uint32_t>(rounded) + 127) << 23U);
  // The first part of ln 2 is so short that its product with n is exact.
  constexpr float ln2_head = 0x1.62ep-1F;
  const float r = x - n * ln2_head - n * static_cast<float>(M_LN2 - ln2_head);
  // This is a minimax fit for |r| <= ln 2 / 2, with a relative error of 3e-9.
  const float exp_r =
      polynomial(r, 1.0F, 1.0F, 0.49999994F, 0.166665211F, 0.041668389F, 0.00836872868F, 0.00138146442F);
  return x < -87 ? 0 : exp_r * two_to_n;
}

/// 1 + exp(-x), in half the steps of logistic_gate(). It is infinite below -88.4, and some number for NaN.
/// With -x / ln 2 = n + r, n is held to -127 to 128, whose exponents are those of 0 and infinity.
struct LogisticDenominator {
  // The bounds are applied to the bits, since GCC would compile each outcome of a comparison apart.
  static constexpr auto lowest = std::bit_cast<uint32_t>(-88.7F);
  static constexpr auto highest = std::bit_cast<int32_t>(88.0F);
  static constexpr auto factor = static_cast<float>(-M_LOG2E);
  static constexpr float rounder = 0x1.8p23F + 127;
  /// A minimax fit of 2^r for |r| <= 1 / 2, from the highest power down. Its relative error is 1e-7.
  static constexpr float fit[] = {0.00132647494F, 0.00967152044F, 0.0555073358F,
                                  0.240222424F,   0.693147004F,   1.0F};

  static float of(float x) {
    const uint32_t bits = std::bit_cast<uint32_t>(x);
    const auto above = static_cast<int32_t>(bits < lowest ? bits : lowest);
    const auto within = std::bit_cast<float>(above < highest ? above : highest);
    const float rounded = within * factor + rounder;
    const float r = within * factor - (rounded - rounder);
    return polynomial(r, fit[5], fit[4], fit[3], fit[2], fit[1], fit[0]) *
               std::bit_cast<float>(std::bit_cast<uint32_t>(rounded) << 23U) +
           1;
  }
};

/// A distribution function and its derivative at one place.
struct Gate {
  float value;
  float slope;
};

inline Gate logistic_gate(float x) {
  const float small = decay(-std::abs(x));
  const float tail = small / (1 + small);
  return {x < 0 ? tail : 1 - tail, tail * (1 - tail)};
}

inline Gate normal_gate(float x) {
  // Beyond this the bell is 0, and an infinite distance would make NaN of the quotient.
  constexpr float farthest = 14;
  const float distance = std::abs(x) > farthest ? farthest : std::abs(x);
  const float bell = decay(-0.5F * distance * distance);
  // The tail over the bell is smooth in this quotient. The minimax fit leaves the tail within 6e-9.
  const float tail =
      bell * polynomial(distance / (distance + 3), 0.5F, -1.19682765F, 1.0532155F, -0.28801015F, -0.15032503F,
                        0.0253126696F, 0.100720905F, -0.0440608449F);
  return {x < 0 ? tail : 1 - tail, bell * static_cast<float>(formula::sqrt_2_over_pi / 2)};
}

/// (1 + tanh(u)) / 2 is the logistic function of 2 u.
inline Gate tanh_gate(float x) {
  constexpr auto linear = static_cast<float>(2 * formula::sqrt_2_over_pi);
  constexpr auto cubic = static_cast<float>(2 * formula::sqrt_2_over_pi * formula::GeluTanh::cubic);
  const Gate gate = logistic_gate(x * (linear + cubic * x * x));
  return {gate.value, gate.slope * (linear + 3 * cubic * x * x)};
}

/// The activation x * gate(x).
template <Gate (*gate)(float)>
struct Gated {
  static float value(float x) { return x * gate(x).value; }
  static float gradient(float grad, float x) {
    const Gate at = gate(x);
    return grad * (at.value + x * at.slope);
  }
};

/// What the CPU computes `Formula` with, in the type C.
template <class Formula, class C>
struct FormulaIn : Formula {};

template <>
struct FormulaIn<formula::Sigmoid, float> : formula::Sigmoid {
  static float value(float x) { return logistic_gate(x).value; }
};
template <>
struct FormulaIn<formula::Silu, float> : Gated<logistic_gate> {
  static float value(float x) { return x / LogisticDenominator::of(x); }
};
template <>
struct FormulaIn<formula::Gelu, float> : Gated<normal_gate> {};
template <>
struct FormulaIn<formula::GeluTanh, float> : Gated<tanh_gate> {};

}  // namespace wick::cpu
