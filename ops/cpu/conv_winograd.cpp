// 3 x 3 convolution by Winograd's method (see winograd.h), in all three directions. A worker takes a block of
// tiles through all three steps, so that what is transformed stays in the caches.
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
      pack_tap(weight, pass, tap, index / taps * width,
               {elements<float>(filters) + index * tap_stride, Words::floats, width, 1, 0});
    }
  });
  return filters;
}

/// The forward pass or the input gradient. Rows of the products are tiles. Filters are transformed again for
/// each block of tiles: kept whole they would be four times the size, and come from memory.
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
        depth_(largest_depth(source.size(1))),
        steps_(source.size(1) / depth_),
        panels_(filters.size(0)),
        width_(out.tensor.size(1) / panels_),
        grid_(workers_for(shape), tiling_.count, least_part, panels_),
        tap_stride_(filters.size(2)),
        filters_(filters) {}

  void run(const FoldedEpilogue* epilogue = nullptr) const {
    const int64_t tile_words = words_in(lay_out(tiling_, steps_, block_tiles, depth_));
    const int64_t sum_words = words_in(lay_out(tiling_, 1, block_tiles, width_));
    const int64_t words = tile_words + sum_words + tiling_.inputs * staggered(depth_ * width_);
    for_each_worker(grid_.workers(), words, [&](int64_t worker, float* scratch) {
      const Scratch room{lay_out(tiling_, steps_, block_tiles, depth_, scratch),
                         lay_out(tiling_, 1, block_tiles, width_, scratch + tile_words),
                         lay_out(tiling_, 1, depth_, width_, scratch + tile_words + sum_words)};
      const Span slice = piece(panels_, grid_.slices, worker % grid_.slices);
      for_each_block(
          piece(tiling_.count, grid_.parts, worker / grid_.slices), block_tiles, [&](Span block, bool) {
            transform_inputs({source_, tiling_, block, 0, top_, left_}, room.tiles);
            for (int64_t panel = slice.begin; panel < slice.end; ++panel) {
              for (int64_t step = 0; step < steps_; ++step) add_products(room, block, panel, step);
              const float* const bias = bias_.defined() ? elements<float>(bias_) + panel * width_ : nullptr;
              write_results(room.sums, bias, out_.accumulate, {out_.tensor, tiling_, block, panel * width_});
              if (epilogue != nullptr)
                apply(*epilogue, {out_.tensor, tiling_, block, panel * width_}, width_);
            }
          });
    });
  }

 private:
  static constexpr int64_t block_tiles = 72;

  struct Scratch {
    Transformed tiles;
    Transformed sums;
    Transformed filter_row;
  };

  /// The channels in one step of the sum.
  static int64_t largest_depth(int64_t channels) {
    int64_t depth = 64;
    while (channels % depth != 0) depth -= left_width;
    return depth;
  }

  const float* filters_of(int64_t panel, int64_t step) const {
    return elements<float>(filters_) + panel * taps * tap_stride_ + step * depth_ * width_;
  }

  void add_products(const Scratch& room, Span block, int64_t panel, int64_t step) const {
    const int64_t count = block.end - block.begin;
    const int64_t inputs = tiling_.inputs;
    const int64_t positions = tiling_.positions;
    const int64_t turns = positions / taps;
    const Stretch whole{0, 0, depth_};
    const float* const filters = filters_of(panel, step);
    const float* const next_filters =
        filters_of((panel + (step + 1) / steps_) % panels_, (step + 1) % steps_);
    const Ahead next_pixels = share_of(source_, {block.end, block.end + count}, tiling_.count);
    // A few filters stay in the cache, and so leave room to fetch the next block.
    const bool filters_stay = panels_ * steps_ <= 2;
    for (int64_t position = 0; position < positions; ++position) {
      if (position % inputs == 0)
        transform_filters(tiling_, filters, tap_stride_, depth_ * width_, position / inputs, room.filter_row);
      const int64_t index = step * positions + position;
      const Ahead next_tiles(room.tiles.at((index + 1) % (steps_ * positions)), count * depth_);
      const Ahead next_tap(next_filters + position / turns % taps * tap_stride_, depth_ * width_);
      multiply({.stretches = {&whole, 1},
                .a = room.tiles.at(index),
                .a_rows = std::span(a_rows_).first(count),
                .b = room.filter_row.at(position % inputs),
                .width = width_,
                .c = room.sums.at(position),
                .c_rows = c_rows_.data(),
                .accumulate = step > 0,
                .ahead = {next_tiles, filters_stay ? next_pixels.piece(panels_ * steps_ * positions,
                                                                       panel * steps_ * positions + index)
                                                   : next_tap.piece(turns, position % turns)}});
    }
  }

  Tensor source_;
  Tensor bias_;
  GradOut out_;
  int64_t top_;
  int64_t left_;
  Tiling tiling_;
  int64_t depth_;
  int64_t steps_;
  int64_t panels_;
  int64_t width_;
  Grid grid_;
  int64_t tap_stride_;
  Tensor filters_;
  std::vector<int64_t> a_rows_ = multiples(block_tiles, depth_);
  std::vector<int64_t> c_rows_ = multiples(block_tiles, width_);
};

/// Rows of the products are filters, columns are channels, and the sum runs over tiles.
void sum_weight_gradient(const ConvShape& shape, int64_t tile, const Tensor& grad, const Tensor& x,
                         const GradOut& out) {
  constexpr int64_t block_tiles = 96;
  // The inputs are transformed again for each group of so many filters, whose gradients then fit the cache.
  constexpr int64_t group_filters = 256;
  const Tiling tiling(shape, ConvPass::weight_gradient, tile);
  const int64_t positions = tiling.positions;
  const int64_t channels = shape.in_channels;
  const int64_t width = panel_width(channels, 48);
  const int64_t height = shape.out_channels % 32 == 0 ? 32 : left_width;
  const int64_t panels = shape.out_channels / height;
  const Grid grid(workers_for(shape), tiling.count, least_part, panels);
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
        for (int64_t position = 0; position < positions; ++position) {
          const int64_t index = panel * positions + position;
          multiply({.stretches = {&whole, 1},
                    .a = left.at(index),
                    .a_rows = a_rows,
                    .a_step = height,
                    .b = right.at(position),
                    .width = width,
                    .c = sums.at(position),
                    .c_rows = c_rows.data(),
                    .ahead = {Ahead(left.at(index + 1), whole.depth * height),
                              Ahead(right.at((position + 1) % positions), whole.depth * width)}});
        }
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
