#include "wick/data/images/image_file.h"

namespace wick::data {
namespace {

constexpr int64_t least_window = 4096;

}  // namespace

int64_t big_endian(std::string_view bytes) {
  int64_t value = 0;
  for (const char byte : bytes) value = value << 8 | static_cast<uint8_t>(byte);
  return value;
}

int64_t little_endian(std::string_view bytes) {
  int64_t value = 0;
  for (size_t i = bytes.size(); i-- > 0;) value = value << 8 | static_cast<uint8_t>(bytes[i]);
  return value;
}

bool ImageFile::has_after(int64_t offset, std::string_view mark) {
  const auto has_from = [&](int64_t start) {
    return up_to(start, size()).rfind(mark) != std::string_view::npos;
  };
  return has_from(std::max(offset, size() - least_window)) || has_from(offset);
}

void ImageFile::refuse_as_cut() const { refuse("it is cut short, after {} bytes", size()); }

void ImageFile::load(int64_t offset, int64_t count) {
  if (offset + count > size()) refuse_as_cut();
  const int64_t length = std::min(std::max(count, least_window), size() - offset);
  auto window = std::make_unique_for_overwrite<char[]>(length);
  read(offset, window.get(), length);
  window_ = std::move(window);
  start_ = offset;
  end_ = offset + length;
}

bool any_sampled_file(int64_t count, const std::function<ImageFile(int64_t index)>& open,
                      bool (*test)(ImageFile& file)) {
  const int64_t tries = std::min<int64_t>(count, 16);
  for (int64_t i = 0; i < tries; ++i) {
    try {
      ImageFile file = open(i * count / tries);
      if (test(file)) return true;
    } catch (const FileError&) {
      continue;
    }
  }
  return false;
}

}  // namespace wick::data
