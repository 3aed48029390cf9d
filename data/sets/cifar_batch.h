// One of CIFAR's batch files, in either edition: records of bytes, or a pickled dictionary.
#pragma once

#include <span>

#include "wick/base/cursor.h"

namespace wick::data {

inline constexpr int64_t cifar_side = 32;
inline constexpr int64_t cifar_image_bytes = 3 * cifar_side * cifar_side;

/// The file must hold one image for each of `labels`. They go to `images` in the order H, W, C. `classes` is
/// 10 or 100.
void read_cifar_batch(io::Cursor file, int64_t classes, std::span<int64_t> labels, uint8_t* images);

}  // namespace wick::data
