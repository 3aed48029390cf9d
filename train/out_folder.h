// The files of a run's folder, and keeping other runs out of it.
#pragma once

#include <filesystem>
#include <string_view>
#include <vector>

#include "wick/base/descriptor.h"
#include "wick/nn/weights_file.h"
#include "wick/tensor/io/metadata.h"

namespace wick::training {

struct Flags;

using nn::best_name;
using nn::checkpoint_name;
using nn::weights_name;
inline constexpr std::string_view report_name = "report.html";
/// Tells a run's own event file from those of a SummaryWriter.
inline constexpr std::string_view run_events_suffix = ".run";

/// The names of the event files that runs have left in `folder`.
std::vector<std::string> run_event_files(const std::filesystem::path& folder);

/// Makes the folder. Throws if it cannot be written, or if it holds a run that `flags` may not touch.
void claim_folder(const std::filesystem::path& folder, const Flags& flags);
/// The metadata by which a run's final weights name the best ones in its folder; empty if it has none.
io::Metadata mark_of_best(const std::filesystem::path& folder);
/// Keeps an earlier run's state from being taken for that of a new one. Its best weights take the place of
/// its final ones, and so stay until the new run saves its own.
void retire_run(const std::filesystem::path& folder);
/// Whether it has the kind of name that a run without --out gives its folder.
bool is_fresh_folder(const std::filesystem::path& folder);

/// The end of an Interrupted's message.
std::string how_to_resume(const std::filesystem::path& out);

/// Throws if another process is running in the folder. It clears away the half-written files of a killed one.
class FolderLock {
 public:
  explicit FolderLock(const std::filesystem::path& folder);

 private:
  io::Descriptor folder_;
};

}  // namespace wick::training
