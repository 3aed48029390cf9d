// A moment by which something must have happened.
#pragma once

#include <algorithm>
#include <chrono>
#include <cmath>

namespace wick {

using Seconds = std::chrono::duration<double>;

class Deadline {
 public:
  /// `wait` may be infinite.
  explicit Deadline(Seconds wait) : end_(Clock::now() + wait) {}

  Seconds left() const { return std::max<Seconds>(end_ - Clock::now(), Seconds(0)); }
  bool has_passed() const { return left() == Seconds(0); }
  void shorten_to(Seconds wait) { end_ = std::min(end_, Deadline(wait).end_); }
  /// A timeout for poll(). It is an hour at most, so poll() may return before the deadline.
  int milliseconds_left() const {
    return static_cast<int>(std::ceil(std::min(left().count(), 3600.0) * 1000));
  }

 private:
  using Clock = std::chrono::steady_clock;
  std::chrono::time_point<Clock, Seconds> end_;
};

}  // namespace wick
