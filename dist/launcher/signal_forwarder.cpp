#include "wick/dist/launcher/signal_forwarder.h"

namespace wick::dist {

SignalForwarder::SignalForwarder()
    : signals_{SIGINT, SIGTERM, SIGHUP, SIGPIPE, SIGQUIT, SIGTSTP, SIGUSR1, SIGUSR2, SIGCHLD} {}

void SignalForwarder::forward(const std::vector<LocalJob*>& jobs) {
  const auto signal_all = [&](int signal) {
    for (const LocalJob* job : jobs) job->signal(signal);
  };
  const Seconds moment(jobs.empty() ? 0 : 0.1);
  for (auto signal = signals_.next(moment); signal; signal = signals_.next(Seconds(0))) {
    if (signal == SIGUSR1 || signal == SIGUSR2) {
      signal_all(*signal);
    } else if (signal == SIGTSTP) {
      signal_all(SIGSTOP);
      raise(SIGSTOP);
      signal_all(SIGCONT);
    } else if (signal != SIGCHLD) {
      stop(jobs, *signal);
    }
  }
}

void SignalForwarder::stop(const std::vector<LocalJob*>& jobs, int signal) {
  if (stop_signal_ == 0) stop_signal_ = signal;
  // One Ctrl-C can arrive twice, from the terminal and from a parent that forwards it. A later one is a user
  // who will not wait.
  if (signal == SIGINT && echoes_end_.has_passed()) signal = SIGKILL;
  if (signal == SIGINT) echoes_end_.shorten_to(Seconds(1));
  // The pipe that has closed is the launcher's own.
  if (signal == SIGPIPE) signal = SIGTERM;
  for (LocalJob* job : jobs) job->stop(signal);
}

}  // namespace wick::dist
