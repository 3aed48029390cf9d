// The ranks that a launcher runs on this machine, and their store. It handles no signals and never waits, so
// one thread can run several.
#pragma once

#include <deque>
#include <optional>

#include "wick/base/deadline.h"
#include "wick/dist/launch.h"
#include "wick/dist/launcher/process.h"
#include "wick/dist/store/store_server.h"

namespace wick::dist {

struct JobTimes {
  /// The time from a rank's failure to SIGTERM, in which the others report it.
  Seconds to_report{2};
  /// The time from that SIGTERM to SIGKILL. Other nodes keep the store as long after a failure or stop().
  Seconds to_end{5};
  /// The time from stop() to SIGKILL. A run saves only once the evaluation that is under way has ended.
  Seconds to_save{3600};
  /// How long node 0 goes on serving the store for other nodes, after its own ranks have succeeded.
  Seconds for_other_nodes{300};
};

struct RankFailure {
  int64_t rank;
  ExitStatus ending;
};

class LocalJob {
 public:
  /// Starts the ranks. The destructor kills any that are left.
  LocalJob(const Command& command, const LaunchOptions& options, const JobTimes& times = {});

  /// Notes which ranks have ended, and ends the rest if one has failed. Call it until it returns true.
  bool poll();
  /// Passes `signal` on, unless the ranks have already been told to end. SIGKILL is always passed on.
  void stop(int signal);
  /// Passes on a signal that is not meant to end the job.
  void signal(int signal) const;
  /// The failure that the others follow from, as far as can be told.
  const std::optional<RankFailure>& failure() const { return failure_; }

 private:
  enum class Stage : uint8_t { running, reporting, ending, killed };

  void note_endings();
  void enter(Stage stage, Seconds length);
  bool is_serving_others() const;

  JobTimes times_;
  int64_t first_rank_;
  bool has_other_nodes_;
  std::optional<StoreServer> server_;
  std::deque<Process> ranks_;
  Stage stage_ = Stage::running;
  Deadline stage_end_{Seconds::max()};
  Deadline serving_end_{Seconds::max()};
  std::optional<RankFailure> failure_;
};

}  // namespace wick::dist
