// The files of torch.save: a pickle whose tensors refer to storages that lie outside it.
#pragma once

#include "wick/base/atomic_file.h"
#include "wick/tensor/io/selection.h"

namespace wick::io {

/// Whether it is a zip or tar archive or a pickle, as each of PyTorch's three formats is.
bool is_torch(const InputFile& file);
/// Also reads a plain pickle of NumPy arrays.
StateDict read_torch(const InputFile& file, Selection selection = {});

// Both write the zip format, with a storage for each tensor.
void write_torch(const StateDict& tensors, AtomicFile& file);
void write_torch(const Tensor& tensor, AtomicFile& file);

}  // namespace wick::io
