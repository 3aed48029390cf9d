#include "wick/train/out_folder.h"

#include <fcntl.h>
#include <sys/file.h>

#include <array>
#include <ctime>

#include "wick/tensor/check.h"
#include "wick/tensor/io/atomic_file.h"
#include "wick/train/event_file.h"
#include "wick/train/metrics_file.h"
#include "wick/train/run.h"

namespace wick::training {
namespace {

namespace fs = std::filesystem;

constexpr const char* op = "--out";
constexpr std::array run_files = {MetricsFile::name, weights_name, checkpoint_name, report_name};

/// Returns whether the folder is new.
bool make_folder(const fs::path& folder) {
  std::error_code error;
  const bool is_new = fs::create_directories(folder, error);
  if (error) fail(op, "cannot make the folder {}: {}", folder.string(), error.message());
  return is_new;
}

/// Making a folder succeeds for one process only, so runs that start in the same second get one each.
fs::path make_fresh_folder() {
  const std::time_t now = std::time(nullptr);
  std::tm local{};
  std::array<char, 32> stamp{};
  std::strftime(stamp.data(), stamp.size(), "runs/%Y%m%d-%H%M%S", localtime_r(&now, &local));
  fs::path folder = stamp.data();
  for (int attempt = 2; !make_folder(folder); ++attempt) folder = fmt::format("{}-{}", stamp.data(), attempt);
  return folder;
}

void claim(const fs::path& folder, const Flags& flags) {
  make_folder(folder);
  // A run that was killed before its first checkpoint has left no weights.
  const bool resumes =
      flags.resume && (fs::exists(folder / checkpoint_name) || !fs::exists(folder / weights_name));
  std::vector<std::string> names = run_event_files(folder);
  names.insert(names.begin(), run_files.begin(), run_files.end());
  for (const std::string& name : names) {
    std::error_code ignored;
    const fs::file_status status = fs::status(folder / name, ignored);
    if (fs::exists(status) && !fs::is_regular_file(status))
      fail(op, "{} is in the way, and is not a regular file", (folder / name).string());
    if (fs::exists(status) && !flags.overwrite && !resumes) {
      fail(op, "{} already holds a run's {}{}; choose another folder, or give {}--overwrite", folder.string(),
           name, flags.resume ? ", but no checkpoint" : "", flags.resume ? "" : "--resume or ");
    }
  }
  // Permissions do not tell: the disk may be read-only or full. Uncommitted, this leaves nothing behind.
  io::AtomicFile(op, folder / MetricsFile::name).write("\n", 1);
}

}  // namespace

std::vector<std::string> run_event_files(const fs::path& folder) {
  std::vector<std::string> names;
  std::error_code ignored;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder, ignored)) {
    const std::string name = entry.path().filename().string();
    if (name.starts_with(EventFile::prefix) && name.ends_with(run_events_suffix)) names.push_back(name);
  }
  return names;
}

std::string how_to_resume(const fs::path& out) {
  return fmt::format("; to go on, repeat the command with --out {} --resume", out.string());
}

fs::path prepare_out(const Flags& flags, const std::vector<std::string>& subfolders) {
  if (flags.world.rank() != 0) return flags.out.empty() ? "runs" : flags.out;
  fs::path out = flags.out.empty() ? make_fresh_folder() : flags.out;
  if (subfolders.empty()) claim(out, flags);
  for (const std::string& subfolder : subfolders) claim(out / subfolder, flags);
  return out;
}

FolderLock::FolderLock(const fs::path& folder)
    : folder_(open(folder.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC)) {
  if (!folder_.is_open()) fail(op, "cannot write into {}: {}", folder.string(), io::system_reason());
  if (flock(folder_.get(), LOCK_EX | LOCK_NB) != 0) {
    if (errno == EWOULDBLOCK)
      fail(op, "another run is going on in {}; choose another folder", folder.string());
    // Some network file systems have no such locks.
    return;
  }
  for (const fs::directory_entry& entry : fs::directory_iterator(folder)) {
    std::error_code ignored;
    if (io::AtomicFile::is_aside(entry.path())) fs::remove(entry.path(), ignored);
  }
}

}  // namespace wick::training
