// What each rank keeps in the store about itself, and the faults that these heartbeats reveal.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "wick/dist/monitor/call_history.h"

namespace wick::dist {

struct Heartbeat {
  enum class Stage : uint8_t {
    running,
    mismatched,  ///< It differs from another rank, and shows its whole history so that the other can say
                 ///< where.
    left,
  };

  /// As much of the history goes along as the stage calls for.
  static std::string encode(int64_t beat, Stage stage, const CallHistory& history);
  static Heartbeat decode(std::string_view bytes);

  /// A count that rises while the process runs.
  int64_t beat;
  Stage stage;
  CallHistory history;
};

/// Whether the other rank has made different calls, or has left without making all of ours. The explanation
/// is empty if it takes our whole history for the other rank to give one.
CallHistory::Comparison find_conflict(const CallHistory& ours, const Heartbeat& theirs);

/// Each rank's heartbeat, or nothing for a rank that has not joined.
using Heartbeats = std::vector<std::optional<Heartbeat>>;

/// Explains a `symptom` that the owner of `ours` saw, from everyone's heartbeats then and a moment later.
std::string explain(const std::string& symptom, const CallHistory& ours, const Heartbeats& then,
                    const Heartbeats& now);

}  // namespace wick::dist
