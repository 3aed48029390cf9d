// Telling an image's format, its header and EXIF block, and decoding.
#include "tests/fuzz/input.h"
#include "wick/data/images/decode.h"
#include "wick/data/images/detect_format.h"
#include "wick/data/read_image.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  return wick::fuzz::parses_or_refuses([&] {
    const std::filesystem::path path = wick::fuzz::as_file(data, size);
    wick::data::has_image_content(wick::io::InputFile("fuzz", path));
    wick::data::ImageFile file("fuzz", path);
    const wick::data::ImageHeader header = wick::data::read_image_header(file);
    // A few bytes can rightly hold a huge, plain image, which would take the time of thousands of inputs.
    if (header.height * header.width > 1 << 20) return;
    wick::data::check_image(file);
    const wick::Tensor image = wick::data::read_image(path, {.drop_alpha = size % 2 == 0});
    if (image.numel() != 3 * header.height * header.width) std::abort();
  });
}
