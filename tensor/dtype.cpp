#include "wick/tensor/dtype.h"

#include <ostream>

#include "wick/tensor/element_types.h"

namespace wick {

int64_t element_size(DType dtype) {
  int64_t size = 0;
  visit_dtype(dtype, [&]<class T>() { size = sizeof(T); });
  return size;
}

bool is_floating(DType dtype) {
  return dtype == DType::bfloat16 || dtype == DType::float32 || dtype == DType::float64;
}

std::string to_string(DType dtype) {
  switch (dtype) {
    case DType::boolean: return "bool";
    case DType::uint8: return "uint8";
    case DType::int64: return "int64";
    case DType::bfloat16: return "bfloat16";
    case DType::float32: return "float32";
    case DType::float64: return "float64";
  }
  return "unknown";
}

std::ostream& operator<<(std::ostream& stream, DType dtype) { return stream << to_string(dtype); }

}  // namespace wick
