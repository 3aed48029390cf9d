// What each rank keeps in the store about itself, and the faults that such reports reveal.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "wick/dist/monitor/call_history.h"

namespace wick::dist {

struct Report {
  enum class Stage : uint8_t {
    running,
    doubting,  ///< It differs from another rank, and shows its whole ledger so that the other can say where.
    left,
  };

  /// As much of the ledger goes along as the stage calls for.
  static std::string encode(int64_t beat, Stage stage, const Ledger& ledger);
  static Report decode(std::string_view bytes);

  /// Counts up while the process runs.
  int64_t beat;
  Stage stage;
  Ledger ledger;
};

/// Whether the other rank has made different calls, or has left without making all of ours. The account is
/// empty if it takes our whole ledger for the other rank to give one.
Ledger::Comparison find_conflict(const Ledger& ours, const Report& theirs);

/// By rank; empty for one that has not joined.
using Reports = std::vector<std::optional<Report>>;

/// Explains a `symptom` that the owner of `ours` saw, from everyone's reports then and a moment later.
std::string explain(const std::string& symptom, const Ledger& ours, const Reports& then, const Reports& now);

}  // namespace wick::dist
