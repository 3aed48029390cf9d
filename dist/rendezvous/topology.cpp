#include "wick/dist/rendezvous/topology.h"

#include <fmt/format.h>
#include <omp.h>
#include <sched.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <climits>
#include <fstream>
#include <map>
#include <set>

#include "wick/base/text.h"
#include "wick/data/default_workers.h"
#include "wick/tensor/device.h"

namespace wick::dist {
namespace {

/// A name is not enough: machines may share one, and so may containers that cannot reach each other's
/// loopback.
std::string machine_name() {
  char host[HOST_NAME_MAX + 1] = {};
  gethostname(host, HOST_NAME_MAX);
  std::string boot;
  std::ifstream("/proc/sys/kernel/random/boot_id") >> boot;
  struct stat network{};
  stat("/proc/self/ns/net", &network);
  std::string name = fmt::format("{}/{}/{}", host, boot, network.st_ino);
  std::ranges::replace(name, ' ', '_');
  return name;
}

std::vector<int> allowed_cores() {
  std::set<int> cores;
  // Where it has places, OpenMP has already bound this thread to the first.
  for (int place = 0; place < omp_get_num_places(); ++place) {
    std::vector<int> ids(omp_get_place_num_procs(place));
    omp_get_place_proc_ids(place, ids.data());
    cores.insert(ids.begin(), ids.end());
  }
  cpu_set_t mask[8];
  if (cores.empty() && sched_getaffinity(0, sizeof(mask), mask) == 0) {
    for (size_t core = 0; core < CHAR_BIT * sizeof(mask); ++core) {
      if (CPU_ISSET_S(core, sizeof(mask), mask)) cores.insert(static_cast<int>(core));
    }
  }
  return {cores.begin(), cores.end()};
}

}  // namespace

RankResources own_resources() {
  return {machine_name(), allowed_cores(), cpu::read_cgroup_limits().cpu.value_or(cpu::CpuQuota())};
}

std::vector<Placement> place_ranks(const std::vector<RankResources>& ranks) {
  struct Machine {
    int64_t ranks = 0;
    std::map<int, int> ranks_on_core;
    std::map<uint64_t, int> ranks_in_group;
  };
  std::map<std::string, Machine> machines;
  std::vector<Placement> placements;
  for (const RankResources& resources : ranks) {
    Machine& machine = machines[resources.machine];
    placements.push_back({std::ssize(placements), std::ssize(ranks), machine.ranks++});
    for (const int core : resources.cores) ++machine.ranks_on_core[core];
    ++machine.ranks_in_group[resources.quota.group];
  }
  for (Placement& placement : placements) {
    const RankResources& resources = ranks[placement.rank];
    Machine& machine = machines[resources.machine];
    double share = 1e-6;  // Six thirds must not round down to 1.
    for (const int core : resources.cores) share += 1.0 / machine.ranks_on_core[core];
    if (resources.quota.cores > 0)
      share = std::min(
          share, static_cast<double>(resources.quota.cores) / machine.ranks_in_group[resources.quota.group]);
    placement.local_size = machine.ranks;
    placement.cores = std::max(static_cast<int>(share), 1);
  }
  return placements;
}

void share_cores(const Placement& placement) {
  const std::string setting = io::environment("OMP_NUM_THREADS");
  const bool is_chosen = !setting.empty() || get_num_threads() != cpu::usable_cores();
  if (!is_chosen && placement.cores > 0) set_num_threads(placement.cores);
  // torchrun sets it to 1 unasked, and one worker cannot feed a GPU.
  data::set_cores_for_workers(setting == "1" ? placement.cores : 0);
}

}  // namespace wick::dist
