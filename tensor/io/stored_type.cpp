#include "wick/tensor/io/stored_type.h"

#include <Eigen/Core>

#include <algorithm>
#include <array>

#include "wick/tensor/element_types.h"
#include "wick/tensor/layout.h"
#include "wick/tensor/view.h"

namespace wick::io {
namespace {

template <class Stored, class Loaded = int64_t>
void widen(const void* stored, void* loaded, int64_t count) {
  std::copy_n(static_cast<const Stored*>(stored), count, static_cast<Loaded*>(loaded));
}

// The type that a DType is written as comes before those that are widened to it.
constexpr std::array stored_types = {
    StoredType{"BOOL", "b1", "bool", "Bool", 1, DType::boolean},
    StoredType{"U8", "u1", "uint8", "Byte", 1, DType::uint8},
    StoredType{"I64", "i8", "int64", "Long", 8, DType::int64},
    StoredType{"BF16", "", "bfloat16", "BFloat16", 2, DType::bfloat16},
    StoredType{"F32", "f4", "float32", "Float", 4, DType::float32},
    StoredType{"F64", "f8", "float64", "Double", 8, DType::float64},
    StoredType{"F16", "f2", "float16", "Half", 2, DType::float32, widen<Eigen::half, float>},
    StoredType{"I8", "i1", "int8", "Char", 1, DType::int64, widen<int8_t>},
    StoredType{"I16", "i2", "int16", "Short", 2, DType::int64, widen<int16_t>},
    StoredType{"U16", "u2", "uint16", "", 2, DType::int64, widen<uint16_t>},
    StoredType{"I32", "i4", "int32", "Int", 4, DType::int64, widen<int32_t>},
    StoredType{"U32", "u4", "uint32", "", 4, DType::int64, widen<uint32_t>},
};

const StoredType* find_numpy_type(std::string_view type) {
  return find_type(&StoredType::numpy, type.substr(type.find_first_of("<>|=") == 0));
}

}  // namespace

const StoredType& stored_type(DType dtype) {
  return *std::ranges::find(stored_types, dtype, &StoredType::dtype);
}

const StoredType* find_type(std::string_view StoredType::* format, std::string_view name) {
  const auto* type = std::ranges::find(stored_types, name, format);
  return name.empty() || type == stored_types.end() ? nullptr : type;
}

std::string name_of_numpy_type(std::string_view type) {
  const StoredType* stored = find_numpy_type(type);
  return std::string(stored != nullptr ? stored->torch : type);
}

Shape checked_shape(const Cursor& source, std::string_view name, std::span<const int64_t> sizes) {
  if (std::ssize(sizes) > max_rank)
    source.refuse("tensor {} has {} dimensions, but the limit is {}", quote(name), sizes.size(), max_rank);
  const Shape shape(sizes);
  int64_t extent = 1;  // An empty tensor still has strides, so zeros do not excuse the other sizes.
  for (const int64_t size : shape) {
    if (size < 0) source.refuse("tensor {} has the shape {}, with a negative size", quote(name), shape);
    if (size > max_elements / extent)
      source.refuse("tensor {} has the shape {}, past the limit of 2^56 elements", quote(name), shape);
    extent *= std::max<int64_t>(size, 1);
  }
  return shape;
}

Tensor read_elements(Cursor& source, std::string_view name, const StoredType& type, const Shape& shape,
                     std::endian order) {
  const int64_t size = shape.numel() * type.bytes;
  source.require(size);
  Tensor tensor = allocate(shape, type.dtype, Device::cpu());
  const Tensor stored = type.widen == nullptr ? tensor : allocate({size}, DType::uint8, Device::cpu());
  auto* const bytes = elements<uint8_t>(stored);
  source.read(bytes, size);
  if (order == std::endian::big) {
    for (int64_t at = 0; at < size; at += type.bytes) std::reverse(bytes + at, bytes + at + type.bytes);
  }
  if (type.widen != nullptr) type.widen(bytes, borrow_address(tensor), tensor.numel());
  if (type.dtype == DType::boolean) {
    // Any other byte in a bool is undefined behaviour.
    for (const uint8_t byte : std::span(bytes, size)) {
      if (byte > 1) source.refuse("the bool tensor {} holds the byte {}, not 0 or 1", quote(name), byte);
    }
  }
  return tensor;
}

Tensor read_array(Cursor& source, std::string_view name, std::string_view type, const Shape& shape,
                  bool is_fortran) {
  const StoredType* stored = find_numpy_type(type);
  if (stored == nullptr) {
    source.refuse("tensor {} has the NumPy type {}, which Wick cannot hold; convert it to float32 or int64",
                  quote(name), quote(type));
  }
  const std::endian order = type.starts_with('>') ? std::endian::big : std::endian::little;
  Tensor tensor = read_elements(source, name, *stored, shape, order);
  if (!is_fortran) return tensor;
  Shape reversed = dim_order(MemoryFormat::contiguous, shape.size());
  std::ranges::reverse(reversed);
  return in_format(view::strided(tensor, shape, dense_strides(shape, reversed)), MemoryFormat::contiguous);
}

RowMajor::RowMajor(const Tensor& tensor) : host_(in_format(tensor, MemoryFormat::contiguous)) {
  if (!host_.device().is_cpu()) host_ = copy_as(host_, host_.dtype(), Device::cpu());
}

std::string_view RowMajor::bytes() const {
  return {elements<const char>(host_), static_cast<size_t>(host_.numel() * element_size(host_.dtype()))};
}

}  // namespace wick::io
