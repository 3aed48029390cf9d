// Watching over a job, so that a failure ends every rank with the same error, which names its first cause.
//
// Each rank's monitor is a thread with its own connection to the store. At every tick it posts a Heartbeat,
// and reads those of its two neighbours and of one partner in transfers, so the load is linear in the ranks.
// Whoever first finds a fault posts it as the cause.
#pragma once

#include <functional>
#include <memory>
#include <string>
#include <thread>

#include "wick/dist/monitor/collective_call.h"
#include "wick/dist/rendezvous/rendezvous.h"

namespace wick::dist {

/// No method waits more than a few seconds for a store that does not answer.
class Monitor {
 public:
  /// `host` is where the other ranks can reach this one. `on_failure` gets the cause, once, on any thread.
  Monitor(const Rendezvous& job, const std::string& host, Seconds timeout,
          std::function<void(const std::string&)> on_failure);
  /// The rank that serves the store stays until the others have left, or for the timeout.
  ~Monitor();
  Monitor(const Monitor&) = delete;
  Monitor& operator=(const Monitor&) = delete;

  /// Each rank watches for the death of the next, whose liveness socket it needs.
  std::string liveness() const;
  void watch(const std::string& liveness);
  /// Who is at fault if the store goes away.
  void name_server(const std::string& server);

  void throw_if_failed() const;
  /// Returns a fingerprint, which is the same on the ranks that agree on this call and on those before it.
  uint64_t record(const CollectiveCall& call);
  /// This rank will make no more calls.
  void leave();

  // Both fail the job, and return its first cause.
  /// A symptom is what this rank saw, but another may have caused.
  std::string diagnose(const std::string& symptom);
  std::string blame(const std::string& cause);

 private:
  struct Shared;
  class Loop;

  std::shared_ptr<Shared> shared_;
  std::thread thread_;
};

}  // namespace wick::dist
