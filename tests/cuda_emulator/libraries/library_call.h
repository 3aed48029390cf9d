// Checks the memory that a cuDNN or cuBLASLt call is given, and queues its work.
#pragma once

#include <functional>
#include <vector>

#include "tests/cuda_emulator/libraries/maths.h"
#include "tests/cuda_emulator/runtime/queue.h"

// The linker sends a program's call of X to __wrap_X, and ours of __real_X to the library.
// Declaring both names with the library's own type makes the compiler check each wrapper's signature.
#define EMULATOR_WRAPS(function) extern "C" decltype(function) __wrap_##function, __real_##function

namespace emulator {

/// Refuses with cudaErrorInvalidValue, which each library turns into its own status for a bad parameter. The
/// real ones would accept most of these calls, and fault later.
class LibraryCall {
 public:
  LibraryCall(const char* function, int handle_device, cudaStream_t stream);

  /// An alignment of 0 stands for the size of an element.
  void reads(const char* name, const View& view, int64_t alignment = 0);
  /// What is written may overlap no other operand.
  void writes(const char* name, const View& view, int64_t alignment = 0);
  /// For a result that is added to, and so also read.
  void rereads(const View& view) { sizes_.push_back(view.span()); }
  void scribbles_on(void* workspace, int64_t bytes, int64_t alignment);

  void submit(int64_t effort, std::function<void()> run);

 private:
  struct Operand {
    const char* name;
    Range range;
    bool written;
    View view;
  };
  void add(const char* name, const View& view, int64_t bytes, int64_t alignment, bool written);

  std::shared_ptr<Stream> stream_;
  Work work_;
  std::vector<Operand> operands_;
  Range workspace_;
  /// For the log.
  std::vector<int64_t> sizes_;
};

}  // namespace emulator
