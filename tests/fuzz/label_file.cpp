#include <fstream>

#include "tests/fuzz/input.h"
#include "wick/data/labels/find_images.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  using namespace wick;
  // These are the images that the seeds list. Listing them does not open them.
  static const std::filesystem::path folder = [] {
    std::filesystem::path path = std::filesystem::temp_directory_path() / "wick-fuzz-label-file";
    std::filesystem::create_directories(path);
    for (const char* name : {"a.jpg", "b.jpg", "c d.png"}) std::ofstream(path / name).close();
    return path;
  }();
  return fuzz::parses_or_refuses([&] {
    for (const data::FoundSplit& split :
         data::find_images(folder, {.labels = fuzz::as_file(data, size)}).splits)
      split.index({});
  });
}
