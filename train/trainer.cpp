#include "wick/train/trainer.h"

#include "wick/tensor/check.h"

namespace wick::training {

Trainer::Trainer(std::function<Tensor(const data::Batch&)> step) : step_(std::move(step)) {
  if (!step_) fail("Trainer", "the step function is empty");
}

void Trainer::on(Event event, HandlerOptions options, std::function<void()> handler) {
  if (!handler) fail("Trainer", "the handler is empty");
  if (options.every < 1) fail("Trainer", "every is {}, but must be at least 1", options.every);
  if (options.every > 1 && (event == Event::started || event == Event::completed))
    fail("Trainer", "every is {}, but a run starts and completes only once", options.every);
  handlers_.push_back({event, options.every, std::move(handler)});
}

void Trainer::fire(Event event, int64_t number) const {
  for (const Handler& handler : handlers_) {
    if (handler.event == event && number % handler.every == 0) handler.call();
  }
}

void Trainer::run(Run& run) const {
  fire(Event::started, 1);
  while (run.next_epoch()) {
    fire(Event::epoch_started, run.epoch());
    for (const data::Batch& batch : run.batches()) {
      run.record_step(step_(batch));
      fire(Event::iteration_completed, run.step());
    }
    if (run.epoch_is_complete()) fire(Event::epoch_completed, run.epoch());
  }
  fire(Event::completed, 1);
  run.finish();
}

}  // namespace wick::training
