// The input is read as a batch of one image, and as an archive of the whole set, of CIFAR-10 and of
// CIFAR-100.
#include "wick/data/cifar.h"

#include <array>

#include "tests/fuzz/input.h"
#include "wick/data/sets/cifar_batch.h"
#include "wick/data/sets/metadata.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* bytes, size_t size) {
  using namespace wick;
  const std::filesystem::path path = fuzz::as_file(bytes, size);
  const io::InputFile file("fuzz", path);
  std::array<int64_t, 1> label{};
  std::array<uint8_t, data::cifar_image_bytes> image{};
  for (const int classes : {10, 100})
    fuzz::parses_or_refuses([&] { data::read_cifar_batch(io::Cursor(file), classes, label, image.data()); });

  data::standard_sets().cifar10.test_size = data::standard_sets().cifar100.test_size = 1;
  fuzz::parses_or_refuses([&] { data::Cifar10(path, data::Split::test); });
  return fuzz::parses_or_refuses([&] { data::Cifar100(path, data::Split::test); });
}
