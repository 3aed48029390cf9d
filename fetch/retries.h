// Whether and when to ask a server again.
#pragma once

#include <chrono>
#include <string>

#include "wick/fetch/http.h"

namespace wick::io {

/// It follows the failures of one request to one server.
class Retries {
 public:
  using Clock = std::chrono::steady_clock;

  /// `name` is what the notices call the file. `pause` comes before the second try, and then doubles.
  Retries(std::string name, std::chrono::seconds timeout,
          std::chrono::milliseconds pause = std::chrono::seconds(1));

  /// Takes a reply that is not ok. `has_advanced` says that it brought more of the file than any before it.
  void record(const HttpReply& reply, bool has_advanced = false);

  bool is_exhausted() const { return is_exhausted_; }
  Clock::time_point next_try() const { return next_try_; }
  /// Sleeps until then, and says why on the standard error.
  void wait() const;
  /// How long the next try lets the server stay silent.
  std::chrono::seconds timeout() const { return timeout_; }
  /// What last went wrong.
  const std::string& problem() const { return problem_; }

 private:
  std::string name_;
  std::chrono::seconds timeout_;
  std::chrono::seconds longest_timeout_;
  std::chrono::milliseconds pause_;
  std::string problem_;
  Clock::time_point next_try_{};
  std::chrono::seconds waited_as_told_{};
  int tries_ = 0;
  /// The failures since the file last advanced.
  int failures_ = 0;
  bool has_ever_advanced_ = false;
  bool is_exhausted_ = false;
};

}  // namespace wick::io
