#include "wick/base/cursor.h"

#include <algorithm>
#include <utility>

namespace wick::io {
namespace {

constexpr int64_t buffer_bytes = 4096;

}  // namespace

Cursor::Cursor(const InputFile& file)
    : Cursor(file, "", file.size(), [&file](int64_t offset, void* destination, int64_t bytes) {
        file.read(offset, destination, bytes);
      }) {}

Cursor::Cursor(const InputFile& file, std::string member, int64_t size, Fetch fetch)
    : file_(&file), member_(std::move(member)), fetch_(std::move(fetch)), end_(size) {}

void Cursor::require(int64_t bytes) const {
  if (bytes < 0 || bytes > left()) {
    refuse("it is cut short or damaged: it needs {} more bytes, but has {}; fetch it again",
           static_cast<uint64_t>(bytes), left());
  }
}

void Cursor::read(void* destination, int64_t bytes) {
  require(bytes);
  auto* next = static_cast<char*>(destination);
  while (bytes > 0) {
    if (buffered_ == 0 && bytes >= buffer_bytes) {
      fetch_(position_, next, bytes);
      position_ += bytes;
      return;
    }
    if (buffered_ == 0) {
      buffer_.resize(std::min(buffer_bytes, left()));
      fetch_(position_, buffer_.data(), std::ssize(buffer_));
      buffered_ = std::ssize(buffer_);
    }
    const int64_t count = std::min(bytes, buffered_);
    next = std::copy_n(buffer_.end() - buffered_, count, next);
    buffered_ -= count;
    position_ += count;
    bytes -= count;
  }
}

std::string Cursor::text(int64_t bytes) {
  require(bytes);
  std::string content(bytes, '\0');
  read(content.data(), bytes);
  return content;
}

Cursor Cursor::split(int64_t bytes) {
  require(bytes);
  Cursor part = derived(position_ + bytes, fetch_);
  part.position_ = position_;
  position_ += bytes;
  buffered_ = std::max<int64_t>(buffered_ - bytes, 0);
  return part;
}

}  // namespace wick::io
