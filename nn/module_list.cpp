#include "wick/nn/module_list.h"

#include "wick/tensor/check.h"

namespace wick::nn {

size_t detail::checked_position(const char* op, int64_t index, int64_t size) {
  if (index < -size || index >= size) fail(op, "got index {}, but has {} layers", index, size);
  return index < 0 ? index + size : index;
}

}  // namespace wick::nn
