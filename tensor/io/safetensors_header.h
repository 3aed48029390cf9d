// The header of a safetensors file, which says where each tensor lies.
#pragma once

#include <string>
#include <vector>

#include "wick/base/atomic_file.h"
#include "wick/tensor/io/metadata.h"
#include "wick/tensor/io/stored_type.h"

namespace wick::io {

struct StoredTensor {
  std::string name;
  /// It is null if Wick cannot hold the type.
  const StoredType* type = nullptr;
  Shape shape{};
  /// The offset of the tensor's bytes from the end of the header.
  int64_t begin = 0;
  /// What the header says of a tensor without a `type`.
  std::string foreign_type{};
  int64_t foreign_bytes = 0;

  int64_t bytes() const { return type != nullptr ? shape.numel() * type->bytes : foreign_bytes; }
};

struct SafetensorsHeader {
  /// The tensors are in the header's order, and cover the rest of the file without gap or overlap.
  std::vector<StoredTensor> tensors{};
  Metadata metadata{};
  int64_t data_offset = 0;
};

SafetensorsHeader read_header(const InputFile& file);
void write_header(const std::vector<StoredTensor>& tensors, Metadata metadata, AtomicFile& file);

}  // namespace wick::io
