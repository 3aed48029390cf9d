// Keeping a process off the GPUs that it does not use.
#pragma once

namespace wick::cuda {

/// Call it before a call into the runtime that needs no particular GPU. A new thread starts on GPU 0, where
/// almost any call would make a context, at a cost of hundreds of MiB. This moves such a thread to the first
/// GPU that the process selected.
void borrow_context() noexcept;

}  // namespace wick::cuda
