// The element types that files have, and dense arrays of them.
#pragma once

#include <span>
#include <string_view>

#include "wick/base/cursor.h"
#include "wick/tensor/check.h"

namespace wick::io {

/// This limit is far above any real file, and low enough that no count of bytes overflows.
inline constexpr int64_t max_elements = int64_t{1} << 56;

/// A format that lacks the type has an empty name for it.
struct StoredType {
  std::string_view safetensors;
  std::string_view numpy;
  std::string_view torch;
  /// As in torch.FloatStorage.
  std::string_view torch_storage;
  int64_t bytes;
  /// What it is loaded as.
  DType dtype;
  /// Converts stored elements to `dtype`; null if they are that already.
  void (*widen)(const void* stored, void* loaded, int64_t count) = nullptr;
};

const StoredType& stored_type(DType dtype);
/// The type of that name, as in `find_type(&StoredType::numpy, "f4")`, or null if Wick cannot hold it.
const StoredType* find_type(std::string_view StoredType::* format, std::string_view name);
/// PyTorch's name for a type of NumPy's such as "<f4", or else that text itself.
std::string name_of_numpy_type(std::string_view type);

// In these, `name` is what errors call the tensor.

/// Refuses sizes past the limits on dimensions and elements.
Shape checked_shape(const Cursor& source, std::string_view name, std::span<const int64_t> sizes);

/// The next elements, as a row-major tensor. `shape` is within the limits.
Tensor read_elements(Cursor& source, std::string_view name, const StoredType& type, const Shape& shape,
                     std::endian order = std::endian::little);

/// The same for NumPy's description of an array, with a type such as "<f4".
Tensor read_array(Cursor& source, std::string_view name, std::string_view type, const Shape& shape,
                  bool is_fortran);

/// A tensor's elements as files have them: on the host, and in row-major order.
class RowMajor {
 public:
  explicit RowMajor(const Tensor& tensor);
  std::string_view bytes() const;

 private:
  Tensor host_;
};

}  // namespace wick::io
