#include "wick/cli/train/time_left.h"

#include <fmt/format.h>

#include <algorithm>

namespace wick::cli {
namespace {

/// These choose algorithms and take their memory, and so are slower than the rest.
constexpr int64_t untimed_steps = 3;
constexpr int64_t timed_steps = 5;

std::string roughly(double seconds) {
  if (seconds < 100) return fmt::format("{:.0f} s", std::max(seconds, 1.0));
  if (seconds < 6000) return fmt::format("{:.0f} min", seconds / 60);
  return fmt::format("{:.1f} h", seconds / 3600);
}

}  // namespace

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
  const double each = std::chrono::duration<double>(now - start_).count() / timed_steps;
  run_.print("about " + roughly(each * (static_cast<double>(last_step_ - run_.step()) + scoring_)) +
             " to go");
}

}  // namespace wick::cli
