#include "wick/tensor/io/safetensors.h"

#include <vector>

#include "wick/tensor/io/safetensors_header.h"
#include "wick/tensor/layout.h"

namespace wick::io {

StateDict read_safetensors(const InputFile& file, Selection selection) {
  const SafetensorsHeader header = read_header(file);
  for (const StoredTensor& stored : header.tensors) {
    selection.offer(stored.name, [&] {
      Cursor rest(file);
      rest.split(header.data_offset + stored.begin);
      Cursor bytes = rest.split(stored.bytes());
      return read_elements(bytes, stored.name, *stored.type, stored.shape);
    });
  }
  return selection.finish(file);
}

void write_safetensors(const StateDict& tensors, AtomicFile& file) {
  std::vector<StoredTensor> entries;
  for (const auto& [name, tensor] : tensors) {
    if (!tensor.defined()) file.refuse(fmt::format("tensor \"{}\" is undefined", name));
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

  write_header(entries, file);
  for (const StoredTensor* entry : placed) {
    Tensor host = in_format(tensors.at(entry->name), MemoryFormat::contiguous);
    if (!host.device().is_cpu()) host = copy_as(host, host.dtype(), Device::cpu());
    file.write(host.data_ptr(), entry->bytes());
  }
}

}  // namespace wick::io
