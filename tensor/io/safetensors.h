// The safetensors format: the header's length in 8 bytes, a JSON header, then the tensors' bytes.
#pragma once

#include "wick/tensor/io/atomic_file.h"
#include "wick/tensor/io/selection.h"

namespace wick::io {

StateDict read_safetensors(const InputFile& file, Selection selection = {});
void write_safetensors(const StateDict& tensors, AtomicFile& file);

}  // namespace wick::io
