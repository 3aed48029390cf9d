#include "wick/fetch/archive.h"

#include <archive.h>
#include <archive_entry.h>
#include <fcntl.h>
#include <zlib.h>

#include <algorithm>
#include <array>
#include <clocale>
#include <cstring>

namespace wick::io {
namespace {

/// No deflate stream unpacks to more times its size.
constexpr int64_t max_deflate_ratio = 1032;
/// A block is small, because one is read for each header even when the member is then read from its place.
constexpr size_t block_bytes = 8192;
constexpr std::string_view empty_zip = "PK\x05\x06";

/// libarchive converts names to the thread's character set, and loses those that it cannot.
class Utf8Names {
 public:
  Utf8Names() : before_(uselocale(utf8())) {}
  ~Utf8Names() { uselocale(before_); }
  Utf8Names(const Utf8Names&) = delete;
  Utf8Names& operator=(const Utf8Names&) = delete;

 private:
  /// The locale is null where the system lacks it, and uselocale() then changes nothing.
  static locale_t utf8() {
    static const locale_t locale = newlocale(LC_CTYPE_MASK, "C.UTF-8", nullptr);
    return locale;
  }

  locale_t before_;
};

}  // namespace

struct Archive::Reader {
  /// zlib takes off the gzip, because libarchive's own filter ignores the checksum.
  static la_ssize_t gunzip(archive* handle, void* erased, const void** block) {
    Reader& self = *static_cast<Reader*>(erased);
    *block = self.block.data();
    const int got = gzread(self.gzip.get(), self.block.data(), self.block.size());
    int status = Z_OK;
    gzerror(self.gzip.get(), &status);
    if (status == Z_OK) return got;
    archive_set_error(handle, EILSEQ, "bad gzip stream");
    return -1;
  }

  std::unique_ptr<gzFile_s, int (*)(gzFile)> gzip{nullptr, gzclose};
  std::array<char, 8 * block_bytes> block;
  std::unique_ptr<archive, int (*)(archive*)> handle{archive_read_new(), archive_read_free};
};

bool is_zip(const InputFile& file) {
  const std::string start = file.head(4);
  return start == "PK\x03\x04" || start == empty_zip;
}

bool is_tar(const InputFile& file) { return file.head(262).find("ustar", 257) == 257; }

Archive::Archive(const InputFile& file, int64_t most_unpacked_bytes)
    : file_(file), most_unpacked_bytes_(most_unpacked_bytes) {
  if (file.head(4) == empty_zip) return;  // libarchive does not recognise one.
  const Utf8Names utf8;
  reader_ = std::make_unique<Reader>();
  archive* const handle = reader_->handle.get();
  const bool is_gzip = file.head(2) == "\x1f\x8b";
  if (is_zip(file)) {
    archive_read_support_format_zip_seekable(handle);
    archive_read_set_format_option(handle, "zip", "mac-ext", nullptr);
  } else if (is_gzip || is_tar(file)) {
    archive_read_support_format_tar(handle);
  } else {
    file.refuse_format("a zip or tar archive");
  }

  lseek(file.descriptor(), 0, SEEK_SET);
  if (is_gzip) {
    reader_->gzip.reset(gzdopen(fcntl(file.descriptor(), F_DUPFD_CLOEXEC, 0), "rb"));
    if (!reader_->gzip) file.refuse("{}", system_reason());
  }
  const int status = is_gzip ? archive_read_open(handle, reader_.get(), nullptr, Reader::gunzip, nullptr)
                             : archive_read_open_fd(handle, file.descriptor(), block_bytes);
  if (status != ARCHIVE_OK) refuse_damage();
}

Archive::~Archive() = default;

bool Archive::next() {
  if (!reader_) return false;
  const Utf8Names utf8;
  archive* const handle = reader_->handle.get();
  archive_entry* entry = nullptr;
  do {
    const int status = archive_read_next_header(handle, &entry);
    if (status == ARCHIVE_EOF) {
      const void* block = nullptr;
      for (la_ssize_t got = 1; reader_->gzip && got != 0;) {
        got = Reader::gunzip(handle, reader_.get(), &block);
        if (got < 0) refuse_damage();
      }
      return false;
    }
    if ((status != ARCHIVE_OK && status != ARCHIVE_WARN) || archive_entry_pathname(entry) == nullptr)
      refuse_damage();
    if (archive_entry_filetype(entry) == AE_IFLNK || archive_entry_hardlink(entry) != nullptr)
      passed_link_ = archive_entry_pathname(entry);
  } while (archive_entry_filetype(entry) != AE_IFREG || archive_entry_hardlink(entry) != nullptr);

  name_ = archive_entry_pathname(entry);
  size_ = archive_entry_size(entry);
  if (archive_entry_is_encrypted(entry) != 0) file_.refuse("{} is encrypted; unpack it first", quote(name_));
  is_stored_ = !reader_->gzip && archive_entry_sparse_count(entry) == 0;
  if (archive_format(handle) == ARCHIVE_FORMAT_ZIP) {
    const std::string_view method = archive_format_name(handle);
    is_stored_ = method.ends_with("(uncompressed)");
    // The other methods allocate whatever their headers ask for.
    if (!is_stored_ && !method.ends_with("(deflation)"))
      file_.refuse("{} is packed as {}, not with deflate; unpack it first", quote(name_), method);
  }

  // The limits hold for the totals, because the members of a zip can overlap.
  int64_t& total = is_stored_ ? stored_bytes_ : unpacked_bytes_;
  if (!is_stored_ && size_ > most_unpacked_bytes_ - total)
    file_.refuse("it unpacks to more than the limit of {} GiB", most_unpacked_bytes_ >> 30);
  const int64_t room = is_stored_ ? file_.size() - std::max<int64_t>(total, archive_filter_bytes(handle, 0))
                                  : file_.size() * max_deflate_ratio - total;
  if (size_ < 0 || size_ > room)
    file_.refuse("it is cut short of the {} bytes that {} claims; fetch it again", size_, quote(name_));
  total += size_;
  return true;
}

std::optional<Archive::Place> Archive::place() const {
  archive* const handle = reader_->handle.get();
  if (!is_stored_ && archive_format(handle) != ARCHIVE_FORMAT_ZIP) return std::nullopt;
  return Place{archive_filter_bytes(handle, 0), !is_stored_};
}

Cursor Archive::content() {
  return {file_, name_, size_, [this](int64_t offset, void* destination, int64_t bytes) {
            unpack(destination, bytes);
            char extra = 0;
            if (offset + bytes == size_ && archive_read_data(reader_->handle.get(), &extra, 1) != 0)
              refuse_damage();
          }};
}

Cursor Archive::lasting_content() {
  if (is_stored_) {
    const int64_t start = archive_filter_bytes(reader_->handle.get(), 0);
    return {file_, name_, size_, [&file = file_, start](int64_t offset, void* destination, int64_t bytes) {
              file.read(start + offset, destination, bytes);
            }};
  }
  const auto unpacked = std::make_shared<std::string>(content().text(size_));
  return {file_, name_, size_, [unpacked](int64_t offset, void* destination, int64_t bytes) {
            std::memcpy(destination, unpacked->data() + offset, bytes);
          }};
}

void Archive::unpack(void* destination, int64_t bytes) {
  if (archive_read_data(reader_->handle.get(), destination, bytes) != bytes) refuse_damage();
}

void Archive::refuse_damage() const {
  const char* reason = archive_error_string(reader_->handle.get());
  file_.refuse("the archive is cut short or damaged{}; fetch it again",
               reason == nullptr ? "" : " (" + quote(reason) + ")");
}

}  // namespace wick::io
