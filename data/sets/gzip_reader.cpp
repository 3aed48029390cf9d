#include "wick/data/sets/gzip_reader.h"

#include <fcntl.h>
#include <zlib.h>

#include "wick/fetch/archive.h"

namespace wick::data {
namespace {

/// No deflate stream unpacks to more times its size.
constexpr int64_t max_gzip_ratio = 1032;

}  // namespace

GzipReader::GzipReader(const io::InputFile& file) : file_(file), stream_(nullptr, gzclose) {
  lseek(file.descriptor(), 0, SEEK_SET);
  stream_.reset(gzdopen(fcntl(file.descriptor(), F_DUPFD_CLOEXEC, 0), "rb"));
  if (!stream_) file_.refuse("{}", io::system_reason());
}

int64_t GzipReader::most_bytes() const {
  return file_.size() * (gzdirect(stream_.get()) != 0 ? 1 : max_gzip_ratio);
}

int64_t GzipReader::read(void* destination, int64_t bytes) {
  const auto got = static_cast<int64_t>(gzfread(destination, 1, bytes, stream_.get()));
  int status = Z_OK;
  gzerror(stream_.get(), &status);
  if (status == Z_ERRNO) file_.refuse("{}", io::system_reason());
  if (status == Z_BUF_ERROR) file_.refuse("its gzip stream is cut short; fetch it again");
  if (status != Z_OK) file_.refuse("its gzip stream is damaged; fetch it again");
  if ((unpacked_ += got) > io::max_unpacked_bytes)
    file_.refuse("it holds more than the limit of {} GiB", io::max_unpacked_bytes >> 30);
  return got;
}

bool GzipReader::append_to(std::string& text) {
  constexpr int64_t piece_bytes = 128 << 10;
  const size_t before = text.size();
  text.resize(before + piece_bytes);
  text.resize(before + read(text.data() + before, piece_bytes));
  return text.size() > before;
}

}  // namespace wick::data
