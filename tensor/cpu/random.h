// Philox in vectors.
#pragma once

#include <array>

#include "wick/tensor/philox.h"

namespace wick::cpu {

inline constexpr int64_t positions_in_a_block = 128;
using WordBlock = std::array<uint32_t, 4 * positions_in_a_block>;

/// Writes random_words() of `count` positions, from `first` on. It may fill more of the block than that.
void draw_words(const RandomKey& key, uint64_t first, int64_t count, WordBlock& words);

}  // namespace wick::cpu
