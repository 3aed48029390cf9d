// report.html: one page on a finished run, which needs no script and no other file.
#pragma once

#include <filesystem>
#include <string>

#include "wick/train/checkpoint/run_state.h"
#include "wick/train/logs/metrics_file.h"

namespace wick::training::report {

/// `first_line` is the one that the run printed.
std::string page(const std::string& name, const std::string& first_line, const RunState& state,
                 const History& history);

/// The page on the folder's metrics.jsonl, written atomically beside it.
void write(const std::filesystem::path& folder, const std::string& first_line, const RunState& state);

}  // namespace wick::training::report
