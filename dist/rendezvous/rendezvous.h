// This process's place in a job, from its launcher's variables, and the way to the job's store.
#pragma once

#include <memory>
#include <optional>

#include "wick/dist/rendezvous/environment.h"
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
  /// The prefix keeps apart the keys of restarts, and of several worlds in one job.
  std::string prefix;
  /// This keeps the store running, if this process is the one that serves it.
  std::shared_ptr<void> server;
  /// A connection that is only held open, since a server stays while it has clients.
  std::shared_ptr<void> presence{};
};

/// Returns once every rank has called it, each time with a new prefix. After `timeout` it throws, and names
/// the ranks that are missing. The store must be served by then.
Rendezvous meet_ranks(const JobEnvironment& job, Seconds timeout);
/// The same for the job that launched this process, whose store it serves if need be. It returns nothing for
/// a lone process, or a job of one rank.
std::optional<Rendezvous> find_job(Seconds timeout);

/// Limits this rank's threads to its share of the machine's cores, unless the user has chosen a number.
void share_cores(const Placement& placement);

}  // namespace wick::dist
