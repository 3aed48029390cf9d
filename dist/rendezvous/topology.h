// Which ranks share a machine and its cores. Only the ranks together know, since a launcher may bind each to
// a core, several to a socket, or the whole job to a part of the machine.
#pragma once

#include <string>
#include <vector>

#include "wick/dist/rendezvous/rendezvous.h"
#include "wick/tensor/cpu/cgroup.h"

namespace wick::dist {

struct RankResources {
  /// One word, the same for all the processes of a machine.
  std::string machine;
  /// The cores that the process may run on.
  std::vector<int> cores;
  /// The quota is 0 cores if the process has none.
  cpu::CpuQuota quota{};
};

RankResources own_resources();
/// The ranks' placements, in their order. Each core is divided among the ranks that may run on it, and each
/// quota among those that are under it.
std::vector<Placement> place_ranks(const std::vector<RankResources>& ranks);

}  // namespace wick::dist
