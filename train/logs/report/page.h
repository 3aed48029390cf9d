// report.html: one page on a finished run or on an evaluation, which needs no script and no other file.
#pragma once

#include <filesystem>
#include <optional>
#include <string>

#include "wick/train/checkpoint/run_state.h"
#include "wick/train/logs/metrics_file.h"
#include "wick/train/logs/report/thumbnails.h"

namespace wick::training::report {

/// One evaluation in full.
struct Results {
  Evaluation evaluation;
  std::vector<Thumbnail> thumbnails{};
  /// Which weights were scored, such as "best weights, step 40".
  std::string weights{};
};

/// `first_line` is the one that the run printed. `results` take the place of the run's last evaluation.
std::string page(const std::string& name, const std::string& first_line, const RunState& state,
                 const History& history, const std::optional<Results>& results = {});
/// The page of `wick eval`. `scored` says in a line what was.
std::string evaluation_page(const std::string& name, const std::string& scored, const Results& results);

/// The page on the folder's metrics.jsonl, written atomically beside it.
void write(const std::filesystem::path& folder, const std::string& first_line, const RunState& state,
           const std::optional<Results>& results);

}  // namespace wick::training::report
