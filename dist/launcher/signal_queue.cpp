#include "wick/dist/launcher/signal_queue.h"

#include <fcntl.h>
#include <poll.h>

#include <atomic>

#include "wick/base/deadline.h"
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

}  // namespace

SignalQueue::SignalQueue(std::initializer_list<int> signals) {
  if (in_use.exchange(true)) fail("launch", "another thread is launching a job; launch one at a time");
  if (pipe_ends[0] < 0 && pipe2(pipe_ends, O_CLOEXEC | O_NONBLOCK) != 0) {
    in_use = false;
    fail("launch", "cannot make a pipe: {}", io::system_reason());
  }
  while (next(Seconds(0))) {
  }
  struct sigaction action{};
  action.sa_handler = enqueue;
  action.sa_flags = SA_RESTART;
  for (const int signal : signals) {
    sigaction(signal, nullptr, &before_[signal]);
    // To ignore SIGCHLD would throw the children's statuses away.
    if (before_[signal].sa_handler != SIG_IGN || signal == SIGCHLD) sigaction(signal, &action, nullptr);
  }
}

SignalQueue::~SignalQueue() {
  for (const auto& [signal, action] : before_) sigaction(signal, &action, nullptr);
  in_use = false;
}

std::optional<int> SignalQueue::next(Seconds max_wait) {
  pollfd watched{pipe_ends[0], POLLIN, 0};
  poll(&watched, 1, Deadline(max_wait).milliseconds_left());
  unsigned char byte = 0;
  if (read(pipe_ends[0], &byte, 1) != 1) return std::nullopt;
  return byte;
}

}  // namespace wick::dist
