// A thread that runs a backend's tasks one after another.
#pragma once

#include <functional>
#include <memory>
#include <string>
#include <thread>

#include "wick/dist/backend.h"

namespace wick::dist {

/// A task that throws, or that is still running at the timeout, is diagnosed and fails all later ones.
class WorkQueue {
 public:
  /// `interrupt` makes the running task throw soon. Any thread may call it.
  WorkQueue(const BackendSetup& setup, std::function<void()> interrupt);
  /// Tasks that have not ended fail.
  ~WorkQueue();
  WorkQueue(const WorkQueue&) = delete;
  WorkQueue& operator=(const WorkQueue&) = delete;

  Work submit(std::function<void()> task);
  void abort(const std::string& cause);

 private:
  struct Shared;
  struct QueuedWork;

  std::shared_ptr<Shared> shared_;
  std::thread thread_;
};

}  // namespace wick::dist
