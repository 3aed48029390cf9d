// Element types, and the C++ types that hold them.
#pragma once

#include <concepts>
#include <cstdint>
#include <iosfwd>
#include <string>

namespace wick {

enum class DType : uint8_t { boolean, uint8, int64, bfloat16, float32, float64 };

/// Bytes in one element.
int64_t element_size(DType dtype);
bool is_floating(DType dtype);
std::string to_string(DType dtype);
std::ostream& operator<<(std::ostream& stream, DType dtype);

namespace detail {

/// A C++ type that a tensor's elements can be read as. bfloat16 has none: read it as float.
template <class T>
concept Element = std::same_as<T, bool> || std::same_as<T, uint8_t> || std::same_as<T, int64_t> ||
                  std::same_as<T, float> || std::same_as<T, double>;

}  // namespace detail

template <detail::Element T>
inline constexpr DType dtype_of = std::same_as<T, bool>      ? DType::boolean
                                  : std::same_as<T, uint8_t> ? DType::uint8
                                  : std::same_as<T, int64_t> ? DType::int64
                                  : std::same_as<T, float>   ? DType::float32
                                                             : DType::float64;

}  // namespace wick
