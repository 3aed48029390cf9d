#include "wick/cli/train/time_left.h"

#include <fmt/format.h>

#include <algorithm>

namespace wick::cli {
namespace {

/// These choose algorithms and take their memory, and so are slower than the rest.
constexpr int64_t untimed_steps = 3;
constexpr int64_t timed_steps = 5;
/// The share of a training step that a forward pass without gradients takes.
constexpr double forward_share = 0.25;

std::string roughly(double seconds) {
  if (seconds < 100) return fmt::format("{:.0f} s", std::max(seconds, 1.0));
  if (seconds < 6000) return fmt::format("{:.0f} min", seconds / 60);
  return fmt::format("{:.1f} h", seconds / 3600);
}

}  // namespace

double TimeLeft::cost(int64_t from, int64_t to) const {
  const int64_t split = std::clamp(work_.probe_steps, from, to);
  return forward_share * static_cast<double>(split - from) + static_cast<double>(to - split);
}

void TimeLeft::after_step() {
  const int64_t timed = run_.step() - first_step_ - untimed_steps;
  if (timed != 0 && timed != timed_steps) return;
  // This waits for a GPU to catch up.
  run_.epoch_loss();
  const auto now = std::chrono::steady_clock::now();
  if (timed == 0) {
    start_ = now;
    return;
  }
  const int64_t step = run_.step();
  const double each = std::chrono::duration<double>(now - start_).count() / cost(step - timed_steps, step);
  const double scoring =
      forward_share * work_.scored_per_trained * static_cast<double>(work_.last_step - step);
  run_.print("about " + roughly(each * (cost(step, work_.last_step) + scoring)) + " to go");
}

}  // namespace wick::cli
