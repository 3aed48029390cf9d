#include "wick/data/sets/idx.h"

#include "tests/fuzz/input.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  return wick::fuzz::parses_or_refuses(
      [&] { wick::data::read_idx("fuzz", wick::fuzz::as_file(data, size)); });
}
