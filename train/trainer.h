// An event-driven loop, in the manner of Ignite: a step function, and handlers that run at events.
#pragma once

#include <functional>
#include <list>

#include "wick/train/run.h"

namespace wick::training {

enum class Event : uint8_t {
  started,
  epoch_started,  ///< Also when a run resumes in the middle of the epoch.
  iteration_completed,
  epoch_completed,  ///< Not for an epoch that --steps or Run::stop() cuts short.
  completed,
};

struct HandlerOptions {
  /// Runs the handler only at the steps or epochs whose number this divides.
  int64_t every = 1;
};

class Trainer {
 public:
  /// `step` trains on one batch, and returns its loss.
  explicit Trainer(std::function<Tensor(const data::Batch& batch)> step);

  /// The handlers of an event run on every rank, in the order in which they were added.
  void on(Event event, HandlerOptions options, std::function<void()> handler);
  void on(Event event, std::function<void()> handler) { on(event, {}, std::move(handler)); }
  /// Takes `run` to its end, and finishes it.
  void run(Run& run) const;

 private:
  struct Handler {
    Event event;
    int64_t every;
    std::function<void()> call;
  };

  void fire(Event event, int64_t number) const;

  std::function<Tensor(const data::Batch&)> step_;
  /// A list, since a handler may add another.
  std::list<Handler> handlers_;
};

}  // namespace wick::training
