// The checks that many ops share, and the formatting of shapes, types and devices in their messages.
#pragma once

#include <array>
#include <initializer_list>
#include <string_view>

#include "wick/base/check.h"
#include "wick/tensor/error.h"
#include "wick/tensor/tensor.h"

namespace wick {

/// A tensor with the name that error messages call it by.
struct Argument {
  std::string_view name;
  const Tensor& tensor;
};

void check_defined(std::string_view op, Argument argument);
/// It also checks that the tensor is defined.
void check_floating(std::string_view op, Argument argument);
/// Undefined arguments after the first are optional ones, and are passed over.
void check_same_device(std::string_view op, std::initializer_list<Argument> arguments);
void check_same_dtype(std::string_view op, std::initializer_list<Argument> arguments);

/// Refuses negative sizes.
void check_sizes(std::string_view op, const Shape& shape);
/// The bytes of a dense tensor, after checking that there can be one.
int64_t checked_bytes(const Shape& shape, DType dtype);
/// Refuses a number that an integer or bool `dtype` cannot hold.
void check_fits(std::string_view op, Scalar value, DType dtype);

/// Turns a possibly negative `dim` into an index into `shape`, lengthened by `extra` dimensions.
/// As in PyTorch, a tensor without dimensions accepts 0 and -1.
int64_t wrap_dim(std::string_view op, int64_t dim, const Shape& shape, int64_t extra = 0);

using DimMask = std::array<bool, max_rank>;
/// Which dimensions of `shape` the list names: all of them if it is empty.
DimMask wrap_dims(std::string_view op, const Shape& dims, const Shape& shape);

template <class T>
struct ToStringFormatter {
  constexpr auto parse(fmt::format_parse_context& context) { return context.begin(); }
  auto format(const T& value, fmt::format_context& context) const {
    // With fmt 9, format_to() would put 150 kB of fmt's own code into every object.
    auto out = context.out();
    for (const char letter : to_string(value)) *out++ = letter;
    return out;
  }
};

}  // namespace wick

template <>
struct fmt::formatter<wick::Shape> : wick::ToStringFormatter<wick::Shape> {};
template <>
struct fmt::formatter<wick::Dims> : wick::ToStringFormatter<wick::Shape> {};
template <>
struct fmt::formatter<wick::DType> : wick::ToStringFormatter<wick::DType> {};
template <>
struct fmt::formatter<wick::Device> : wick::ToStringFormatter<wick::Device> {};
