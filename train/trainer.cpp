#include "wick/train/trainer.h"

#include <limits>

#include "wick/tensor/check.h"
#include "wick/tensor/creation.h"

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

EarlyStopping::EarlyStopping(int64_t patience, const EarlyStoppingOptions& options)
    : patience_(patience), min_delta_(options.min_delta), best_(-std::numeric_limits<double>::infinity()) {
  if (patience < 1) fail("EarlyStopping", "patience is {}, but must be at least 1", patience);
  if (!(min_delta_ >= 0)) fail("EarlyStopping", "min_delta is {}, but must be 0 or more", min_delta_);
}

bool EarlyStopping::step(double score) {
  misses_ = score > best_ + min_delta_ ? 0 : misses_ + 1;
  // As in Ignite, a gain too small to count still raises the bar.
  if (score > best_) best_ = score;
  return misses_ >= patience_;
}

StateDict EarlyStopping::state_dict() const {
  return {{"best", full({}, best_, {DType::float64})}, {"misses", full({}, misses_)}};
}

void EarlyStopping::load_state_dict(const StateDict& state) {
  const double best = state.at("best").item();
  misses_ = state.at("misses").item<int64_t>();
  best_ = best;
}

}  // namespace wick::training
