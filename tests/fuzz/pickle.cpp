#include "wick/tensor/io/pickle.h"

#include "tests/fuzz/input.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  using namespace wick;
  return fuzz::parses_or_refuses([&] {
    const io::InputFile file("fuzz", fuzz::as_file(data, size));
    io::Cursor source(file);
    const io::Pickle pickle(source);
    for (const io::Object& object : pickle.objects()) {
      if (object.kind == io::Object::Kind::array) pickle.to_tensor(object, "array");
    }
  });
}
