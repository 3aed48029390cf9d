// Winograd's F(4 x 4, 3 x 3) for inference on small maps. Transformed filters are four times the size, and
// one image uses each so few times that reading them from memory would cost more than the method saves. So
// the taps are packed as they are, and each row of G w G' is made in registers and multiplied with four tiles
// at once.
#include "wick/ops/cpu/packed_conv.h"
#include "wick/ops/cpu/simd.h"
#include "wick/ops/cpu/tasks.h"
#include "wick/ops/cpu/winograd.h"
#include "wick/ops/cpu/winograd_matrices.h"
#include "wick/tensor/element_types.h"
#include "wick/tensor/layout.h"

namespace wick::cpu {
namespace winograd {
namespace {

using S = Simd<16>;
using P = Points<small_tile>;

constexpr int64_t side = P::inputs;
constexpr int64_t tiles_at_once = 4;
constexpr int64_t block_tiles = 16;
/// The channels in one step of the sum, whose filters stay in the first-level cache.
constexpr int64_t depth = 32;
constexpr int64_t step_words = depth * taps * S::lanes;
// The distances between positions, which are an odd number of cache lines.
constexpr int64_t tile_stride = block_tiles * depth + S::lanes;
constexpr int64_t sum_stride = block_tiles * S::lanes + S::lanes;

/// A row of G is this times 1, p and p p. The loop leaves it out, and the sums get it afterwards.
constexpr float factor_of(int64_t row) { return P::g[row][row + 1 == side ? 2 : 0]; }

/// One step of the sum for one row of positions, four tiles and one vector of filters.
template <int64_t row>
[[gnu::always_inline]] inline void add_row(const float* filters, const float* tiles, float* sums,
                                           bool accumulate, uintptr_t& ahead, int64_t ahead_step) {
  S::Floats totals[side][tiles_at_once] = {};
  const float* tile = tiles + row * side * tile_stride;
  for (const float* const end = filters + step_words; filters != end; filters += taps * S::lanes, ++tile) {
    __builtin_prefetch(reinterpret_cast<const void*>(ahead), 0, 2);
    __builtin_prefetch(reinterpret_cast<const void*>(ahead + 48), 0, 2);
    ahead += ahead_step;
    S::Floats x[3];
#pragma GCC unroll 3
    for (int64_t column = 0; column < 3; ++column) {
      S::load(x[column], filters + ((row == 0 ? 0 : 6) + column) * S::lanes);
      if constexpr (row > 0 && row + 1 < side) {
        constexpr float p = P::g[row][1] / P::g[row][0];
        S::Floats top, middle;
        S::load(top, filters + column * S::lanes);
        S::load(middle, filters + (3 + column) * S::lanes);
        x[column] = top + p * (middle + p * x[column]);
      }
    }
    const auto add = [&](int64_t column, const S::Floats& filter) __attribute__((always_inline)) {
#pragma GCC unroll 4
      for (int64_t i = 0; i < tiles_at_once; ++i)
        totals[column][i] += filter * tile[column * tile_stride + i * depth];
    };
    add(0, x[0]);
    add(side - 1, x[2]);
#pragma GCC unroll 2
    for (int64_t pair = 0; pair < P::pairs; ++pair) {
      const S::Floats even = x[0] + P::powers[pair][2] * x[2];
      add(2 * pair + 1, even + P::powers[pair][1] * x[1]);
      add(2 * pair + 2, even + -P::powers[pair][1] * x[1]);
    }
  }
#pragma GCC unroll 6
  for (int64_t column = 0; column < side; ++column) {
#pragma GCC unroll 4
    for (int64_t i = 0; i < tiles_at_once; ++i) {
      S::store_or_add(sums + (row * side + column) * sum_stride + i * S::lanes,
                      totals[column][i] * (factor_of(row) * factor_of(column)), accumulate);
    }
  }
}

/// One step for all positions. It fetches the next step's filters meanwhile.
void add_step([[maybe_unused]] const float* filters, [[maybe_unused]] const float* tiles,
              [[maybe_unused]] int64_t count, [[maybe_unused]] float* sums,
              [[maybe_unused]] bool accumulate) {
#ifdef __x86_64__
  run_avx512([=]() __attribute__((flatten)) {
    auto ahead = reinterpret_cast<uintptr_t>(filters + step_words);
    const int64_t ahead_step = taps * sizeof(S::Floats) / side / ceil_div(count, tiles_at_once);
    for (int64_t first = 0; first < count; first += tiles_at_once) {
      [&]<int64_t... row>(std::integer_sequence<int64_t, row...>) __attribute__((always_inline)) {
        (add_row<row>(filters, tiles + first * depth, sums + first * S::lanes, accumulate, ahead, ahead_step),
         ...);
      }(std::make_integer_sequence<int64_t, side>());
    }
  });
#endif
}

struct FusedWinograd final : PackedConv {
  bool takes(const ConvShape& shape) const override {
    const auto is_plain = [](const Window& axis) {
      return axis.kernel == 3 && axis.stride == 1 && axis.dilation == 1;
    };
    return supports(Feature::avx512) && shape.groups == 1 && is_plain(shape.rows) &&
           is_plain(shape.columns) && shape.in_channels % depth == 0 && shape.out_channels % S::lanes == 0;
  }

  /// [vector of filters, channel, tap, filter].
  Tensor pack(const Tensor& weight) const override {
    const int64_t channels = weight.size(1);
    const int64_t words = channels * taps * S::lanes;
    Tensor filters = allocate({weight.size(0) / S::lanes, words}, DType::float32, Device::cpu());
    parallel_for(filters.size(0), words, [&](int64_t first, int64_t last) {
      float* const by_tap = thread_scratch(words);
      for (int64_t vector = first; vector < last; ++vector) {
        pack_columns(weight, vector * words, channels * taps, channels * taps,
                     {by_tap, Words::floats, S::lanes, 1, 0});
        float* const to = elements<float>(filters) + vector * words;
        for (int64_t line = 0; line < channels * taps; ++line)
          std::copy_n(by_tap + (line % taps * channels + line / taps) * S::lanes, S::lanes,
                      to + line * S::lanes);
      }
    });
    return filters;
  }

  void convolve(const ConvShape& shape, const Tensor& x, const Tensor& filters,
                const FoldedEpilogue& epilogue, const Tensor& y) const override {
    const Tiling tiling(shape, ConvPass::forward, small_tile);
    const int64_t workers = workers_for(shape);
    const int64_t steps = shape.in_channels / depth;
    const int64_t vectors = shape.out_channels / S::lanes;
    const int64_t fours = ceil_div(tiling.count, tiles_at_once);
    const int64_t blocks = ceil_div(tiling.count, block_tiles);
    // Each slice of the filters transforms the tiles again, so there are only enough to keep the workers
    // busy.
    const int64_t slices = std::min(vectors, workers == 1 ? 1 : ceil_div(2 * workers, blocks));
    const int64_t tile_words = steps * tiling.positions * tile_stride;
    const float* const packed = elements<float>(filters);
    for_each_task(workers, slices * blocks, [&](int64_t task) {
      float* const scratch = thread_scratch(tile_words + tiling.positions * sum_stride);
      const Transformed tiles{{scratch, Words::floats, depth, steps, tiling.positions * tile_stride},
                              tile_stride};
      const Transformed sums{{scratch + tile_words, Words::floats, S::lanes, 1, 0}, sum_stride};
      const Span own = piece(fours, blocks, task % blocks);
      const Span block{own.begin * tiles_at_once, std::min(own.end * tiles_at_once, tiling.count)};
      transform_inputs({x, tiling, block, 0, shape.rows.padding, shape.columns.padding}, tiles);
      // The tiles that fill up the last four are zeros, since stale bits could be slow subnormal numbers.
      const int64_t spare = length(own) * tiles_at_once - length(block);
      for (int64_t i = 0; spare > 0 && i < steps * tiling.positions; ++i)
        std::fill_n(tiles.at(i) + length(block) * depth, spare * depth, 0.0F);
      const Span slice = piece(vectors, slices, task / blocks);
      for (int64_t vector = slice.begin; vector < slice.end; ++vector) {
        for (int64_t step = 0; step < steps; ++step) {
          add_step(packed + (vector * steps + step) * step_words, tiles.at(step * tiling.positions),
                   length(block), sums.at(0), step > 0);
        }
        write_results(sums, nullptr, false, {y, tiling, block, vector * S::lanes});
      }
      apply(epilogue, {y, tiling, block, slice.begin * S::lanes}, length(slice) * S::lanes);
    });
  }
};

}  // namespace

void apply(const FoldedEpilogue& epilogue, const Tiles& tiles, int64_t columns) {
  const Tiling& tiling = tiles.tiling;
  const Span block = tiles.span;
  const int64_t height = tiles.image.size(2);
  const int64_t width = tiles.image.size(3);
  for (int64_t line = block.begin / tiling.across; line * tiling.across < block.end; ++line) {
    const int64_t left = std::max<int64_t>(block.begin - line * tiling.across, 0) * tiling.outputs;
    const int64_t right = std::min((block.end - line * tiling.across) * tiling.outputs, width);
    const int64_t top = line % tiling.down * tiling.outputs;
    for (int64_t row = top; row < std::min(top + tiling.outputs, height); ++row) {
      const int64_t first = (line / tiling.down * height + row) * width;
      epilogue.apply_in_place({first + left, first + right},
                              {tiles.first_channel, tiles.first_channel + columns});
    }
  }
}

}  // namespace winograd

const PackedConv& PackedConv::fused_winograd() { return instance<winograd::FusedWinograd>; }

}  // namespace wick::cpu
