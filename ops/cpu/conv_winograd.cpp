// 3 x 3 convolution by Winograd's method (see winograd.h), in all three directions. A worker takes a block of
// tiles through all three steps, so that what is transformed stays in the caches.
#include <utility>

#include "wick/ops/cpu/conv_algorithm.h"
#include "wick/ops/cpu/conv_work.h"
#include "wick/ops/cpu/packed_conv.h"
#include "wick/ops/cpu/widened.h"
#include "wick/ops/cpu/winograd.h"
#include "wick/tensor/cpu/parallel.h"
#include "wick/tensor/element_types.h"

namespace wick::cpu {
namespace {

using namespace winograd;

/// If workers would get fewer tiles than this each, they share the tiles and take different filters.
constexpr int64_t least_part = 96;

/// `count` panels of `lines` for each position. A panel's positions lie together.
Transformed lay_out(const Tiling& tiling, int64_t count, int64_t lines, int64_t width,
                    float* data = nullptr) {
  const int64_t position_stride = staggered(lines * width);
  return {{data, Words::floats, width, count, tiling.positions * position_stride}, position_stride};
}

int64_t words_in(const Transformed& layout) { return layout.panels.count * layout.panels.stride; }

/// The filters as [panel, tap, channel of the source, column]. The last two dimensions are one, with a gap.
Tensor pack_taps(const Tensor& weight, ConvPass pass, int64_t width) {
  const bool is_forward = pass == ConvPass::forward;
  const int64_t panels = weight.size(is_forward ? 0 : 1) / width;
  const int64_t tap_stride = staggered(weight.size(is_forward ? 1 : 0) * width);
  Tensor filters = allocate({panels, taps, tap_stride}, DType::float32, Device::cpu());
  parallel_for(panels * taps, tap_stride, [&](int64_t first, int64_t last) {
    for (int64_t index = first; index < last; ++index) {
      const int64_t tap = is_forward ? index % taps : taps - 1 - index % taps;
      pack_tap(weight, pass, 1, tap, {0, weight.size(is_forward ? 1 : 0)}, index / taps * width,
               {elements<float>(filters) + index * tap_stride, Words::floats, width, 1, 0});
    }
  });
  return filters;
}

/// The forward pass or the input gradient. Rows of the products are tiles. Transformed filters are four times
/// the size, so only a few are kept. Many would come from memory, and are transformed again for each block of
/// tiles.
class TileProducts {
 public:
  /// `filters` are as pack_taps() gives them.
  TileProducts(const ConvShape& shape, ConvPass pass, int64_t tile, const Tensor& source,
               const Tensor& filters, const Tensor& bias, const GradOut& out)
      : source_(source),
        bias_(widened(bias)),
        out_(out),
        // The input gradient is a convolution with the taps reversed.
        top_(pass == ConvPass::forward ? shape.rows.padding : 2 - shape.rows.padding),
        left_(pass == ConvPass::forward ? shape.columns.padding : 2 - shape.columns.padding),
        tiling_(shape, pass, tile),
        panels_(filters.size(0)),
        width_(out.tensor.size(1) / panels_),
        grid_(workers_for(shape), tiling_.count, least_part, panels_),
        keeps_filters_(are_worth_keeping(source.size(1) * out.tensor.size(1), tiling_.count)),
        depth_(largest_depth(source.size(1))),
        steps_(source.size(1) / depth_),
        tap_stride_(filters.size(2)),
        filters_(filters) {}

  void run(const FoldedEpilogue* epilogue = nullptr) const {
    const int64_t tile_words = words_in(lay_out(tiling_, steps_, block_tiles_, depth_));
    const int64_t sum_words = words_in(lay_out(tiling_, 1, block_tiles_, width_));
    const int64_t row_words = keeps_filters_ ? 0 : tiling_.inputs * staggered(depth_ * width_);
    const Tensor kept = keeps_filters_ ? transformed_filters() : Tensor();
    const int64_t blocks = ceil_div(tiling_.count, block_tiles_ * grid_.parts) * grid_.parts;
    Tasks tasks(grid_.workers(), blocks * panels_);
    for_each_worker(grid_.workers(), tile_words + sum_words + row_words, [&](int64_t worker, float* scratch) {
      const Scratch room{lay_out(tiling_, steps_, block_tiles_, depth_, scratch),
                         lay_out(tiling_, 1, block_tiles_, width_, scratch + tile_words),
                         lay_out(tiling_, panels_ * steps_, depth_, width_,
                                 keeps_filters_ ? elements<float>(kept) : scratch + tile_words + sum_words)};
      int64_t transformed = -1;
      tasks.work(worker, [&](int64_t task) {
        const Span block = piece(tiling_.count, blocks, task / panels_);
        const int64_t panel = task % panels_;
        if (std::exchange(transformed, block.begin) != block.begin)
          transform_inputs({source_, tiling_, block, 0, top_, left_}, room.tiles);
        for (int64_t step = 0; step < steps_; ++step) add_products(room, block, panel * steps_ + step);
        const float* const bias = bias_.defined() ? elements<float>(bias_) + panel * width_ : nullptr;
        write_results(room.sums, bias, out_.accumulate, {out_.tensor, tiling_, block, panel * width_});
        if (epilogue != nullptr) apply(*epilogue, {out_.tensor, tiling_, block, panel * width_}, width_);
      });
    });
  }

 private:
  struct Scratch {
    Transformed tiles;
    Transformed sums;
    /// All of them if they are kept, and otherwise one row of positions.
    Transformed filters;
  };

  static bool are_worth_keeping(int64_t filters, int64_t tiles) {
    return tiles >= 200 && filters <= std::min<int64_t>(128 * tiles, 256 * 256);
  }

  /// The channels in one step of the sum.
  static int64_t largest_depth(int64_t channels) {
    int64_t depth = 64;
    while (channels % depth != 0) depth -= left_width;
    return depth;
  }

  const float* filters_of(int64_t turn) const {
    return elements<float>(filters_) + turn / steps_ * taps * tap_stride_ + turn % steps_ * depth_ * width_;
  }

  Tensor transformed_filters() const {
    const int64_t count = panels_ * steps_;
    Tensor result =
        allocate({words_in(lay_out(tiling_, count, depth_, width_))}, DType::float32, Device::cpu());
    const Transformed all = lay_out(tiling_, count, depth_, width_, elements<float>(result));
    const int64_t inputs = tiling_.inputs;
    parallel_for(count * inputs, inputs * depth_ * width_, [&](int64_t first, int64_t last) {
      for (int64_t index = first; index < last; ++index) {
        Transformed row = all;
        row.panels.data = all.at(index * inputs);
        transform_filters(tiling_, filters_of(index / inputs), tap_stride_, depth_ * width_, index % inputs,
                          row);
      }
    });
    return result;
  }

  /// A turn is one step of one panel's sum. Short steps also keep the sum's rounding small.
  void add_products(const Scratch& room, Span block, int64_t turn) const {
    const int64_t inputs = tiling_.inputs;
    const int64_t turns = panels_ * steps_;
    const Stretch whole{0, 0, depth_};
    for (int64_t row = 0; row < inputs; ++row) {
      const int64_t tiles = (turn % steps_ * inputs + row) * inputs;
      const int64_t filters = keeps_filters_ ? (turn * inputs + row) * inputs : 0;
      const auto next_of = [&](const Transformed& side, int64_t first, int64_t words) {
        return Ahead(side.at(first + 1), words).repeated(inputs, side.position_stride * sizeof(float));
      };
      Ahead next;
      if (turns <= 2) {
        // So few filters stay in the cache, and leave room to fetch the next block.
        next = share_of(source_, {block.end, block.end + length(block)}, tiling_.count)
                   .piece(turns * inputs, turn * inputs + row);
      } else if (keeps_filters_) {
        next = next_of(room.filters, filters, depth_ * width_);
      } else {
        next = Ahead(filters_of((turn + 1) % turns), depth_ * width_)
                   .repeated(taps, tap_stride_ * sizeof(float))
                   .piece(inputs, row);
      }
      if (!keeps_filters_)
        transform_filters(tiling_, filters_of(turn), tap_stride_, depth_ * width_, row, room.filters);
      multiply({.stretches = {&whole, 1},
                .a = room.tiles.at(tiles),
                .a_rows = std::span(a_rows_).first(length(block)),
                .b = {room.filters.at(filters), Words::floats, width_},
                .c = room.sums.at(row * inputs),
                .c_rows = c_rows_.data(),
                .accumulate = turn % steps_ > 0,
                .batch = {inputs, room.tiles.position_stride, room.filters.position_stride,
                          room.sums.position_stride},
                .ahead = {next_of(room.tiles, tiles, length(block) * depth_), next}});
    }
  }

  Tensor source_;
  Tensor bias_;
  GradOut out_;
  int64_t top_;
  int64_t left_;
  Tiling tiling_;
  int64_t panels_;
  int64_t width_;
  Grid grid_;
  bool keeps_filters_;
  /// A larger block shares the cost of transforming the filters, and a smaller one fits the cache better.
  int64_t block_tiles_ = keeps_filters_ ? 54 : 72;
  int64_t depth_;
  int64_t steps_;
  int64_t tap_stride_;
  Tensor filters_;
  std::vector<int64_t> a_rows_ = multiples(block_tiles_, depth_);
  std::vector<int64_t> c_rows_ = multiples(block_tiles_, width_);
};

/// Rows of the products are filters, columns are channels, and the sum runs over tiles.
void sum_weight_gradient(const ConvShape& shape, int64_t tile, const Tensor& grad, const Tensor& x,
                         const GradOut& out) {
  // The inputs are transformed again for each group of so many filters, whose gradients then fit the cache.
  constexpr int64_t group_filters = 256;
  const Tiling tiling(shape, ConvPass::weight_gradient, tile);
  const int64_t positions = tiling.positions;
  const int64_t channels = shape.in_channels;
  const int64_t width = panel_width(channels);
  const int64_t height = shape.out_channels % 32 == 0 ? 32 : left_width;
  const int64_t panels = shape.out_channels / height;
  const Grid grid(workers_for(shape), tiling.count, least_part, panels);
  const int64_t block_tiles = width == 64 ? 64 : 96;
  const std::vector<int64_t> a_rows = multiples(height, 1);
  const std::vector<int64_t> c_rows = multiples(height, width);
  const int64_t right_words = words_in(lay_out(tiling, 1, block_tiles, width));
  const int64_t sum_words = words_in(lay_out(tiling, 1, height, width));
  const int64_t left_words =
      words_in(lay_out(tiling, std::min(panels, group_filters / height), block_tiles, height));
  const PartialSums totals(out, grid.parts);

  const auto add_block = [&](Span group, Span block, float* scratch, float* total, bool accumulate) {
    const Transformed right = lay_out(tiling, 1, block_tiles, width, scratch);
    const Transformed sums = lay_out(tiling, 1, height, width, scratch + right_words);
    const Transformed left =
        lay_out(tiling, group.end - group.begin, block_tiles, height, scratch + right_words + sum_words);
    const Stretch whole{0, 0, block.end - block.begin};
    transform_gradients({grad, tiling, block, group.begin * height}, left);
    for (int64_t channel = 0; channel < channels; channel += width) {
      transform_inputs({x, tiling, block, channel, shape.rows.padding, shape.columns.padding}, right);
      for (int64_t panel = 0; panel < left.panels.count; ++panel) {
        const int64_t index = panel * positions;
        multiply({.stretches = {&whole, 1},
                  .a = left.at(index),
                  .a_rows = a_rows,
                  .a_step = height,
                  .b = {right.at(0), Words::floats, width},
                  .c = sums.at(0),
                  .c_rows = c_rows.data(),
                  .c_is_cached = true,
                  .batch = {positions, left.position_stride, right.position_stride, sums.position_stride},
                  .ahead = {Ahead(left.at(index + 1), positions * left.position_stride),
                            Ahead(right.at(1), (positions - 1) * right.position_stride)}});
        write_filters(tiling, sums, height, channels, accumulate,
                      total + (group.begin + panel) * height * taps * channels + channel);
      }
    }
  };
  for_each_worker(grid.workers(), right_words + sum_words + left_words, [&](int64_t worker, float* scratch) {
    const int64_t part = worker / grid.slices;
    for_each_block(
        piece(panels, grid.slices, worker % grid.slices), group_filters / height, [&](Span group, bool) {
          for_each_block(piece(tiling.count, grid.parts, part), block_tiles, [&](Span block, bool is_first) {
            add_block(group, block, scratch, totals.of(part), !is_first || totals.starts_full(part));
          });
        });
  });
  totals.finish();
}

template <int64_t tile>
struct Winograd final : ConvAlgorithm {
  bool takes(const ConvShape& shape, ConvPass pass) const override {
    const auto is_plain = [](const Window& axis) {
      return axis.kernel == 3 && axis.stride == 1 && axis.dilation == 1;
    };
    const int64_t columns = pass == ConvPass::forward ? shape.out_channels : shape.in_channels;
    return shape.groups == 1 && is_plain(shape.rows) && is_plain(shape.columns) && panel_width(columns) > 0 &&
           shape.in_channels % left_width == 0 && shape.out_channels % left_width == 0;
  }

  bool takes_bfloat16() const override { return true; }

  void forward(const ConvShape& shape, const Tensor& x, const Tensor& weight, const Tensor& bias,
               const Tensor& y) const override {
    const Tensor filters = pack_taps(weight, ConvPass::forward, panel_width(shape.out_channels));
    TileProducts(shape, ConvPass::forward, tile, x, filters, bias, {y}).run();
  }

  void input_gradient(const ConvShape& shape, const Tensor& grad, const Tensor& weight,
                      const GradOut& out) const override {
    const Tensor filters = pack_taps(weight, ConvPass::input_gradient, panel_width(shape.in_channels));
    TileProducts(shape, ConvPass::input_gradient, tile, grad, filters, {}, out).run();
  }

  void weight_gradient(const ConvShape& shape, const Tensor& grad, const Tensor& x,
                       const GradOut& out) const override {
    sum_weight_gradient(shape, tile, grad, x, out);
  }
};

struct PackedWinograd final : PackedConv {
  bool takes(const ConvShape& shape) const override {
    return &ConvAlgorithm::choose(shape, ConvPass::forward, DType::float32) == &ConvAlgorithm::winograd();
  }

  Tensor pack(const Tensor& weight) const override {
    return pack_taps(weight, ConvPass::forward, panel_width(weight.size(0)));
  }

  void convolve(const ConvShape& shape, const Tensor& x, const Tensor& filters,
                const FoldedEpilogue& epilogue, const Tensor& y) const override {
    TileProducts(shape, ConvPass::forward, small_tile, x, filters, {}, {y}).run(&epilogue);
  }
};

}  // namespace

const PackedConv& PackedConv::winograd() { return instance<PackedWinograd>; }

const ConvAlgorithm& ConvAlgorithm::winograd() { return instance<Winograd<small_tile>>; }

const ConvAlgorithm& ConvAlgorithm::large_winograd() { return instance<Winograd<large_tile>>; }

}  // namespace wick::cpu
