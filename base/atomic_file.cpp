#include "wick/base/atomic_file.h"

#include <fcntl.h>
#include <sys/stat.h>

#include <cstdio>
#include <random>
#include <utility>

#include "wick/base/check.h"

namespace wick::io {

namespace fs = std::filesystem;

// The name is random because writers on several machines may share a folder, and a process id with it.
AtomicFile::AtomicFile(std::string op, fs::path path)
    : op_(std::move(op)),
      path_(std::move(path)),
      temporary_(path_.parent_path() / fmt::format(".wick-{:08x}.part", std::random_device()())),
      descriptor_(open((path_.parent_path() / ".").c_str(), O_WRONLY | O_TMPFILE | O_CLOEXEC, 0666)) {
  // NFS has no such files, and without /proc one could never be given a name.
  if (descriptor_.is_open() && access(written().c_str(), R_OK) == 0) return;
  is_nameless_ = false;
  descriptor_ = Descriptor(open(temporary_.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666));
  if (!descriptor_.is_open()) refuse(system_reason());
}

AtomicFile::~AtomicFile() { unlink(temporary_.c_str()); }

bool AtomicFile::is_temporary(const fs::path& path) {
  return path.filename().string().starts_with(".wick-") && path.extension() == ".part";
}

void AtomicFile::write(const void* data, int64_t bytes) {
  const auto* next = static_cast<const char*>(data);
  while (bytes > 0) {
    const ssize_t taken = ::write(descriptor_.get(), next, bytes);
    if (taken < 0 && errno == EINTR) continue;
    if (taken < 0) refuse(system_reason());
    next += taken;
    bytes -= taken;
  }
}

fs::path AtomicFile::written() const {
  return is_nameless_ ? fs::path(fmt::format("/proc/self/fd/{}", descriptor_.get())) : temporary_;
}

void AtomicFile::commit() {
  std::error_code ignored;
  const fs::file_status old = fs::status(path_, ignored);
  if (fs::exists(old)) {
    // A rename would put a plain file in the place of a pipe or a device.
    if (!fs::is_regular_file(old)) refuse("it exists, and is not a regular file");
    fchmod(descriptor_.get(), static_cast<mode_t>(old.permissions()));
  }
  if (fsync(descriptor_.get()) != 0) refuse(system_reason());
  // A link cannot replace a file, so it takes the name aside for a moment.
  if (is_nameless_ &&
      linkat(AT_FDCWD, written().c_str(), AT_FDCWD, temporary_.c_str(), AT_SYMLINK_FOLLOW) != 0)
    refuse(system_reason());
  if (std::rename(temporary_.c_str(), path_.c_str()) != 0) refuse(system_reason());
  // This makes the rename durable. Some file systems cannot sync a folder, and the file is whole either way.
  const Descriptor folder(open(fs::absolute(path_).parent_path().c_str(), O_RDONLY | O_CLOEXEC));
  if (folder.is_open()) fsync(folder.get());
}

void AtomicFile::refuse(const std::string& reason) const {
  fail(op_, "cannot write {}: {}", path_.string(), reason);
}

}  // namespace wick::io
