#include "wick/fetch/shard_index.h"

#include "tests/fuzz/input.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  using namespace wick;
  return fuzz::parses_or_refuses([&] { io::read_shard_index({"fuzz", fuzz::as_file(data, size)}); });
}
