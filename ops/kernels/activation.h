// Each activation's name and maths, for every back end. To add one, name it in Activation and write its
// formula here. Every kernel that takes an Epilogue then fuses it.
#pragma once

#include "wick/ops/activation.h"
#include "wick/ops/kernels/elementwise.h"

namespace wick {

/// What an activation's backward pass needs of its forward one.
enum class Saves : uint8_t {
  nothing,
  /// A bit for each element: whether it was clamped. The kernels of masks hold the maths.
  mask,
  output,
  input,
};

namespace formula {

struct Identity {
  static constexpr const char* name = "none";
  static constexpr Saves saves = Saves::nothing;
};

struct Relu {
  static constexpr const char* name = "relu";
  static constexpr Saves saves = Saves::mask;
};

struct Relu6 {
  static constexpr const char* name = "relu6";
  static constexpr Saves saves = Saves::mask;
};

struct Sigmoid {
  static constexpr const char* name = "sigmoid";
  static constexpr Saves saves = Saves::output;
  WICK_HOST_DEVICE static auto value(auto x) { return math::sigmoid(x); }
  WICK_HOST_DEVICE static auto gradient(auto grad, auto y) { return grad * y * (1 - y); }
};

struct Tanh {
  static constexpr const char* name = "tanh";
  static constexpr Saves saves = Saves::output;
  WICK_HOST_DEVICE static auto value(auto x) { return std::tanh(x); }
  WICK_HOST_DEVICE static auto gradient(auto grad, auto y) { return grad * (1 - y * y); }
};

struct Silu {
  static constexpr const char* name = "silu";
  static constexpr Saves saves = Saves::input;
  WICK_HOST_DEVICE static auto value(auto x) { return x * math::sigmoid(x); }
  WICK_HOST_DEVICE static auto gradient(auto grad, auto x) {
    const auto gate = math::sigmoid(x);
    return grad * gate * (1 + x * (1 - gate));
  }
};

struct Hardsigmoid {
  static constexpr const char* name = "hardsigmoid";
  static constexpr Saves saves = Saves::input;
  WICK_HOST_DEVICE static auto value(auto x) { return math::clamp<decltype(x)>(x + 3, 0, 6) / 6; }
  WICK_HOST_DEVICE static auto gradient(auto grad, auto x) { return x > -3 && x < 3 ? grad / 6 : 0; }
};

struct Hardswish {
  static constexpr const char* name = "hardswish";
  static constexpr Saves saves = Saves::input;
  WICK_HOST_DEVICE static auto value(auto x) { return x * math::clamp<decltype(x)>(x + 3, 0, 6) / 6; }
  WICK_HOST_DEVICE static auto gradient(auto grad, auto x) {
    return x <= -3 ? 0 : x < 3 ? grad * (x / 3 + 0.5F) : grad;
  }
};

inline constexpr double sqrt_2_over_pi = M_2_SQRTPI * M_SQRT1_2;

struct Gelu {
  static constexpr const char* name = "gelu";
  static constexpr Saves saves = Saves::input;
  template <class T>
  WICK_HOST_DEVICE static T normal_cdf(T x) {
    return T(0.5) * (1 + std::erf(x * T(M_SQRT1_2)));
  }
  WICK_HOST_DEVICE static auto value(auto x) { return x * normal_cdf(x); }
  template <class T>
  WICK_HOST_DEVICE static T gradient(T grad, T x) {
    return grad * (normal_cdf(x) + x * T(sqrt_2_over_pi / 2) * std::exp(T(-0.5) * x * x));
  }
};

struct GeluTanh {
  static constexpr const char* name = "gelu_tanh";
  static constexpr Saves saves = Saves::input;
  static constexpr double cubic = 0.044715;
  template <class T>
  WICK_HOST_DEVICE static T gate(T x) {
    return std::tanh(T(sqrt_2_over_pi) * (x + T(cubic) * x * x * x));
  }
  WICK_HOST_DEVICE static auto value(auto x) { return 0.5F * x * (1 + gate(x)); }
  template <class T>
  WICK_HOST_DEVICE static T gradient(T grad, T x) {
    const T t = gate(x);
    const T inner_slope = T(sqrt_2_over_pi) * (1 + T(3 * cubic) * x * x);
    return grad * T(0.5) * (1 + t + x * (1 - t * t) * inner_slope);
  }
};

}  // namespace formula

/// Calls `body(formula)`, so that the choice is made outside a loop.
template <class Body>
WICK_HOST_DEVICE constexpr void visit_activation(Activation activation, const Body& body) {
  switch (activation) {
    case Activation::none: return body(formula::Identity());
    case Activation::relu: return body(formula::Relu());
    case Activation::relu6: return body(formula::Relu6());
    case Activation::sigmoid: return body(formula::Sigmoid());
    case Activation::tanh: return body(formula::Tanh());
    case Activation::silu: return body(formula::Silu());
    case Activation::hardsigmoid: return body(formula::Hardsigmoid());
    case Activation::hardswish: return body(formula::Hardswish());
    case Activation::gelu: return body(formula::Gelu());
    case Activation::gelu_tanh: return body(formula::GeluTanh());
  }
}

/// Whether the activation is computed by its formula's value() and gradient().
WICK_HOST_DEVICE constexpr bool is_formula(Saves saves) {
  return saves == Saves::output || saves == Saves::input;
}

Saves saves_of(Activation activation);
/// Empty for a number past the last activation's.
std::string_view name_of(Activation activation);

}  // namespace wick
