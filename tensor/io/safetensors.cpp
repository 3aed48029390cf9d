#include "wick/tensor/io/safetensors.h"

#include <vector>

#include "wick/base/utf8.h"
#include "wick/tensor/io/safetensors_header.h"

namespace wick::io {

bool is_safetensors(const InputFile& file) {
  // The file opens with a length below 2^32, and then a JSON object.
  return file.head(9).find(std::string_view("\0\0\0\0{", 5), 4) == 4;
}

StateDict read_safetensors(const InputFile& file, Selection selection) {
  const SafetensorsHeader header = read_header(file);
  for (const StoredTensor& stored : header.tensors) {
    const auto read = [&] {
      if (stored.type == nullptr) {
        file.refuse("tensor {} has the type {}, which Wick cannot hold; convert it to F32 or I64",
                    quote(stored.name), quote(stored.foreign_type));
      }
      Cursor rest(file);
      rest.split(header.data_offset + stored.begin);
      Cursor bytes = rest.split(stored.bytes());
      return read_elements(bytes, stored.name, *stored.type, stored.shape);
    };
    const auto form = [&] {
      return StoredForm{
          stored.type != nullptr ? std::string(stored.type->torch) : printable(stored.foreign_type),
          stored.shape};
    };
    selection.offer(stored.name, read, form);
  }
  return selection.finish(file);
}

void write_safetensors(const StateDict& tensors, AtomicFile& file, const Metadata& metadata) {
  std::vector<StoredTensor> entries;
  for (const auto& [name, tensor] : tensors) {
    entries.push_back({.name = name, .type = &stored_type(tensor.dtype()), .shape = tensor.shape()});
  }

  // The header keeps the caller's order. The data goes widest first, so that every element is aligned.
  std::vector<const StoredTensor*> placed;
  int64_t end = 0;
  for (const int64_t width : {8, 4, 2, 1}) {
    for (StoredTensor& entry : entries) {
      if (entry.type->bytes != width) continue;
      entry.begin = end;
      end += entry.bytes();
      placed.push_back(&entry);
    }
  }

  write_header(entries, metadata, file);
  for (const StoredTensor* entry : placed)
    file.write(RowMajor(tensors.at(entry->name)).bytes().data(), entry->bytes());
}

}  // namespace wick::io
