#include "wick/tensor/io/torch_file.h"

#include "tests/fuzz/tensors.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  using namespace wick;
  return fuzz::reads_tensors(data, size, [&](const io::InputFile& file) {
    return io::read_torch(file, io::Selection(size % 2 == 0 ? "" : "."));
  });
}
