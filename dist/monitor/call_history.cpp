#include "wick/dist/monitor/call_history.h"

#include <algorithm>
#include <cstring>

#include "wick/base/bytes.h"
#include "wick/tensor/check.h"

namespace wick::dist {
namespace {

template <class T>
T take(std::string_view& bytes) {
  if (bytes.size() < sizeof(T))
    fail("dist", "a rank's heartbeat is cut short: do all ranks run the same program?");
  T value;
  std::memcpy(&value, bytes.data(), sizeof value);
  bytes.remove_prefix(sizeof value);
  return value;
}

/// The text "rank 0 called ..., but rank 1 called ...", which is the same on both ranks.
std::string contrast(int64_t rank, const CollectiveCall& call, int64_t other_rank,
                     const CollectiveCall& other_call) {
  if (other_rank < rank) return contrast(other_rank, other_call, rank, call);
  const auto deed = [&](int64_t who, const CollectiveCall& what) {
    std::string text = fmt::format("rank {} called {}", who, describe(what, who));
    if (call.collectives_before != other_call.collectives_before)
      text += fmt::format(" before collective {}", what.collectives_before + 1);
    return text;
  };
  return fmt::format("{}, but {}", deed(rank, call), deed(other_rank, other_call));
}

}  // namespace

uint64_t CallHistory::record(CollectiveCall call) {
  last_partner_ = everyone;
  if (call.kind == CollectiveCall::Kind::transfer) {
    last_partner_ = call.source == rank_ ? call.destination : call.source;
    call.collectives_before = sequence(everyone).count;
  }
  Sequence& calls = sequences_[last_partner_];
  if (std::ssize(calls.recent) == capacity) calls.recent.pop_front();
  calls.recent.push_back({calls.fingerprint, call});
  ++calls.count;
  return calls.fingerprint = call.hash(calls.fingerprint);
}

std::vector<int64_t> CallHistory::partners() const {
  std::vector<int64_t> ranks;
  for (const auto& [partner, calls] : sequences_) {
    if (partner != everyone) ranks.push_back(partner);
  }
  return ranks;
}

std::string CallHistory::describe_last_call() const {
  const Sequence& calls = sequence(last_partner_);
  if (calls.recent.empty()) return "it has made no call";
  return "its last call was " + describe(calls.recent.back().call, rank_);
}

std::string CallHistory::encode(int64_t depth) const {
  std::string bytes = io::packed(rank_, last_partner_);
  for (const auto& [partner, calls] : sequences_) {
    const int64_t kept = std::min<int64_t>(depth, std::ssize(calls.recent));
    bytes += io::packed(partner, calls.count, kept);
    for (auto entry = calls.recent.end() - kept; entry != calls.recent.end(); ++entry)
      bytes += io::packed(*entry);
  }
  return bytes;
}

CallHistory CallHistory::decode(std::string_view bytes) {
  CallHistory history(take<int64_t>(bytes));
  history.last_partner_ = take<int64_t>(bytes);
  while (!bytes.empty()) {
    Sequence& calls = history.sequences_[take<int64_t>(bytes)];
    calls.count = take<int64_t>(bytes);
    for (auto kept = take<int64_t>(bytes); kept > 0; --kept) calls.recent.push_back(take<Entry>(bytes));
  }
  return history;
}

const CallHistory::Sequence& CallHistory::sequence(int64_t partner) const {
  // This is never destroyed, since a monitor may still be running when the program ends.
  static const auto* const none = new Sequence;
  const auto found = sequences_.find(partner);
  return found == sequences_.end() ? *none : found->second;
}

CallHistory::Comparison CallHistory::compare(const CallHistory& other, int64_t partner) const {
  const bool is_collective = partner == everyone;
  const Sequence& ours = sequence(partner);
  const Sequence& theirs = other.sequence(is_collective ? everyone : rank_);
  const int64_t last = std::min(ours.count, theirs.count);
  for (int64_t n = std::max(ours.first_remembered(), theirs.first_remembered()); n <= last; ++n) {
    if (ours.at(n).fingerprint_before != theirs.at(n).fingerprint_before) return {true};
    if (ours.at(n).call == theirs.at(n).call) continue;
    return {true, fmt::format("the ranks disagree on {} {}: {}", is_collective ? "collective" : "transfer", n,
                              contrast(rank_, ours.at(n).call, other.rank_, theirs.at(n).call))};
  }
  return {};
}

CallHistory::Comparison CallHistory::compare(const CallHistory& other) const {
  for (const int64_t partner : {everyone, other.rank_}) {
    if (Comparison comparison = compare(other, partner); comparison.differs) return comparison;
  }
  // Calls run in the order in which they are made, so a transfer cannot be matched after a later collective.
  const Sequence& ours = sequence(other.rank_);
  const int64_t next = other.sequence(rank_).count + 1;
  if (next < ours.first_remembered() || next > ours.count) return {};
  const CollectiveCall& transfer = ours.at(next).call;
  if (other.sequence(everyone).count <= transfer.collectives_before) return {};
  return {true, fmt::format("the ranks disagree on transfer {}: rank {} called {}, but rank {} went on to "
                            "collective {} without matching it; {}",
                            next, rank_, describe(transfer, rank_), other.rank_,
                            transfer.collectives_before + 1, other.describe_last_call())};
}

std::string CallHistory::first_unmatched(const CallHistory& other) const {
  for (const int64_t partner : {other.rank_, everyone}) {
    const Sequence& ours = sequence(partner);
    const int64_t next = other.sequence(partner == everyone ? everyone : rank_).count + 1;
    if (next > ours.count) continue;
    std::string text =
        fmt::format("rank {}'s {} {}", rank_, partner == everyone ? "collective" : "transfer", next);
    if (next >= ours.first_remembered()) text += ", " + describe(ours.at(next).call, rank_);
    return text;
  }
  return {};
}

}  // namespace wick::dist
