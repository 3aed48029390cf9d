#include "wick/dist/data_parallel/bucket_schedule.h"

#include <algorithm>

#include "wick/dist/host_collectives.h"
#include "wick/tensor/check.h"

namespace wick::dist {
namespace {

constexpr int64_t never = PassTiming::never;
/// A graph that is new in every step would otherwise be remembered for ever.
constexpr size_t most_graphs = 256;

/// For each of `times`, how many of the sorted `events` are earlier.
std::vector<int64_t> count_earlier(const std::vector<int64_t>& events, std::vector<int64_t> times) {
  for (int64_t& time : times) {
    if (time != never) time = std::ranges::lower_bound(events, time) - events.begin();
  }
  return times;
}

}  // namespace

BucketSchedule::BucketSchedule(const World& world, const PassTiming& timing) {
  // Places in the queue, unlike times, do not depend on how many nodes a rank has between them.
  std::vector<int64_t> times = timing.ready;
  std::erase(times, never);
  std::ranges::sort(times);
  const std::vector<int64_t> places =
      reduce_over_ranks(world, count_earlier(times, timing.ready), ReduceOp::max);

  for (size_t i = 0; i < places.size(); ++i) order_.push_back(i);
  // Among equals, the parameter that was made last is likely to be ready first.
  std::ranges::sort(order_, {}, [&](size_t i) {
    return std::pair(places[i] == never ? at_end : places[i], places.size() - i);
  });
  for (const int64_t place : places) plain_gaps_.push_back(place == never ? never : 0);
}

const BucketSchedule::Gaps& BucketSchedule::agreed_gaps(const World& world, const PassTiming& timing,
                                                        const Gaps& mine) {
  if (timing.collectives.empty()) return plain_gaps_;
  // Every rank makes the same collectives, so all meet a new series of them in the same pass.
  if (const auto known = gaps_.find(timing.collectives); known != gaps_.end()) return known->second;
  if (gaps_.size() == most_graphs) gaps_.clear();
  return gaps_[timing.collectives] = reduce_over_ranks(world, mine, ReduceOp::max);
}

std::vector<int64_t> BucketSchedule::launch_times(const World& world, const PassTiming& timing,
                                                  const Buckets& buckets,
                                                  const std::vector<std::string>& names) {
  const Gaps mine = count_earlier(timing.collective_times, timing.ready);
  const Gaps& agreed = agreed_gaps(world, timing, mine);
  std::vector<int64_t> times(buckets.list.size(), at_end);
  int64_t time = 0;
  int64_t gap = 0;
  for (size_t b = 0; b + 1 < times.size(); ++b) {
    const std::vector<size_t>& members = buckets.list[b].members;
    // A parameter that the graph has never shown may yet be reached by a pass inside this one.
    if (std::ranges::any_of(members, [&](size_t i) { return agreed[i] == never; })) break;
    for (const size_t i : members) gap = std::max(gap, agreed[i]);
    if (gap > 0) time = std::max(time, timing.collective_times[gap - 1]);
    for (const size_t i : members) {
      if (mine[i] > gap) {
        fail(
            "backward",
            "{} is used ahead of more synchronised batch norms than it first was, but its bucket has a fixed "
            "place among them: set first_bucket_cap_mb above the model's size",
            names[i]);
      }
      time = std::max(time, timing.ready[i]);
    }
    times[b] = time;
  }
  return times;
}

}  // namespace wick::dist
