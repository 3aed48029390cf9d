// The limits that Linux's control groups, of version 1 or 2, put on this process, as in a container.
#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>

namespace wick::cpu {

struct CpuQuota {
  /// The quota is rounded up, since a thread can use part of a core.
  int cores = 0;
  /// This number is the same for all the processes of a machine that share the quota.
  uint64_t group = 0;
};

/// Each is the tightest of the process's own group and those above it, and is empty if there is none.
struct CgroupLimits {
  std::optional<CpuQuota> cpu{};
  std::optional<int64_t> memory_bytes{};
  std::optional<int64_t> threads{};
};

/// `root` is the folder that holds proc/ and the mounts that it lists.
CgroupLimits read_cgroup_limits(const std::filesystem::path& root = "/");

/// The cores that this process may run on, or its quota if that is less.
int usable_cores();

}  // namespace wick::cpu
