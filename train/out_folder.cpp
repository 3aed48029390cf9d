#include "wick/train/out_folder.h"

#include <fcntl.h>
#include <sys/file.h>

#include <algorithm>
#include <array>
#include <ctime>

#include "wick/base/atomic_file.h"
#include "wick/base/file_lock.h"
#include "wick/tensor/check.h"
#include "wick/tensor/checksum.h"
#include "wick/tensor/io/file.h"
#include "wick/train/checkpoint/trained_model.h"
#include "wick/train/logs/metrics_file.h"
#include "wick/train/logs/tensorboard_file.h"
#include "wick/train/run.h"

namespace wick::training {
namespace {

namespace fs = std::filesystem;

constexpr const char* op = "--out";
constexpr const char* stamp_format = "%Y%m%d-%H%M%S";
constexpr std::array run_files = {MetricsFile::name, weights_name, best_name, checkpoint_name, report_name};

/// Making a folder succeeds for one process only, so runs that start in the same second get one each.
fs::path make_fresh_folder() {
  const std::time_t now = std::time(nullptr);
  std::tm local{};
  std::array<char, 32> stamp{};
  std::strftime(stamp.data(), stamp.size(), stamp_format, localtime_r(&now, &local));
  fs::path folder = fmt::format("runs/{}", stamp.data());
  for (int attempt = 2; !io::make_folders(op, folder); ++attempt)
    folder = fmt::format("runs/{}-{}", stamp.data(), attempt);
  return folder;
}

/// A damaged file must not keep a run from finishing, or from being replaced.
io::Metadata metadata_if_readable(const fs::path& file) {
  try {
    return fs::exists(file) ? io::load_metadata(file) : io::Metadata();
  } catch (const Error&) {
    return {};
  }
}

bool hold_same_weights(const fs::path& path, const fs::path& other) {
  const StateDict others = load(other);
  return std::ranges::all_of(load(path), [&](const StateDict::Entry& entry) {
    return others.contains(entry.first) && checksum(others.at(entry.first)) == checksum(entry.second);
  });
}

}  // namespace

void claim_folder(const fs::path& folder, const Flags& flags) {
  io::make_folders(op, folder);
  // A run that was killed before its first checkpoint has left no weights.
  const bool has_weights = fs::exists(folder / weights_name) || fs::exists(folder / best_name);
  const bool resumes = flags.resume && (fs::exists(folder / checkpoint_name) || !has_weights);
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

io::Metadata mark_of_best(const fs::path& folder) {
  const io::Metadata best = metadata_if_readable(folder / best_name);
  if (!best.contains(description_key)) return {};
  return {{"wick_best_crc32", std::to_string(io::crc32_of(best.at(description_key)))}};
}

void retire_run(const fs::path& folder) {
  // Beside a run that did not finish, the final weights are those of one that did.
  const io::Metadata mark = mark_of_best(folder);
  const bool has_finished =
      !mark.empty() && std::ranges::includes(metadata_if_readable(folder / weights_name), mark);
  if (fs::exists(folder / best_name) && (has_finished || !fs::exists(folder / weights_name)))
    fs::rename(folder / best_name, folder / weights_name);
  fs::remove(folder / best_name);
  fs::remove(folder / checkpoint_name);
}

bool is_fresh_folder(const fs::path& folder) {
  std::tm parsed{};
  return strptime(folder.filename().c_str(), stamp_format, &parsed) != nullptr;
}

std::vector<std::string> run_event_files(const fs::path& folder) {
  std::vector<std::string> names;
  std::error_code ignored;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder, ignored)) {
    const std::string name = entry.path().filename().string();
    if (name.starts_with(TensorBoardFile::prefix) && name.ends_with(run_events_suffix)) names.push_back(name);
  }
  return names;
}

std::string how_to_resume(const fs::path& out) {
  return fmt::format("; to go on, run it with --out {} --resume", out.string());
}

fs::path prepare_out(const Flags& flags, const std::vector<std::string>& subfolders) {
  if (flags.world.rank() != 0) return flags.out.empty() ? "runs" : flags.out;
  fs::path out = flags.out.empty() ? make_fresh_folder() : flags.out;
  if (subfolders.empty()) claim_folder(out, flags);
  for (const std::string& subfolder : subfolders) claim_folder(out / subfolder, flags);
  return out;
}

void claim_weights_file(const Flags& flags, const fs::path& path) {
  if (flags.world.rank() != 0) return;
  io::make_folders(path.filename(), path.parent_path());
  io::AtomicFile(path.filename(), path).write("\n", 1);
  if (flags.overwrite || !fs::exists(path)) return;
  if (flags.resume && fs::exists(flags.out / weights_name) &&
      hold_same_weights(path, flags.out / weights_name))
    return;
  fail(path.filename().string(), "{} exists; move it away, or give --overwrite", path.string());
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
    if (io::AtomicFile::is_temporary(entry.path())) fs::remove(entry.path(), ignored);
  }
}

}  // namespace wick::training
