#include "wick/dist/launcher/signal_forwarder.h"

#include <fcntl.h>
#include <poll.h>

#include <atomic>

#include "wick/base/descriptor.h"
#include "wick/tensor/check.h"

namespace wick::dist {
namespace {

/// The pipe is never closed, since a handler may still be running on another thread.
int pipe_ends[2] = {-1, -1};
std::atomic<bool> in_use = false;

void enqueue(int signal) {
  const int error = errno;
  const auto byte = static_cast<unsigned char>(signal);
  [[maybe_unused]] const ssize_t written = write(pipe_ends[1], &byte, 1);
  errno = error;
}

std::optional<int> next_signal(Seconds max_wait) {
  pollfd watched{pipe_ends[0], POLLIN, 0};
  poll(&watched, 1, Deadline(max_wait).milliseconds_left());
  unsigned char byte = 0;
  if (read(pipe_ends[0], &byte, 1) != 1) return std::nullopt;
  return byte;
}

}  // namespace

SignalForwarder::SignalForwarder() {
  if (in_use.exchange(true)) fail("launch", "another thread is launching a job; launch one at a time");
  if (pipe_ends[0] < 0 && pipe2(pipe_ends, O_CLOEXEC | O_NONBLOCK) != 0) {
    in_use = false;
    fail("launch", "cannot make a pipe: {}", io::system_reason());
  }
  while (next_signal(Seconds(0))) {
  }
  struct sigaction action{};
  action.sa_handler = enqueue;
  action.sa_flags = SA_RESTART;
  for (const int signal : {SIGINT, SIGTERM, SIGHUP, SIGPIPE, SIGQUIT, SIGTSTP, SIGUSR1, SIGUSR2, SIGCHLD}) {
    sigaction(signal, nullptr, &before_[signal]);
    // To ignore SIGCHLD would throw the children's statuses away.
    if (before_[signal].sa_handler != SIG_IGN || signal == SIGCHLD) sigaction(signal, &action, nullptr);
  }
}

SignalForwarder::~SignalForwarder() {
  for (const auto& [signal, action] : before_) sigaction(signal, &action, nullptr);
  in_use = false;
}

void SignalForwarder::forward(const std::vector<LocalJob*>& jobs) {
  const auto signal_all = [&](int signal) {
    for (const LocalJob* job : jobs) job->signal(signal);
  };
  const Seconds moment(jobs.empty() ? 0 : 0.1);
  for (auto signal = next_signal(moment); signal; signal = next_signal(Seconds(0))) {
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
