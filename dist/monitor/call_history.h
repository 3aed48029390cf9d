// The calls that a rank has made, and what comparing them with another rank's shows.
#pragma once

#include <deque>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "wick/dist/monitor/collective_call.h"

namespace wick::dist {

/// All ranks must agree on the sequence of collectives, and each two on the sequence of their transfers.
class CallHistory {
 public:
  /// The most calls of one sequence that it remembers.
  static constexpr int64_t capacity = 4096;

  explicit CallHistory(int64_t rank) : rank_(rank) {}
  /// Returns the fingerprint of the call's sequence, up to and including it.
  uint64_t record(CollectiveCall call);

  int64_t rank() const { return rank_; }
  /// The ranks that this one has sent to or received from.
  std::vector<int64_t> partners() const;
  /// A text such as "its last call was barrier()".
  std::string describe_last_call() const;

  /// Bytes that hold the last `depth` calls of each sequence.
  std::string encode(int64_t depth) const;
  static CallHistory decode(std::string_view bytes);

  struct Comparison {
    bool differs = false;
    /// Who did what, if both histories reach back to the first difference.
    std::string explanation{};
  };
  Comparison compare(const CallHistory& other) const;
  /// The first call of this rank's that `other` has yet to match, described; empty if there is none.
  std::string first_unmatched(const CallHistory& other) const;

 private:
  /// This stands in for a partner, and names the sequence of collectives.
  static constexpr int64_t everyone = -1;

  struct Entry {
    uint64_t fingerprint_before = 0;
    CollectiveCall call;
  };
  struct Sequence {
    /// Calls are numbered from 1.
    int64_t first_remembered() const { return count - std::ssize(recent) + 1; }
    const Entry& at(int64_t number) const { return recent.at(number - first_remembered()); }

    int64_t count = 0;
    uint64_t fingerprint = 0;
    std::deque<Entry> recent;
  };

  const Sequence& sequence(int64_t partner) const;
  Comparison compare(const CallHistory& other, int64_t partner) const;

  int64_t rank_;
  int64_t last_partner_ = everyone;
  std::map<int64_t, Sequence> sequences_;
};

}  // namespace wick::dist
