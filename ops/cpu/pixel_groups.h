// The pixels of a convolution's result, in groups that have the same taps outside the padding.
#pragma once

#include <vector>

#include "wick/ops/kernels/conv.h"

namespace wick::cpu {

/// The source is the input and the target the output or, for the input gradient, the other way round.
class PixelGroups {
 public:
  struct Tap {
    /// The tap's place in the filter, counted row by row.
    int64_t index;
    /// How many pixels its source lies beyond that of the group's first tap.
    int64_t distance;
  };

  /// For each pixel, the offsets of its first tap's source and of itself.
  struct Pixels {
    std::vector<int64_t> sources;
    std::vector<int64_t> targets;
  };

  PixelGroups(const ConvShape& shape, ConvPass pass);

  /// The taps of each group.
  const std::vector<std::vector<Tap>>& taps() const { return taps_; }
  /// The target's rows, of all images.
  int64_t lines() const { return batch_ * rows_.size; }
  /// How many pieces of the lines suit sort(). It is a multiple of `workers`.
  int64_t chunks(int64_t workers) const;
  /// Fills `groups` with the pixels of these lines. A pixel's offset grows by `source_step` or `target_step`.
  void sort(Span lines, int64_t source_step, int64_t target_step, std::vector<Pixels>& groups) const;

 private:
  /// The groups of positions along one axis.
  struct Axis {
    Axis(const Window& window, bool is_reversed);

    int64_t sources;
    int64_t size;
    std::vector<std::vector<std::pair<int64_t, int64_t>>> groups;
    std::vector<int64_t> group_of;
    std::vector<int64_t> first_source;
  };

  int64_t batch_;
  Axis rows_;
  Axis columns_;
  std::vector<std::vector<Tap>> taps_;
};

}  // namespace wick::cpu
