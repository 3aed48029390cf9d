// Changes to the levels of an image of bytes, each of which is a table for each channel.
#include <algorithm>
#include <array>
#include <numeric>
#include <utility>
#include <vector>

#include "wick/data/transforms/cpu/image_ops.h"
#include "wick/data/transforms/cpu/rows.h"

namespace wick::data {
namespace {

constexpr int levels = 256;
using Table = std::array<uint8_t, levels>;
using Histogram = std::array<int64_t, levels>;

/// `function` is called for the levels in rising order, and its result is clipped.
template <class Function>
Table tabulate(const Function& function) {
  Table table;
  for (int level = 0; level < levels; ++level)
    table[level] = static_cast<uint8_t>(std::clamp<int64_t>(function(level), 0, levels - 1));
  return table;
}

Table unchanged() {
  return tabulate([](int level) { return level; });
}

Tensor look_up(const Tensor& image, const std::vector<Table>& tables) {
  const Rows<uint8_t> from(image);
  Tensor result = new_image(from.channels, from.size(), DType::uint8);
  visit_channels(from.channels, [&](auto channels) {
    // The compiler knows that a store of a byte cannot change these local copies.
    const Table* const table = tables.data();
    const int64_t length = from.length();
    auto* target = result.data<uint8_t>();
    for (int64_t y = 0; y < from.height; ++y, target += length) {
      const uint8_t* const source = from[y];
      for (int64_t i = 0; i < length; i += channels) {
        for (int64_t c = 0; c < channels; ++c) target[i + c] = table[c][source[i + c]];
      }
    }
  });
  return result;
}

/// `make_table` gets a channel's histogram, and its darkest and brightest level, which differ.
Tensor look_up_by_histogram(const Tensor& image, Table (*make_table)(const Histogram&, int, int)) {
  const Rows<uint8_t> rows(image);
  std::vector<Histogram> histograms(rows.channels);
  visit_channels(rows.channels, [&](auto channels) {
    const int64_t length = rows.length();
    for (int64_t y = 0; y < rows.height; ++y) {
      const uint8_t* const row = rows[y];
      for (int64_t i = 0; i < length; i += channels) {
        for (int64_t c = 0; c < channels; ++c) ++histograms[c][row[i + c]];
      }
    }
  });
  std::vector<Table> tables;
  for (const Histogram& counts : histograms) {
    int darkest = 0;
    int brightest = levels - 1;
    while (counts[darkest] == 0) ++darkest;
    while (counts[brightest] == 0) --brightest;
    tables.push_back(darkest == brightest ? unchanged() : make_table(counts, darkest, brightest));
  }
  return look_up(image, tables);
}

}  // namespace

Tensor posterize(const Tensor& bytes, int bits) {
  const Table table = tabulate([dropped = 8 - bits](int level) { return level >> dropped << dropped; });
  return look_up(bytes, std::vector(bytes.size(0), table));
}

Tensor solarize(const Tensor& bytes, double threshold) {
  const Table table = tabulate([=](int level) { return level < threshold ? level : 255 - level; });
  return look_up(bytes, std::vector(bytes.size(0), table));
}

Tensor autocontrast(const Tensor& bytes) {
  return look_up_by_histogram(bytes, [](const Histogram& /*counts*/, int darkest, int brightest) {
    const double gain = 255.0 / (brightest - darkest);
    return tabulate([=](int level) { return static_cast<int64_t>(level * gain - darkest * gain); });
  });
}

Tensor equalize(const Tensor& bytes) {
  return look_up_by_histogram(bytes, [](const Histogram& counts, int /*darkest*/, int brightest) {
    const int64_t per_level = std::accumulate(counts.begin(), counts.begin() + brightest, int64_t{0}) / 255;
    if (per_level == 0) return unchanged();
    int64_t darker = 0;
    return tabulate([&](int level) {
      return (std::exchange(darker, darker + counts[level]) + per_level / 2) / per_level;
    });
  });
}

}  // namespace wick::data
