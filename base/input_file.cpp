#include "wick/base/input_file.h"

#include <fcntl.h>
#include <sys/stat.h>

#include <algorithm>
#include <utility>

#include "wick/base/utf8.h"

namespace wick::io {

// Without O_NONBLOCK, opening a pipe would wait for a writer.
InputFile::InputFile(std::string op, std::filesystem::path path)
    : op_(std::move(op)),
      path_(std::move(path)),
      descriptor_(open(path_.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK)) {
  struct stat status{};
  if (!descriptor_.is_open() || fstat(descriptor_.get(), &status) != 0) refuse("{}", system_reason());
  if (!S_ISREG(status.st_mode))
    refuse("it is {}, not a file", S_ISDIR(status.st_mode) ? "a folder" : "a stream");
  size_ = status.st_size;
}

void InputFile::read(int64_t offset, void* destination, int64_t bytes) const {
  auto* next = static_cast<char*>(destination);
  while (bytes > 0) {
    const ssize_t got = pread(descriptor_.get(), next, bytes, start_ + offset);
    if (got < 0 && errno == EINTR) continue;
    if (got < 0) refuse("{}", system_reason());
    if (got == 0) refuse("it is cut short at byte {}", offset);
    next += got;
    offset += got;
    bytes -= got;
  }
}

std::string InputFile::head(int64_t bytes) const {
  std::string text(std::min(bytes, size_), '\0');
  read(0, text.data(), std::ssize(text));
  return text;
}

void InputFile::refuse_format(std::string_view wanted) const {
  const std::string start = head(256);
  if (start.empty()) refuse("it is empty, not {}", wanted);
  if (start.starts_with("version https://git-lfs")) {
    refuse("it is a Git LFS pointer, not {}; run `git lfs pull` to get the real file", wanted);
  }
  const size_t text = start.find_first_not_of(" \t\r\n\xEF\xBB\xBF");
  if (text != std::string::npos && start[text] == '<') {
    refuse("it is an HTML page, not {}; the download failed, so fetch it again", wanted);
  }
  if (start.starts_with("PK\x03\x04"))
    refuse("it is a zip archive (as from torch.save or NumPy), not {}", wanted);
  if (start.starts_with("\x89HDF")) refuse("it is an HDF5 file (as from Keras), not {}", wanted);
  refuse("it is not {}", wanted);
}

std::string quote(std::string_view text) {
  constexpr size_t longest = 200;
  return '"' + printable(text.substr(0, longest)) + (text.size() > longest ? "...\"" : "\"");
}

}  // namespace wick::io
