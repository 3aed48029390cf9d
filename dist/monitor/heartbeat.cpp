#include "wick/dist/monitor/heartbeat.h"

#include <cstring>

#include "wick/base/bytes.h"
#include "wick/tensor/check.h"

namespace wick::dist {
namespace {

constexpr int64_t calls_in_a_goodbye = 64;
constexpr size_t most_ranks_named = 4;

std::string join(const std::vector<std::string>& findings) {
  std::string text;
  for (size_t i = 0; i < std::min(findings.size(), most_ranks_named); ++i) text += findings[i] + "; ";
  if (findings.size() > most_ranks_named)
    text += fmt::format("so with {} more; ", findings.size() - most_ranks_named);
  return text;
}

}  // namespace

std::string Heartbeat::encode(int64_t beat, Stage stage, const CallHistory& history) {
  const std::string bytes = io::packed(beat, stage);
  if (stage == Stage::running) return bytes + history.encode(1);
  return bytes + history.encode(stage == Stage::left ? calls_in_a_goodbye : CallHistory::capacity);
}

Heartbeat Heartbeat::decode(std::string_view bytes) {
  int64_t beat = 0;
  CallHistory history = CallHistory::decode(bytes.substr(std::min(bytes.size(), sizeof beat + 1)));
  std::memcpy(&beat, bytes.data(), sizeof beat);
  return {beat, static_cast<Stage>(bytes[sizeof beat]), std::move(history)};
}

CallHistory::Comparison find_conflict(const CallHistory& ours, const Heartbeat& theirs) {
  const int64_t other = theirs.history.rank();
  CallHistory::Comparison comparison = ours.compare(theirs.history);
  if (comparison.differs && comparison.explanation.empty() && theirs.stage != Heartbeat::Stage::running) {
    comparison.explanation = fmt::format("the ranks disagree: rank {} and rank {} have made different calls",
                                         std::min(ours.rank(), other), std::max(ours.rank(), other));
  }
  if (comparison.differs || theirs.stage != Heartbeat::Stage::left) return comparison;
  const std::string missed = ours.first_unmatched(theirs.history);
  if (missed.empty()) return {};
  return {true, fmt::format("rank {} has left the job without matching {}: do all ranks have the same number "
                            "of batches?",
                            other, missed)};
}

std::string explain(const std::string& symptom, const CallHistory& ours, const Heartbeats& then,
                    const Heartbeats& now) {
  std::vector<std::string> absent;
  std::vector<std::string> behind;
  for (int64_t rank = 0; rank < std::ssize(now); ++rank) {
    if (rank == ours.rank()) continue;
    const std::optional<Heartbeat>& first = then[rank];
    const std::optional<Heartbeat>& second = now[rank];
    if (!first || !second) {
      absent.push_back(fmt::format("rank {} has not joined", rank));
    } else if (const auto conflict = find_conflict(ours, *second); !conflict.explanation.empty()) {
      return conflict.explanation;
    } else if (second->beat == first->beat && second->stage != Heartbeat::Stage::left) {
      absent.push_back(fmt::format("rank {} does not answer: it is stopped, dead or cut off", rank));
    } else if (const std::string missed = ours.first_unmatched(first->history); !missed.empty()) {
      behind.push_back(fmt::format("rank {} has stalled before {}: {}", rank, missed,
                                   first->history.describe_last_call()));
    }
  }
  return fmt::format("{}rank {} reports: {}", join(absent.empty() ? behind : absent), ours.rank(), symptom);
}

}  // namespace wick::dist
