// Passing a launcher's signals on to its ranks.
#pragma once

#include <csignal>
#include <map>
#include <vector>

#include "wick/base/deadline.h"
#include "wick/dist/launcher/local_job.h"

namespace wick::dist {

/// Does to the ranks what the terminal would have, had they been in the foreground. Make it before the jobs,
/// so that no signal finds them running and the launcher unprepared.
class SignalForwarder {
 public:
  /// It takes the place of the process's handlers, so there can be only one at a time. A signal that is being
  /// ignored, as under nohup, stays so.
  SignalForwarder();
  ~SignalForwarder();
  SignalForwarder(const SignalForwarder&) = delete;
  SignalForwarder& operator=(const SignalForwarder&) = delete;

  /// Waits a moment for a signal or a rank's end, and then passes on all the signals that have come.
  void forward(const std::vector<LocalJob*>& jobs);
  /// The first signal that told the jobs to stop, or 0.
  int stop_signal() const { return stop_signal_; }

 private:
  void stop(const std::vector<LocalJob*>& jobs, int signal);

  std::map<int, struct sigaction> before_;
  int stop_signal_ = 0;
  Deadline echoes_end_{Seconds::max()};
};

}  // namespace wick::dist
