#include "wick/data/sets/mnist_csv.h"

#include "tests/fuzz/input.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  using namespace wick;
  return fuzz::parses_or_refuses(
      [&] { data::read_mnist_csv(io::InputFile("fuzz", fuzz::as_file(data, size))); });
}
