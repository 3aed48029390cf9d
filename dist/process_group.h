// A rank's membership in a job of several processes: its store, its monitor and its backends.
#pragma once

#include <array>
#include <memory>
#include <mutex>
#include <optional>
#include <vector>

#include "wick/dist/backend.h"
#include "wick/dist/monitor/monitor.h"

namespace wick::dist {

class ProcessGroup {
 public:
  /// Returns when every rank has joined.
  ProcessGroup(Rendezvous rendezvous, Seconds timeout);
  /// Finishes the work that was started. If an exception ends it, it fails the job instead.
  ~ProcessGroup();
  ProcessGroup(const ProcessGroup&) = delete;
  ProcessGroup& operator=(const ProcessGroup&) = delete;

  Monitor& monitor() { return monitor_; }
  /// The first use for a kind of device waits for all ranks.
  Backend& backend(Device device);

  /// Sets the key unless a rank has, and returns its value.
  std::string post(const std::string& key, const std::string& value);
  /// The value, once a rank has posted it. Without a limit it waits for as long as the job lasts.
  std::string await(const std::string& key, std::optional<Seconds> limit);
  /// Fails the job with the exception that is unwinding this thread's stack.
  void pass_on_exception();

 private:
  void store_barrier(const std::string& name);
  void abort(const std::string& cause);
  /// Calls `use`. If the store fails, it throws the cause that the monitor finds.
  template <class Use>
  auto with_store(const Use& use);

  Rendezvous rendezvous_;
  Seconds timeout_;
  Store store_;
  int exceptions_before_;

  struct Slot {
    std::unique_ptr<Backend> backend;
    Device device;
  };
  std::mutex slots_mutex_;
  /// The CPU's and the GPU's.
  std::array<Slot, 2> slots_;
  Monitor monitor_;
};

struct World::State {
  static World wrap(std::shared_ptr<State> state) { return World(std::move(state)); }
  static State& of(const World& world) { return *world.state_; }

  Placement placement{};
  Device device{};
  Algorithm all_reduce = Algorithm::automatic;
  /// A lone process has none.
  std::unique_ptr<ProcessGroup> group{};
  /// Scopes of RankZeroFirst: how many have begun, and the numbers of those that have not ended.
  int64_t scopes_begun = 0;
  std::vector<int64_t> open_scopes{};
};

}  // namespace wick::dist
