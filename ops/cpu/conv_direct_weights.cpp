// The weight gradient of the direct convolution: a product whose sum runs over pixels, a block at a time.
#include <limits>
#include <optional>
#include <utility>

#include "wick/ops/cpu/conv_algorithm.h"
#include "wick/ops/cpu/conv_work.h"
#include "wick/ops/cpu/widened.h"
#include "wick/tensor/cpu/parallel.h"
#include "wick/tensor/element_types.h"

namespace wick::cpu {
namespace {

/// A block of each side has at most so many lines, and so many rows or columns. Both then stay in the
/// second-level cache.
constexpr int64_t block_lines = 288;
constexpr int64_t block_side = 256;

struct Pixel {
  int64_t image;
  int64_t row;
  int64_t column;
};

/// Orders output pixels by group of images, and within a group by position. The pixels for which a tap is
/// padding then lie together even on a small map, so the product can step over them.
class PixelOrder {
 public:
  PixelOrder(const ConvShape& shape, int64_t block)
      : shape_(shape),
        positions_(shape.rows.out * shape.columns.out),
        group_(shape.rows.padding + shape.columns.padding == 0 ? 1 : ceil_div(block, positions_)) {}

  void list(Span span, std::vector<Pixel>& pixels) const {
    pixels.clear();
    for (int64_t index = span.begin; index < span.end;) {
      const int64_t first = index / (group_ * positions_) * group_;
      const int64_t images = std::min(group_, shape_.batch - first);
      const int64_t within = index - first * positions_;
      Pixel pixel{first + within % images, within / images / shape_.columns.out,
                  within / images % shape_.columns.out};
      for (; index < span.end && pixel.row < shape_.rows.out; ++index) {
        pixels.push_back(pixel);
        if (++pixel.image < first + images) continue;
        pixel.image = first;
        if (++pixel.column < shape_.columns.out) continue;
        pixel.column = 0;
        ++pixel.row;
      }
    }
  }

 private:
  ConvShape shape_;
  int64_t positions_;
  int64_t group_;
};

/// Fills `offsets` with those of so many pixels from `first` on.
void count_from(int64_t first, int64_t count, int64_t channels, std::vector<int64_t>& offsets) {
  offsets.resize(count);
  int64_t next = first * channels;
  for (int64_t& offset : offsets) offset = std::exchange(next, next + channels);
}

/// Workers as a box: parts of the pixels, times slices of the filters, times slices of the panels.
struct Split {
  int64_t workers() const { return parts * row_slices * column_slices; }

  int64_t parts;
  int64_t row_slices;
  int64_t column_slices;
};

/// Rows are filters, and columns are the channels of one tap. Both sides are packed: the columns a block at a
/// time, and for each block the rows a slab at a time.
class PixelSum {
 public:
  PixelSum(const ConvShape& shape, const Tensor& grad, const Tensor& x)
      : shape_(shape), grad_(grad), x_(x), words_(words_for(x.dtype())) {}

  void write(const GradOut& out) const {
    const Split split = best_split();
    const int64_t blocks = ceil_div(ceil_div(pixels_, split.parts), most_pixels_);
    // A sum of one block is rounded as it leaves the registers.
    std::optional<PartialSums> sums;
    if (split.parts > 1 || blocks > 1) sums.emplace(out, split.parts);
    const int64_t words = block_panels_ * right_stride_ + ceil_div(block_side, left_width) * left_stride_;
    for_each_worker(split.workers(), words, [&](int64_t worker, float* scratch) {
      const int64_t part = worker / (split.row_slices * split.column_slices);
      const Span rows = piece(left_panels_, split.row_slices, worker % split.row_slices);
      Share share{.rows = {rows.begin * left_width, std::min(rows.end * left_width, shape_.out_channels)},
                  .panels = piece(columns_.count, split.column_slices,
                                  worker / split.row_slices % split.column_slices),
                  .scratch = scratch,
                  .sum = sums ? sums->of(part) : elements<void>(out.tensor),
                  .dtype = sums ? DType::float32 : out.tensor.dtype()};
      for_each_block(piece(pixels_, split.parts, part), most_pixels_, [&](Span block, bool is_first) {
        add_block(share, block, !is_first || (sums ? sums->starts_full(part) : out.accumulate));
      });
    });
    if (sums) sums->finish();
  }

 private:
  /// What one worker sums, and its memory.
  struct Share {
    Span rows;
    Span panels;
    float* scratch;
    void* sum;
    DType dtype;
    std::vector<Pixel> pixels{};
    std::vector<int64_t> outputs{};
    std::vector<int64_t> inputs{};
    std::vector<Stretch> stretches{};
  };

  /// The one that takes the fewest cycles, at 32 products a cycle, 3 words packed or 1 word of a part added.
  Split best_split() const {
    const int64_t workers = workers_for(shape_);
    Split best{};
    int64_t least = std::numeric_limits<int64_t>::max();
    for (int64_t parts = 1; parts <= std::min(workers, pixels_); ++parts) {
      for (int64_t row_slices = 1; row_slices <= (shape_.groups > 1 ? 1 : left_panels_); ++row_slices) {
        const int64_t column_slices = std::min(workers / parts / row_slices, columns_.count);
        if (column_slices == 0) break;
        const int64_t panels = ceil_div(columns_.count, column_slices);
        const int64_t columns = panels * line_words(columns_.width) * taps_;
        const int64_t rows =
            shape_.groups > 1 ? group_rows_ : ceil_div(left_panels_, row_slices) * left_width;
        const int64_t packed =
            columns + rows * (shape_.groups > 1 ? panels : ceil_div(panels, block_panels_));
        const int64_t cycles =
            lines_for(ceil_div(pixels_, parts), words_) * (rows * columns / 32 + packed / 3) +
            (parts > 1 ? rows * columns : 0);
        if (cycles >= least) continue;
        least = cycles;
        best = {parts, row_slices, column_slices};
      }
    }
    return best;
  }

  /// The filters that multiply these panels.
  Span rows_for(const Share& share, Span panels) const {
    return shape_.groups > 1 ? Span{panels.begin * group_rows_, panels.end * group_rows_} : share.rows;
  }

  Span slab_of(Span rows, int64_t slab) const {
    const Span own = piece(ceil_div(length(rows), left_width), ceil_div(length(rows), block_side), slab);
    return {rows.begin + own.begin * left_width, std::min(rows.begin + own.end * left_width, rows.end)};
  }

  /// Roughly the input that these pixels read, or nothing if that would crowd the cache.
  Ahead input_of(Span pixels, Span panels) const {
    const int64_t inputs = x_.numel() / shape_.in_channels;
    const Span read{pixels.begin * inputs / pixels_, pixels.end * inputs / pixels_};
    if (taps_ * length(pixels) * 2 < length(read)) return {};
    return block_of(
        x_, shape_.in_channels, read,
        {panels.begin * columns_.width, std::min(panels.end * columns_.width, shape_.in_channels)});
  }

  void find_outputs(Share& share, Span block) const {
    if (!is_pointwise_) order_.list(block, share.pixels);
    if (is_unpadded_) return count_from(block.begin, length(block), shape_.out_channels, share.outputs);
    share.outputs.clear();
    for (const auto& [image, row, column] : share.pixels) {
      const int64_t pixel = (image * shape_.rows.out + row) * shape_.columns.out + column;
      share.outputs.push_back(pixel * shape_.out_channels);
    }
  }

  /// Finds the input's offset under a tap of each pixel, and the matching stretches of the sum. Lines that
  /// are all padding are left out of both.
  void find_inputs(Share& share, Span block, int64_t tap) const {
    if (is_pointwise_) {
      share.stretches = {{0, 0, lines_for(length(block), words_)}};
      return count_from(block.begin, length(block), shape_.in_channels, share.inputs);
    }
    const Window rows = shape_.rows;
    const Window columns = shape_.columns;
    const int64_t r = tap / columns.kernel;
    const int64_t s = tap % columns.kernel;
    const int64_t per_line = words_ == Words::floats ? 1 : 2;
    share.inputs.resize(length(block));
    share.stretches.clear();
    int64_t kept = 0;
    for (int64_t first = 0, line = 0, lines = 0; first < length(block); first += per_line, ++line) {
      const int64_t count = std::min(per_line, length(block) - first);
      bool is_padding = true;
      for (int64_t i = 0; i < count; ++i) {
        const Pixel& pixel = share.pixels[first + i];
        const int64_t row = rows.source(pixel.row, r);
        const int64_t column = columns.source(pixel.column, s);
        const bool is_inside = row >= 0 && row < rows.in && column >= 0 && column < columns.in;
        share.inputs[kept + i] =
            is_inside ? ((pixel.image * rows.in + row) * columns.in + column) * shape_.in_channels : no_row;
        is_padding = is_padding && !is_inside;
      }
      if (is_padding) continue;
      kept += count;
      append(share.stretches, {line * left_width, lines++, 1}, left_width);
    }
    share.inputs.resize(kept);
  }

  void add_block(Share& share, Span block, bool accumulate) const {
    find_outputs(share, block);
    const int64_t pieces = ceil_div(length(share.panels), block_panels_);
    const auto panels_of = [&](int64_t index) {
      const Span own = piece(length(share.panels), pieces, index % pieces);
      return Span{share.panels.begin + own.begin, share.panels.begin + own.end};
    };
    const Span next_block{block.end, block.end + length(block)};
    float* const left = share.scratch + block_panels_ * right_stride_;
    int64_t packed_row = -1;
    for (int64_t index = 0; index < pieces; ++index) {
      const Span panels = panels_of(index);
      const Span rows = rows_for(share, panels);
      const int64_t slabs = ceil_div(length(rows), block_side);
      const Panels right{share.scratch,  words_,        columns_.width,
                         length(panels), right_stride_, columns_.missing_before(panels.end)};
      const Span next_pixels = index + 1 < pieces ? block : next_block;
      const Ahead next_input = input_of(next_pixels, panels_of(index + 1));
      const Ahead next_rows = block_of(grad_, shape_.out_channels, next_pixels,
                                       slab_of(rows_for(share, panels_of(index + 1)), 0));
      for (int64_t tap = 0; tap < taps_; ++tap) {
        find_inputs(share, block, tap);
        pack_rows(x_, share.inputs, panels.begin * columns_.width, right);
        for (int64_t slab = 0; slab < slabs; ++slab) {
          const Span own = slab_of(rows, slab);
          const int64_t count = ceil_div(length(own), left_width);
          if (std::exchange(packed_row, own.begin) != own.begin) {
            pack_rows(grad_, share.outputs, own.begin,
                      {left, words_, left_width, count, left_stride_, count * left_width - length(own)});
          }
          const Ahead next_slab =
              slabs == 1 ? next_rows.piece(taps_, tap)
              : slab + 1 == slabs && tap + 1 == taps_
                  ? next_rows
                  : block_of(grad_, shape_.out_channels, block, slab_of(rows, (slab + 1) % slabs));
          const int64_t first = own.begin * taps_ * channels_ + tap * channels_ +
                                (shape_.groups > 1 ? 0 : panels.begin * columns_.width);
          multiply_groups({.stretches = share.stretches,
                           .a = left,
                           .a_rows = std::span(a_rows_).first(length(own)),
                           .a_step = left_width,
                           .b = right,
                           .c = static_cast<std::byte*>(share.sum) + first * element_size(share.dtype),
                           .c_rows = c_rows_.data(),
                           .c_dtype = share.dtype,
                           .accumulate = accumulate,
                           .ahead = {next_slab, next_input.piece(taps_ * slabs, tap * slabs + slab)}});
        }
      }
    }
  }

  /// With groups of channels, each panel multiplies only its own share of the rows.
  void multiply_groups(const PanelProduct& all) const {
    if (shape_.groups == 1) return multiply(all);
    PanelProduct product = all;
    product.b.count = 1;
    for (int64_t group = 0; group < all.b.count; ++group) {
      product.a_rows = all.a_rows.subspan(group * group_rows_, group_rows_);
      product.b.data = all.b.data + group * all.b.stride;
      product.c_rows = all.c_rows + group * group_rows_;
      product.ahead = {all.ahead[0].piece(all.b.count, group), all.ahead[1].piece(all.b.count, group)};
      multiply(product);
    }
  }

  ConvShape shape_;
  Tensor grad_;
  Tensor x_;
  Words words_;
  int64_t taps_ = shape_.rows.kernel * shape_.columns.kernel;
  int64_t channels_ = shape_.in_channels / shape_.groups;
  int64_t group_rows_ = shape_.out_channels / shape_.groups;
  int64_t pixels_ = shape_.batch * shape_.rows.out * shape_.columns.out;
  int64_t most_pixels_ = words_ == Words::floats ? block_lines : 2 * block_lines;
  int64_t left_panels_ = ceil_div(shape_.out_channels, left_width);
  PanelColumns columns_{shape_.in_channels, shape_.groups};
  int64_t block_panels_ =
      block_side / std::max(line_words(columns_.width), shape_.groups > 1 ? group_rows_ : 0);
  /// Then a block's pixels are neighbours in the gradient, and if it is pointwise in the input too.
  bool is_unpadded_ = shape_.rows.padding + shape_.columns.padding == 0;
  bool is_pointwise_ = is_pointwise(shape_);
  int64_t left_stride_ = staggered(block_lines * left_width);
  int64_t right_stride_ = staggered(block_lines * line_words(columns_.width));
  std::vector<int64_t> a_rows_ = left_rows(block_side, left_stride_);
  std::vector<int64_t> c_rows_ = multiples(block_side, taps_* channels_);
  PixelOrder order_{shape_, most_pixels_};
};

}  // namespace

void direct_weight_gradient(const ConvShape& shape, const Tensor& grad, const Tensor& x, const GradOut& out) {
  PixelSum(shape, grad, x).write(out);
}

}  // namespace wick::cpu
