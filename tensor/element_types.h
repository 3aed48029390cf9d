// From a run-time DType to the C++ type of its elements, for kernels.
#pragma once

#include <cstdint>
#include <cstring>
#include <type_traits>

#include "wick/tensor/backend.h"

namespace wick {

using detail::Element;

/// The upper half of a float. It only stores: arithmetic is done in float.
class BFloat16 {
 public:
  BFloat16() = default;
  /// Rounds to the nearest, ties to even.
  WICK_HOST_DEVICE explicit BFloat16(float value) {
    uint32_t bits = 0;
    memcpy(&bits, &value, sizeof bits);
    const bool is_nan = (bits & 0x7fffffffU) > 0x7f800000U;
    bits_ = static_cast<uint16_t>(is_nan ? 0x7fc0U : (bits + 0x7fffU + ((bits >> 16U) & 1U)) >> 16U);
  }
  WICK_HOST_DEVICE operator float() const {
    const uint32_t bits = static_cast<uint32_t>(bits_) << 16U;
    float value = 0;
    memcpy(&value, &bits, sizeof value);
    return value;
  }

 private:
  uint16_t bits_;
};

/// The type in which arithmetic on elements of type T is done: double, float or int64_t.
template <class T>
using Compute = std::conditional_t<std::is_integral_v<T>, int64_t,
                                   std::conditional_t<std::is_same_v<T, double>, double, float>>;

/// Integers are added and multiplied without sign, so that overflow wraps round as it does in PyTorch.
template <class T>
using Wrapping = std::conditional_t<std::is_same_v<T, int64_t>, uint64_t, T>;

/// The DType of Compute<T>.
inline DType compute_dtype(DType dtype) {
  if (dtype == DType::bfloat16) return DType::float32;
  return is_floating(dtype) ? dtype : DType::int64;
}

/// Bools rank below integers, and those below reals.
inline int category(DType dtype) {
  if (dtype == DType::boolean) return 0;
  return is_floating(dtype) ? 2 : 1;
}

/// A cast that is defined for every value. As in PyTorch on x86, a real that no int64 holds becomes the
/// lowest int64, and uint8 wraps round.
template <class To, class From>
WICK_HOST_DEVICE To convert(From value) {
  if constexpr (std::is_same_v<To, From>) {
    return value;
  } else if constexpr (std::is_same_v<To, BFloat16>) {
    return BFloat16(static_cast<float>(value));
  } else if constexpr (std::is_integral_v<To> && !std::is_same_v<To, bool> && !std::is_integral_v<From>) {
    const Compute<From> real = value;
    return static_cast<To>(real > -0x1p63F && real < 0x1p63F ? static_cast<int64_t>(real) : INT64_MIN);
  } else {
    return static_cast<To>(value);
  }
}

template <class T>
T convert(Scalar value) {
  return value.dtype() == DType::float64 ? convert<T>(value.to<double>()) : convert<T>(value.to<int64_t>());
}

/// As Tensor::data_ptr(), for Wick's own code, which keeps the address no longer than the work that it
/// queues.
void* borrow_address(const Tensor& tensor);

/// The first element, unchecked; null for an undefined tensor.
template <class T>
T* elements(const Tensor& tensor) {
  return tensor.defined() ? static_cast<T*>(borrow_address(tensor)) : nullptr;
}

/// Calls `body.operator()<T>()` with the type of a floating `dtype`.
template <class Body>
void visit_floating(DType dtype, const Body& body) {
  switch (dtype) {
    case DType::bfloat16: return body.template operator()<BFloat16>();
    case DType::float64: return body.template operator()<double>();
    default: return body.template operator()<float>();
  }
}

/// The same for any `dtype`.
template <class Body>
void visit_dtype(DType dtype, const Body& body) {
  switch (dtype) {
    case DType::boolean: return body.template operator()<bool>();
    case DType::uint8: return body.template operator()<uint8_t>();
    case DType::int64: return body.template operator()<int64_t>();
    default: return visit_floating(dtype, body);
  }
}

/// The same with the type that `dtype` is computed in.
template <class Body>
void visit_compute(DType dtype, const Body& body) {
  switch (compute_dtype(dtype)) {
    case DType::int64: return body.template operator()<int64_t>();
    case DType::float64: return body.template operator()<double>();
    default: return body.template operator()<float>();
  }
}

}  // namespace wick
