// Noting Ctrl-C and SIGTERM, so that a run can save before it stops.
#pragma once

#include <csignal>

namespace wick::training {

/// While one lives, these signals are only noted. A Ctrl-C that comes more than a second after the first ends
/// the process as usual; sooner ones are a launcher passing the first on.
class InterruptWatch {
 public:
  InterruptWatch();
  ~InterruptWatch();
  InterruptWatch(const InterruptWatch&) = delete;
  InterruptWatch& operator=(const InterruptWatch&) = delete;

  /// The first signal's number, or 0.
  static int caught();

 private:
  struct sigaction before_interrupt_{};
  struct sigaction before_terminate_{};
};

}  // namespace wick::training
