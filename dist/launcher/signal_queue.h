// Signals as events that a loop can wait for.
#pragma once

#include <csignal>
#include <initializer_list>
#include <map>
#include <optional>

#include "wick/dist/store/store.h"

namespace wick::dist {

/// While one lives, it takes the place of the process's handlers. A signal that is being ignored, as under
/// nohup, stays so. There can be only one at a time.
class SignalQueue {
 public:
  explicit SignalQueue(std::initializer_list<int> signals);
  ~SignalQueue();
  SignalQueue(const SignalQueue&) = delete;
  SignalQueue& operator=(const SignalQueue&) = delete;

  std::optional<int> next(Seconds max_wait);

 private:
  std::map<int, struct sigaction> before_;
};

}  // namespace wick::dist
