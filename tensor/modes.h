// The host's switches that decide what work a step queues. After one has moved, a captured step runs
// plainly once, since new work may need plans and uploads that a graph cannot hold.
#pragma once

#include <cstdint>

namespace wick {

namespace detail {
enum class AutocastMode : uint8_t {
  off,
  /// This mode surrounds code that is mostly not a forward pass. A layer turns Autocast on while it runs.
  /// Outside layers, losses are float32, and a product is rounded only if autograd records it or an operand
  /// is bfloat16 already.
  forward_only,
  on,
};
}  // namespace detail

using detail::AutocastMode;

/// The mode of this thread's Autocast.
AutocastMode& autocast_mode();

/// While one lives, this thread's Autocast is in `mode`, unless it is off.
class AutocastPhase {
 public:
  [[nodiscard]] explicit AutocastPhase(AutocastMode mode);
  ~AutocastPhase();
  AutocastPhase(const AutocastPhase&) = delete;
  AutocastPhase& operator=(const AutocastPhase&) = delete;

 private:
  AutocastMode outer_;
};

/// A switch with two positions was flipped, such as a module's training mode. Flipping it back undoes this.
void note_flip(const void* switch_address);
/// Something changed that cannot be undone, such as which memory a parameter lives in.
void note_change();

/// Sums up every flip and change so far, on all threads.
uint64_t modes_fingerprint();

}  // namespace wick
