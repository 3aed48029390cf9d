// Mixed precision: bfloat16 compute with float32 weights, statistics and optimiser state.
#pragma once

#include <cstdint>

namespace wick {

namespace detail {
enum class AutocastMode : uint8_t;
}

bool is_autocast_enabled();

/// While one lives, on this thread, convolutions, products and attention round float32 operands to bfloat16.
/// Losses, layer_norm, group_norm, normalize and cumsum give float32. Other ops follow their inputs. Only the
/// forward pass needs to be inside it, and it is off within backward().
class Autocast {
 public:
  [[nodiscard]] explicit Autocast(bool enabled = true);
  ~Autocast();
  Autocast(const Autocast&) = delete;
  Autocast& operator=(const Autocast&) = delete;

 private:
  detail::AutocastMode outer_;
};

}  // namespace wick
