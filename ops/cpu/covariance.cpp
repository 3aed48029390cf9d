#include "wick/ops/cpu/covariance.h"

#include <utility>

#include "wick/ops/cpu/tasks.h"

namespace wick::cpu {
namespace {

/// After a ReLU, many rows add the very same term, and its rounding adds up. So each sum in float32 is short:
/// of so many rows, and then of so many blocks.
constexpr int64_t block_rows = 32;
constexpr int64_t blocks_in_a_sum = 16;

/// Packs these rows, less the mean. Columns beyond the last stay as they are.
void pack_deviations(const float* x, const float* mean, int64_t columns, Span rows, const Panels& to) {
  vectorized([=] {
    for (int64_t row = 0; row < length(rows); ++row) {
      for (int64_t first = 0, panel = 0; first < columns; first += to.width, ++panel) {
        const float* const from = x + (rows.begin + row) * columns + first;
        float* const line = to.data + panel * to.stride + row * to.width;
        const int64_t count = std::min(to.width, columns - first);
#pragma omp simd
        for (int64_t c = 0; c < count; ++c) line[c] = from[c] - mean[first + c];
      }
    }
  });
}

}  // namespace

void find_covariance(const Tensor& x, const Tensor& mean, const Tensor& out) {
  const int64_t rows = x.size(0);
  const int64_t columns = x.size(1);
  const PanelColumns panels(columns, 1);
  const int64_t pitch = panels.count * panels.width;
  const int64_t size = columns * pitch;
  const int64_t stride = staggered(block_rows * panels.width);
  std::vector<int64_t> a_rows(columns);
  for (int64_t c = 0; c < columns; ++c) a_rows[c] = c / panels.width * stride + c % panels.width;
  const std::vector<int64_t> c_rows = multiples(columns, pitch);
  const int64_t parts = workers_worth(rows * size / 8);
  std::vector<double> totals(parts * size);

  for_each_worker(parts, panels.count * stride + size, [&](int64_t part, float* scratch) {
    std::fill_n(scratch, panels.count * stride + size, 0);
    float* const sums = scratch + panels.count * stride;
    const auto add_block = [&](Span block, bool /*is_first*/) {
      pack_deviations(elements<float>(x), elements<float>(mean), columns, block,
                      {scratch, Words::floats, panels.width, panels.count, stride});
      const Stretch whole{0, 0, length(block)};
      const Ahead next = block_of(x, columns, {block.end, block.end + block_rows}, {0, columns});
      // The result is symmetric, so a panel needs no rows beyond its own columns.
      for (int64_t panel = 0; panel < panels.count; ++panel) {
        multiply({.stretches = {&whole, 1},
                  .a = scratch,
                  .a_rows = std::span(a_rows).first(std::min((panel + 1) * panels.width, columns)),
                  .a_step = panels.width,
                  .b = {scratch + panel * stride, Words::floats, panels.width},
                  .c = sums + panel * panels.width,
                  .c_rows = c_rows.data(),
                  .accumulate = true,
                  .c_is_cached = true,
                  .ahead = {next.piece(panels.count, panel)}});
      }
    };
    for_each_block(piece(rows, parts, part), block_rows * blocks_in_a_sum, [&](Span own, bool /*is_first*/) {
      for_each_block(own, block_rows, add_block);
      vectorized([=, total = totals.data() + part * size] {
#pragma omp simd
        for (int64_t i = 0; i < size; ++i) total[i] += std::exchange(sums[i], 0);
      });
    });
  });

  float* const result = elements<float>(out);
  parallel_for(columns, columns * parts, [&](int64_t first, int64_t last) {
    for (int64_t i = first; i < last; ++i) {
      for (int64_t j = i; j < columns; ++j) {
        double sum = 0;
        for (int64_t part = 0; part < parts; ++part) sum += totals[part * size + i * pitch + j];
        result[i * columns + j] = result[j * columns + i] =
            static_cast<float>(sum / static_cast<double>(rows));
      }
    }
  });
}

}  // namespace wick::cpu
