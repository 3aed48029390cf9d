// Starting the ranks of a job on this machine. When one fails, or the launcher dies, all of them end.
#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

namespace wick::dist {

struct LaunchOptions {
  /// Ranks on this machine.
  int64_t nproc = 1;
  int64_t nnodes = 1;
  int64_t node_rank = 0;
  /// Where node 0 is. One machine needs neither: it takes a free port on loopback.
  std::string master_addr{};
  int64_t master_port = 29500;
};

/// Runs `command` once for each rank, with torchrun's variables, and waits. Returns an exit status: 0, or,
/// after a line on the standard error that names it, that of the first rank to fail.
[[nodiscard]] int launch(const std::vector<std::string>& command, const LaunchOptions& options);

/// Launches this very program again for each rank, with the same arguments, and there calls `body`, which
/// calls init(). Under a launcher, or for one rank, it only calls `body`. Return its result from main():
/// whatever comes before or after it runs in every rank, and in the launcher too.
[[nodiscard]] int spawn(int64_t nproc, const std::function<void()>& body);

}  // namespace wick::dist
