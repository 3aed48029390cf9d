// This process's place in a job, from its launcher's variables, and the way to the job's store.
#pragma once

#include <memory>
#include <optional>

#include "wick/dist/store/store.h"

namespace wick::dist {

struct Placement {
  int64_t rank = 0;
  int64_t size = 1;
  int64_t local_rank = 0;
  int64_t local_size = 1;
  /// This rank's share of the cores that it may run on, or 0 if that is not known.
  int cores = 0;
};

struct Rendezvous {
  Placement placement;
  Endpoint store;
  /// Keeps apart the keys of restarts, and of several worlds in one job.
  std::string prefix;
  /// Keeps the store running, if this process is the one that serves it.
  std::shared_ptr<void> server;
  /// A connection that is only held open, since a server stays while it has clients.
  std::shared_ptr<void> presence{};
};

/// Empty for a lone process, or a job of one rank. Otherwise it returns once every rank has called it, each
/// time with a new prefix, and throws after `timeout` with the ranks that are missing.
std::optional<Rendezvous> find_job(Seconds timeout);

/// Limits this rank's threads to its share of the machine's cores, unless the user has chosen a number.
void share_cores(const Placement& placement);

}  // namespace wick::dist
