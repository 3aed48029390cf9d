// Comparing what Wick draws with counts of what PyTorch drew.
#pragma once

#include <gtest/gtest.h>

#include <cmath>
#include <functional>
#include <vector>

#include "tests/support/fixture.h"
#include "wick/tensor/random.h"

namespace wick::test {

/// The case's "counts" has a histogram for each number that `draw` returns. Each is held to the two-sample
/// Kolmogorov-Smirnov test, at a level of 1 in 10,000.
inline void expect_drawn_as(const StateDict& expected, const std::function<std::vector<int64_t>()>& draw) {
  constexpr int theirs = 10000;
  constexpr int ours = 4000;
  const Tensor counts = expected.at("counts");
  std::vector histograms(counts.size(0), std::vector<double>(counts.size(1)));
  manual_seed(0);
  for (int i = 0; i < ours; ++i) {
    const std::vector<int64_t> numbers = draw();
    for (size_t row = 0; row < histograms.size(); ++row) histograms[row].at(numbers.at(row)) += 1.0 / ours;
  }
  for (int64_t row = 0; row < counts.size(0); ++row) {
    const std::vector<double> reference = counts.select(0, row).to_vector<double>();
    double gap = 0;
    for (size_t value = 0; value < reference.size(); ++value) {
      gap += histograms[row][value] - reference[value] / theirs;
      EXPECT_LT(std::abs(gap), 2.23 * std::sqrt(1.0 / ours + 1.0 / theirs))
          << "number " << row << " at " << value;
    }
  }
}

}  // namespace wick::test
