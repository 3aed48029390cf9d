// Asking for memory before it is needed. The processor's own guesses start afresh on each page, and give up
// on loops that take turns between several arrays.
#pragma once

#include <cstdint>

namespace wick::cpu {

/// Memory delivers about this many bytes in the time of one cache miss.
inline constexpr int64_t prefetch_distance = 4096;

/// Fetches the `bytes` that lie `distance` bytes beyond `data`. They need not be valid.
[[gnu::always_inline]] inline void prefetch(const void* data, int64_t bytes,
                                            int64_t distance = prefetch_distance) {
  for (int64_t i = 0; i < bytes; i += 64)
    __builtin_prefetch(reinterpret_cast<const void*>(reinterpret_cast<uintptr_t>(data) + distance + i));
}

}  // namespace wick::cpu
