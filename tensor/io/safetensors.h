// The safetensors format: the header's length in 8 bytes, a JSON header, then the tensors' bytes.
#pragma once

#include "wick/base/atomic_file.h"
#include "wick/tensor/io/metadata.h"
#include "wick/tensor/io/selection.h"

namespace wick::io {

bool is_safetensors(const InputFile& file);
/// The file is one for which is_safetensors() holds.
StateDict read_safetensors(const InputFile& file, Selection selection = {});
/// The names are UTF-8.
void write_safetensors(const StateDict& tensors, AtomicFile& file, const Metadata& metadata = {});

}  // namespace wick::io
