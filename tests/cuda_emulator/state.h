// The emulator's one lock, and the state and error handling that every entry point shares.
#pragma once

#include <cuda_runtime_api.h>
#include <fmt/format.h>

#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <utility>

#include "tests/cuda_emulator/emulator.h"

namespace emulator {

/// The one T of the process. It is never destroyed, because static destructors still call the runtime.
template <class T>
T& global() {
  static T* const instance = new T();
  return *instance;
}

/// Thrown inside an entry point, which then returns `status`.
template <class Status>
struct Refusal {
  Status status;
  std::string reason;
};

template <class Status, class... Args>
[[noreturn]] void refuse(Status status, fmt::format_string<Args...> format, Args&&... args) {
  throw Refusal<Status>{status, fmt::format(format, std::forward<Args>(args)...)};
}

/// For a fault that no status can report.
[[noreturn]] void abort_with(const std::string& message);

struct InjectedFailure {
  int64_t calls_left = 0;
  int status = 0;
};

struct State {
  State() { read_environment(); }
  void read_environment();

  /// Held by every entry point, also while it runs queued work: at most one kernel runs in the process.
  /// Only let_others_in() and enter_runtime() let go of it.
  std::mutex mutex;
  Settings settings;
  Counters counters;
  std::map<std::string, InjectedFailure> injected;
  std::map<std::string, std::function<void()>> preludes;
  /// The runtime calls that are waiting for another process. They hold up all others.
  int blocked_calls = 0;
  std::set<int> contexts;
  uint64_t random = 0;
  Refusal<cudaError_t> fault{cudaSuccess, ""};
};

inline State& state() { return global<State>(); }

/// Lets other threads call in for a moment, while this one waits for another process.
void let_others_in();

/// Runs what before_call() has set for `function`, and waits until no call is blocked.
void enter_runtime(const char* function);

/// The next choice of a seeded order, below `bound`.
uint64_t random_below(uint64_t bound);

/// This thread's device.
int& current_device();
void check_device(int device);

/// Records a sticky error, unless there is one already. Later work is dropped.
void raise_fault(cudaError_t status, const std::string& reason);
inline bool faulted() { return state().fault.status != cudaSuccess; }
/// Refuses if there is no driver or no device.
void check_driver();
/// Refuses with the sticky error, if any.
void check_no_fault();

/// Counts a call of `function`, and refuses if it is the one that a test wants to fail.
template <class Status>
void check_injected(const char* function, Status usual) {
  const auto found = state().injected.find(function);
  if (found == state().injected.end() || --found->second.calls_left != 0) return;
  refuse(found->second.status != 0 ? static_cast<Status>(found->second.status) : usual, "injected failure");
}

void set_last_message(const char* function, const std::string& reason);
/// Keeps a runtime call's error for cudaGetLastError and cudaGetErrorString, and returns its status.
cudaError_t report(const char* function, const Refusal<cudaError_t>& refusal);

/// Runs a runtime call that works even after a sticky error.
template <class Body>
cudaError_t query_call(const char* function, const Body& body, cudaError_t injected = cudaErrorUnknown) {
  const std::lock_guard lock(state().mutex);
  enter_runtime(function);
  try {
    check_injected(function, injected);
    check_driver();
    body();
    return cudaSuccess;
  } catch (const Refusal<cudaError_t>& refusal) {
    return report(function, refusal);
  }
}

/// Runs any other runtime call.
template <class Body>
cudaError_t runtime_call(const char* function, const Body& body, cudaError_t injected = cudaErrorUnknown) {
  const auto checked = [&] {
    state().contexts.insert(current_device());
    check_no_fault();
    body();
  };
  return query_call(function, checked, injected);
}

/// Objects behind opaque handles. No handle is given out twice, so a destroyed one is always noticed.
template <class Handle, class Object, auto unknown_status = cudaErrorInvalidResourceHandle>
class Handles {
 public:
  Handle add(std::shared_ptr<Object> object) {
    const auto handle = reinterpret_cast<Handle>(next_ += 16);  // NOLINT(performance-no-int-to-ptr)
    objects_.emplace(handle, std::move(object));
    return handle;
  }
  std::shared_ptr<Object> at(Handle handle) const {
    const auto found = objects_.find(handle);
    if (found == objects_.end()) refuse(unknown_status, "a handle is null, destroyed or was never created");
    return found->second;
  }
  void remove(Handle handle) {
    at(handle);
    objects_.erase(handle);
  }

 private:
  std::map<Handle, std::shared_ptr<Object>> objects_;
  uintptr_t next_ = 0;
};

}  // namespace emulator
