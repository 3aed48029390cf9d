#include "wick/train/early_stopping.h"

#include <limits>

#include "wick/tensor/check.h"
#include "wick/tensor/creation.h"

namespace wick::training {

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
