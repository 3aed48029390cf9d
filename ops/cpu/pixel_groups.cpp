#include "wick/ops/cpu/pixel_groups.h"

#include "wick/tensor/cpu/parallel.h"

namespace wick::cpu {

PixelGroups::Axis::Axis(const Window& window, bool is_reversed)
    : sources(is_reversed ? window.out : window.in), size(is_reversed ? window.in : window.out) {
  for (int64_t position = 0; position < size; ++position) {
    std::vector<std::pair<int64_t, int64_t>> taps;
    int64_t first = 0;
    for (int64_t tap = 0; tap < window.kernel; ++tap) {
      int64_t source = window.source(position, tap);
      if (is_reversed) {
        const int64_t distance = position - window.source(0, tap);
        source = distance % window.stride == 0 ? distance / window.stride : -1;
      }
      if (source < 0 || source >= sources) continue;
      if (taps.empty()) first = source;
      taps.emplace_back(tap, source - first);
    }
    group_of.push_back(std::ranges::find(groups, taps) - groups.begin());
    if (group_of.back() == std::ssize(groups)) groups.push_back(taps);
    first_source.push_back(first);
  }
}

PixelGroups::PixelGroups(const ConvShape& shape, ConvPass pass)
    : batch_(shape.batch),
      rows_(shape.rows, pass == ConvPass::input_gradient),
      columns_(shape.columns, pass == ConvPass::input_gradient) {
  for (const auto& down : rows_.groups) {
    for (const auto& across : columns_.groups) {
      std::vector<Tap>& taps = taps_.emplace_back();
      for (const auto& [r, below] : down) {
        for (const auto& [s, beside] : across)
          taps.push_back({r * shape.columns.kernel + s, below * columns_.sources + beside});
      }
    }
  }
}

int64_t PixelGroups::chunks(int64_t workers) const {
  constexpr int64_t chunk_pixels = 384;
  return ceil_div(lines() * columns_.size, chunk_pixels * workers) * workers;
}

void PixelGroups::sort(Span lines, int64_t source_step, int64_t target_step,
                       std::vector<Pixels>& groups) const {
  groups.resize(taps_.size());
  for (Pixels& pixels : groups) {
    pixels.sources.clear();
    pixels.targets.clear();
  }
  for (int64_t line = lines.begin; line < lines.end; ++line) {
    const int64_t row = line % rows_.size;
    const int64_t first = (line / rows_.size * rows_.sources + rows_.first_source[row]) * columns_.sources;
    Pixels* const across = &groups[rows_.group_of[row] * columns_.groups.size()];
    for (int64_t column = 0; column < columns_.size; ++column) {
      Pixels& pixels = across[columns_.group_of[column]];
      pixels.sources.push_back((first + columns_.first_source[column]) * source_step);
      pixels.targets.push_back((line * columns_.size + column) * target_step);
    }
  }
}

}  // namespace wick::cpu
