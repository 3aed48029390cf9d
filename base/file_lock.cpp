#include "wick/base/file_lock.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>

#include <utility>

#include "wick/base/check.h"

namespace wick::io {

namespace fs = std::filesystem;

namespace {

bool is_named(int descriptor, const fs::path& path) {
  struct stat held{};
  struct stat named{};
  return fstat(descriptor, &held) == 0 && stat(path.c_str(), &named) == 0 && held.st_ino == named.st_ino;
}

}  // namespace

bool make_folders(const std::string& op, const fs::path& folder) {
  std::error_code error;
  const bool is_new = !folder.empty() && fs::create_directories(folder, error);
  if (error) fail(op, "cannot make the folder {}: {}", folder.string(), error.message());
  return is_new;
}

FileLock::FileLock(const std::string& op, fs::path path) : path_(std::move(path)) {
  make_folders(op, path_.parent_path());
  while (true) {
    descriptor_.emplace(open(path_.c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0666));
    if (!descriptor_->is_open()) fail(op, "cannot write {}: {}", path_.string(), system_reason());
    if (flock(descriptor_->get(), LOCK_EX) == 0) {
      // The last holder has removed the file that we waited on, and a newcomer may hold a new one.
      if (is_named(descriptor_->get(), path_)) return;
    } else if (errno != EINTR) {
      // Some cluster file systems have no locks. Files are renamed into place, so the work is only repeated.
      return;
    }
  }
}

FileLock::~FileLock() { unlink(path_.c_str()); }

}  // namespace wick::io
