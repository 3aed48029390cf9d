// The loop under pooling and resizing: each pixel of one channels-last batch draws on a few pixels of
// another.
#pragma once

#include <array>
#include <span>
#include <vector>

#include "wick/ops/cpu/prefetch.h"
#include "wick/tensor/cpu/parallel.h"
#include "wick/tensor/element_types.h"

namespace wick::cpu {

/// A position in the source, with what the kernel wants to know about it.
template <class Label>
struct Link {
  int64_t position;
  Label label;
};

/// For each position of the target along one axis, the positions that it draws on.
template <class Label>
using Links = std::vector<std::vector<Link<Label>>>;

template <int64_t count>
using Lanes = std::integral_constant<int64_t, count>;

/// Calls `body(first, lanes)` for groups of channels whose size is known at compile time, so that `body` can
/// hold one group in registers.
template <bool has_bytes = false, class Body>
void for_each_channel_group(int64_t channels, const Body& body) {
  int64_t first = 0;
  // A loop is no wider than its narrowest elements make it.
  if constexpr (has_bytes) {
    for (; first + 64 <= channels; first += 64) body(first, Lanes<64>());
  }
  for (; first + 32 <= channels; first += 32) body(first, Lanes<32>());
  for (; first + 8 <= channels; first += 8) body(first, Lanes<8>());
  for (; first < channels; ++first) body(first, Lanes<1>());
}

/// How far to prefetch a source whose lines are taken `advance` bytes at a time. Short lines are fetched
/// whole lines ahead, since another link may be reading what lies nearer.
inline int64_t distance_by_lines(int64_t advance) {
  return advance > 8 * prefetch_distance ? prefetch_distance : ceil_div(prefetch_distance, advance) * advance;
}

/// Calls `body(offset, lanes, for_each_link)` for each group of channels of each pixel of `target`.
/// `for_each_link(visit)` calls `visit(combine(row's label, column's label), offset)` for that group in each
/// linked pixel of `source`. Offsets count elements from the start of their tensor.
template <class T, bool has_bytes = false, class Label, class Combine, class Body>
void for_each_pixel(const Links<Label>& rows, const Links<Label>& columns, Combine combine,
                    const Tensor& source, const Tensor& target, const Body& body) {
  const int64_t channels = target.size(1);
  const int64_t height = target.size(2);
  const int64_t width = target.size(3);
  const int64_t count = target.size(0) * height;
  if (count == 0) return;
  const int64_t distance = distance_by_lines(std::max<int64_t>(source.size(2) / height, 1) * source.size(3) *
                                             channels * sizeof(T));
  const auto lines = [=, from = elements<T>(source), to = elements<T>(target), down = rows.data(),
                      across = columns.data(), source_height = source.size(2),
                      source_width = source.size(3)](int64_t first, int64_t last) {
    for (int64_t row = first; row < last; ++row) {
      const int64_t image = row / height * source_height;
      const std::span<const Link<Label>> verticals = down[row % height];
      for (int64_t column = 0; column < width; ++column) {
        const std::span<const Link<Label>> horizontals = across[column];
        for_each_channel_group<has_bytes>(channels, [&](int64_t c, auto lanes) {
          prefetch(to + (row * width + column) * channels + c, lanes * sizeof(T));
          body((row * width + column) * channels + c, lanes, [&](const auto& visit) {
            for (const Link<Label> vertical : verticals) {
              const int64_t line = (image + vertical.position) * source_width;
              for (const Link<Label> horizontal : horizontals) {
                const int64_t offset = (line + horizontal.position) * channels + c;
                prefetch(from + offset, lanes * sizeof(T), distance);
                visit(combine(vertical.label, horizontal.label), offset);
              }
            }
          });
        });
      }
    }
  };
  parallel_vectorized(count, (source.numel() + target.numel()) / count, lines);
}

}  // namespace wick::cpu
