#include "wick/train/interrupt.h"

#include <atomic>
#include <chrono>

namespace wick::training {
namespace {

using Clock = std::chrono::steady_clock;

std::atomic<int> first_signal = 0;
std::atomic<Clock::time_point> first_time;

void note(int signal) {
  if (first_signal == 0) {
    first_time = Clock::now();
    first_signal = signal;
  } else if (signal == SIGINT && Clock::now() - first_time.load() > std::chrono::seconds(1)) {
    std::signal(signal, SIG_DFL);
    std::raise(signal);
  }
}

void watch(int signal, struct sigaction& before) {
  struct sigaction action{};
  action.sa_handler = note;
  action.sa_flags = SA_RESTART;
  sigaction(signal, &action, &before);
}

}  // namespace

InterruptWatch::InterruptWatch() {
  first_signal = 0;
  watch(SIGINT, before_interrupt_);
  watch(SIGTERM, before_terminate_);
}

InterruptWatch::~InterruptWatch() {
  sigaction(SIGINT, &before_interrupt_, nullptr);
  sigaction(SIGTERM, &before_terminate_, nullptr);
}

int InterruptWatch::caught() { return first_signal; }

}  // namespace wick::training
