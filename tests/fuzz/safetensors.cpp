#include "wick/tensor/io/safetensors.h"

#include "tests/fuzz/tensors.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  using namespace wick;
  return fuzz::reads_tensors(data, size, [](const io::InputFile& file) {
    return io::is_safetensors(file) ? io::read_safetensors(file) : StateDict();
  });
}
