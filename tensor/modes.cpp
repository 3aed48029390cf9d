#include "wick/tensor/modes.h"

#include <atomic>
#include <functional>
#include <string_view>

namespace wick {
namespace {

std::atomic<uint64_t> flips = 0;
std::atomic<uint64_t> changes = 0;

}  // namespace

AutocastMode& autocast_mode() {
  thread_local AutocastMode mode = AutocastMode::off;
  return mode;
}

AutocastPhase::AutocastPhase(AutocastMode mode) : outer_(autocast_mode()) {
  if (outer_ != AutocastMode::off) autocast_mode() = mode;
}

AutocastPhase::~AutocastPhase() { autocast_mode() = outer_; }

void note_flip(const void* switch_address) {
  // The address is hashed as bytes, since a pointer hashes to itself, and evenly spaced ones would cancel.
  const std::string_view bytes(reinterpret_cast<const char*>(&switch_address), sizeof switch_address);
  flips ^= std::hash<std::string_view>()(bytes);
}

void note_change() { ++changes; }

uint64_t modes_fingerprint() { return flips + changes; }

}  // namespace wick
