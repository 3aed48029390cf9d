// NumPy's formats: .npy is a header and one array, and .npz is a zip archive of those.
#pragma once

#include "wick/base/atomic_file.h"
#include "wick/base/cursor.h"
#include "wick/tensor/check.h"
#include "wick/tensor/io/selection.h"

namespace wick::io {

bool is_npy(const InputFile& file);
bool is_npz(const InputFile& file);

// Both give row-major tensors, widened as load() does.

/// `name` is what errors call the array.
Tensor read_npy(Cursor source, const std::string& name = lone_name);
StateDict read_npz(const InputFile& file, Selection selection = {});

StoredForm npy_form(Cursor source, const std::string& name = lone_name);

// NumPy has no bfloat16, so both write that as float32.
void write_npy(const Tensor& tensor, AtomicFile& file);
void write_npz(const StateDict& tensors, AtomicFile& file);

}  // namespace wick::io
