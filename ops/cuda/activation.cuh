// Activations on a GPU, an octet at a time. In a mask, element 8 i + j is bit j of byte i.
#pragma once

#include "wick/ops/cuda/columns.cuh"
#include "wick/ops/kernels/epilogue.h"

namespace wick::cuda {

/// The activation of an Epilogue as kernels take it. They are compiled apart for those `with_formula`, whose
/// maths would take registers from a ReLU's loads.
template <class T, bool with_formula>
struct Activator {
  explicit Activator(const Epilogue& epilogue)
      : activation(epilogue.activation),
        saves(epilogue.saves()),
        six_from(epilogue.six_from(std::is_same_v<T, BFloat16> ? DType::bfloat16 : DType::float32)),
        mask(elements<uint8_t>(epilogue.mask())) {}

  /// For the octet that starts at `first`.
  __device__ __forceinline__ void apply(float (&values)[octet], int64_t first) const {
    if constexpr (with_formula) {
      round(values);
      visit_activation(activation, Values{values});
    } else if (saves == Saves::mask) {
      unsigned bits = 0;
#pragma unroll
      for (int lane = 0; lane < octet; ++lane) {
        if (values[lane] <= 0) {
          values[lane] = 0;
        } else if (values[lane] >= six_from) {
          values[lane] = 6;
        } else {
          bits |= 1U << lane;
        }
      }
      if (mask != nullptr) mask[first / octet] = static_cast<uint8_t>(bits);
    }
  }

  /// Takes `grad` back through a formula, given what that saves.
  __device__ __forceinline__ void differentiate(float (&grad)[octet], const float (&saved)[octet]) const {
    visit_activation(activation, Gradients{grad, saved});
  }

  /// The same, given its input as it was before rounding.
  __device__ __forceinline__ void differentiate_at(float (&grad)[octet], float (&input)[octet]) const {
    if (saves == Saves::output) apply(input, 0);
    round(input);
    differentiate(grad, input);
  }

  Activation activation;
  Saves saves;
  float six_from;
  uint8_t* mask;

 private:
  /// As if they had been stored, so that fusing changes no result.
  __device__ __forceinline__ static void round(float (&values)[octet]) {
#pragma unroll
    for (float& value : values) value = convert<float>(convert<T>(value));
  }

  struct Values {
    template <class Formula>
    WICK_HOST_DEVICE void operator()(Formula /*formula*/) const {
      if constexpr (is_formula(Formula::saves)) {
        for (float& value : values) value = Formula::value(value);
      }
    }
    float (&values)[octet];
  };

  struct Gradients {
    template <class Formula>
    WICK_HOST_DEVICE void operator()(Formula /*formula*/) const {
      if constexpr (is_formula(Formula::saves)) {
        for (int lane = 0; lane < octet; ++lane) grad[lane] = Formula::gradient(grad[lane], saved[lane]);
      }
    }
    float (&grad)[octet];
    const float (&saved)[octet];
  };
};

/// Calls `body.operator()<T, with_formula>()`.
template <class Body>
void visit_activator(DType dtype, const Epilogue& epilogue, const Body& body) {
  visit_real(dtype, [&]<class T>() {
    if (is_formula(epilogue.saves())) return body.template operator()<T, true>();
    body.template operator()<T, false>();
  });
}

}  // namespace wick::cuda
