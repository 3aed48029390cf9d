// A lock among the threads, processes and machines that share a folder.
#pragma once

#include <filesystem>
#include <optional>
#include <string>

#include "wick/base/descriptor.h"

namespace wick::io {

/// Makes the folder and those above it, and returns whether it is new. `op` opens the error.
bool make_folders(const std::string& op, const std::filesystem::path& folder);

/// Waits until no other holds `path`, which exists only meanwhile. The death of a holder frees it.
class FileLock {
 public:
  FileLock(const std::string& op, std::filesystem::path path);
  ~FileLock();
  FileLock(const FileLock&) = delete;
  FileLock& operator=(const FileLock&) = delete;

 private:
  std::filesystem::path path_;
  std::optional<Descriptor> descriptor_;
};

}  // namespace wick::io
