// When, in a backward pass, each bucket is launched.
//
// All ranks must make their collectives in one order, though they may use different parameters. So where the
// graph has collectives of its own, as with synchronised batch norm, the ranks agree once on each bucket's
// place among them.
#pragma once

#include <limits>
#include <map>
#include <string>
#include <vector>

#include "wick/dist/data_parallel/buckets.h"
#include "wick/dist/world.h"

namespace wick::dist {

/// What the graph tells of a pass before it runs. Times count the nodes that have run.
struct PassTiming {
  static constexpr int64_t never = -1;

  /// When each parameter's gradient is whole.
  std::vector<int64_t> ready;
  /// When each collective has been made, and whose it is.
  std::vector<int64_t> collective_times{};
  std::vector<const void*> collectives{};
};

class BucketSchedule {
 public:
  /// A time that is later than any node's.
  static constexpr int64_t at_end = std::numeric_limits<int64_t>::max();

  BucketSchedule() = default;
  /// The ranks agree on the order in which gradients become ready.
  BucketSchedule(const World& world, const PassTiming& timing);

  /// Every parameter. Those that no rank's pass reaches come last.
  const std::vector<size_t>& order() const { return order_; }

  /// The time for each bucket, which never falls. The last one goes at the end. `names` are for errors.
  std::vector<int64_t> launch_times(const World& world, const PassTiming& timing, const Buckets& buckets,
                                    const std::vector<std::string>& names);

 private:
  /// For each parameter, how many collectives come before its gradient on any rank, or never.
  using Gaps = std::vector<int64_t>;
  const Gaps& agreed_gaps(const World& world, const PassTiming& timing, const Gaps& mine);

  std::vector<size_t> order_;
  std::map<std::vector<const void*>, Gaps> gaps_;
  /// The gaps of a graph without collectives.
  Gaps plain_gaps_;
};

}  // namespace wick::dist
