// A thread that runs an engine's jobs one after another.
#pragma once

#include <functional>
#include <memory>
#include <string>
#include <thread>

#include "wick/dist/backend.h"

namespace wick::dist {

/// A job that throws, or that is still running at the timeout, is diagnosed and fails all later ones.
class Lane {
 public:
  /// `interrupt` makes the running job throw soon. Any thread may call it.
  Lane(const EngineSetup& setup, std::function<void()> interrupt);
  /// Jobs that have not ended fail.
  ~Lane();
  Lane(const Lane&) = delete;
  Lane& operator=(const Lane&) = delete;

  Work submit(std::function<void()> job);
  void abort(const std::string& cause);

 private:
  struct Queue;
  struct Ticket;

  std::shared_ptr<Queue> queue_;
  std::thread thread_;
};

}  // namespace wick::dist
