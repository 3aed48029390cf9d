// Checks that every rank of a world runs together, on tensors of the world's device.
#pragma once

#include "wick/dist/world.h"

namespace wick::test {

/// Every collective, op and type, blocking and asynchronous, at lengths of 0, 1, below the number of ranks
/// and not divisible by it.
void check_values(const dist::World& world);
/// All-reduce alone, with every op and type.
void check_all_reduce(const dist::World& world, int64_t length);
/// Channels-last, transposed, sliced and overlapping tensors, and ones without dimensions.
void check_layouts(const dist::World& world);
/// Sums of `length` reals that round: every rank gets the same bits, each time.
void check_same_bits(const dist::World& world, int64_t length);

}  // namespace wick::test
