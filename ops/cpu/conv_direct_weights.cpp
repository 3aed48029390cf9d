// The weight gradient of the direct convolution: a product whose sum runs over pixels, a block at a time.
#include "wick/ops/cpu/conv_algorithm.h"
#include "wick/ops/cpu/conv_work.h"
#include "wick/ops/cpu/widened.h"
#include "wick/tensor/cpu/parallel.h"
#include "wick/tensor/element_types.h"

namespace wick::cpu {
namespace {

/// A panel of so many lines stays in the first-level cache.
constexpr int64_t block_lines = 128;
/// Fewer pixels are not worth a sum of their own.
constexpr int64_t least_part = 512;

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

/// Fills `inputs` with the input's offset under tap (r, s) of each pixel, and `stretches` with the matching
/// lines of the sum. Lines that are all padding are left out of both.
void find_inputs(const ConvShape& shape, std::span<const Pixel> pixels, int64_t r, int64_t s, Words words,
                 std::vector<int64_t>& inputs, std::vector<Stretch>& stretches) {
  const int64_t per_line = words == Words::floats ? 1 : 2;
  inputs.clear();
  stretches.clear();
  for (int64_t line = 0, kept = 0; line * per_line < std::ssize(pixels); ++line) {
    bool is_padding = true;
    for (int64_t i = line * per_line; i < std::min((line + 1) * per_line, std::ssize(pixels)); ++i) {
      const int64_t row = shape.rows.source(pixels[i].row, r);
      const int64_t column = shape.columns.source(pixels[i].column, s);
      const bool is_inside = row >= 0 && row < shape.rows.in && column >= 0 && column < shape.columns.in;
      const int64_t pixel = (pixels[i].image * shape.rows.in + row) * shape.columns.in + column;
      inputs.push_back(is_inside ? pixel * shape.in_channels : no_row);
      is_padding = is_padding && !is_inside;
    }
    if (is_padding) {
      inputs.resize(kept * per_line);
    } else {
      append(stretches, {line * left_width, kept++, 1}, left_width);
    }
  }
}

/// Rows are filters, and columns are the channels of one tap.
void sum_wide(const ConvShape& shape, const Tensor& grad, const Tensor& x, const GradOut& out) {
  const Words words = words_for(x.dtype());
  const int64_t block = words == Words::floats ? block_lines : 2 * block_lines;
  const int64_t channels = shape.in_channels / shape.groups;
  const int64_t taps = shape.rows.kernel * shape.columns.kernel;
  const int64_t count = shape.batch * shape.rows.out * shape.columns.out;
  const int64_t left_panels = shape.out_channels / left_width;
  const Grid grid(workers_for(shape), count, least_part, left_panels);
  const int64_t width = grouped_panel_width(shape.in_channels, shape.groups);
  const int64_t group_panels = channels / width;
  const int64_t left_stride = staggered(block_lines * left_width);
  const int64_t right_stride = staggered(block_lines * width);
  const int64_t right_words = shape.groups * group_panels * right_stride;
  const std::vector<int64_t> a_rows = left_rows(shape.out_channels, left_stride);
  const std::vector<int64_t> c_rows = multiples(shape.out_channels, taps * channels);
  const PixelOrder order(shape, block);
  const PartialSums sums(out, grid.parts);

  const int64_t scratch_words = right_words + ceil_div(left_panels, grid.slices) * left_stride;
  for_each_worker(grid.workers(), scratch_words, [&](int64_t worker, float* scratch) {
    const int64_t part = worker / grid.slices;
    const Span slice = piece(left_panels, grid.slices, worker % grid.slices);
    const Panels right{scratch, words, width, shape.groups * group_panels, right_stride};
    const Panels left{scratch + right_words, words, left_width, slice.end - slice.begin, left_stride};
    std::vector<Pixel> pixels;
    std::vector<int64_t> offsets;
    std::vector<Stretch> stretches;
    for_each_block(piece(count, grid.parts, part), block, [&](Span span, bool is_first) {
      order.list(span, pixels);
      offsets.clear();
      for (const auto& [image, row, column] : pixels)
        offsets.push_back(((image * shape.rows.out + row) * shape.columns.out + column) * shape.out_channels);
      pack_rows(grad, offsets, slice.begin * left_width, left);
      const Span next{span.end, 2 * span.end - span.begin};
      const Ahead next_grad = grid.slices == 1 ? share_of(grad, next, count) : Ahead();
      const Ahead next_x = share_of(x, next, count);
      for (int64_t tap = 0; tap < taps; ++tap) {
        find_inputs(shape, pixels, tap / shape.columns.kernel, tap % shape.columns.kernel, words, offsets,
                    stretches);
        pack_rows(x, offsets, 0, right);
        for (int64_t panel = 0; panel < right.count; ++panel) {
          const Span group = piece(left_panels, shape.groups, panel / group_panels);
          const Span filters{std::max(group.begin, slice.begin), std::min(group.end, slice.end)};
          if (filters.begin >= filters.end) continue;
          multiply({.words = words,
                    .stretches = stretches,
                    .a = left.data + (filters.begin - slice.begin) * left_stride,
                    .a_rows = std::span(a_rows).first((filters.end - filters.begin) * left_width),
                    .a_step = left_width,
                    .b = right.data + panel * right_stride,
                    .width = width,
                    .c = sums.of(part) + tap * channels + panel % group_panels * width,
                    .c_rows = c_rows.data() + filters.begin * left_width,
                    .accumulate = !is_first || sums.starts_full(part),
                    .ahead = {next_grad.piece(taps * right.count, tap * right.count + panel),
                              next_x.piece(taps * right.count, tap * right.count + panel)}});
        }
      }
    });
  });
  sums.finish();
}

/// One image as floats, with its padding written out.
void pad_image(const ConvShape& shape, const float* image, float* padded) {
  const int64_t inside = shape.columns.in * shape.in_channels;
  const int64_t margin = shape.columns.padding * shape.in_channels;
  for (int64_t row = 0; row < shape.rows.in; ++row)
    std::copy_n(image + row * inside, inside,
                padded + (row + shape.rows.padding) * (inside + 2 * margin) + margin);
}

/// This serves channels that fill no panel, as in a first layer. Rows are the elements of a filter, which are
/// read from the image in place, and columns are filters.
void sum_thin(const ConvShape& shape, const Tensor& grad, const Tensor& input, const GradOut& out) {
  const Tensor x = widened(input);
  const auto& [batch, channels, filters, groups, rows, columns] = shape;
  const int64_t padded_line = (columns.in + 2 * columns.padding) * channels;
  const int64_t padded_words = staggered((rows.in + 2 * rows.padding) * padded_line);
  std::vector<int64_t> a_rows;
  for (int64_t r = 0; r < rows.kernel; ++r) {
    for (int64_t s = 0; s < columns.kernel; ++s) {
      for (int64_t c = 0; c < channels; ++c)
        a_rows.push_back(r * rows.dilation * padded_line + s * columns.dilation * channels + c);
    }
  }
  const int64_t filter = std::ssize(a_rows);
  const std::vector<int64_t> c_rows = multiples(filter, filters);
  const int64_t block = std::max<int64_t>(block_lines / columns.out, 1);
  const std::vector<int64_t> pixels = multiples(block * columns.out, filters);
  const int64_t width = panel_width(filters);
  const int64_t stride = staggered(block * columns.out * width);
  const int64_t parts = std::min(workers_for(shape), batch * rows.out);
  const PartialSums sums(out, parts);

  const int64_t right_words = filters / width * stride;
  for_each_worker(parts, right_words + padded_words + filter * filters, [&](int64_t part, float* scratch) {
    const Panels right{scratch, Words::floats, width, shape.out_channels / width, stride};
    float* const padded = scratch + right_words;
    float* const transposed = padded + padded_words;
    std::fill_n(padded, padded_words + filter * shape.out_channels, 0);
    std::vector<Stretch> stretches;
    const Span own = piece(shape.batch * shape.rows.out, parts, part);
    for (int64_t line = own.begin; line < own.end; line += std::ssize(stretches)) {
      const int64_t row = line % shape.rows.out;
      if (line == own.begin || row == 0)
        pad_image(shape, elements<float>(x) + line / shape.rows.out * (x.numel() / shape.batch), padded);
      stretches.clear();
      for (int64_t i = 0; i < std::min({block, own.end - line, shape.rows.out - row}); ++i)
        stretches.push_back(
            {(row + i) * shape.rows.stride * padded_line, i * shape.columns.out, shape.columns.out});
      pack_rows(grad, std::span(pixels).first(stretches.size() * shape.columns.out),
                line * shape.columns.out * shape.out_channels, right);
      multiply({.stretches = stretches,
                .a = padded,
                .a_rows = a_rows,
                .a_step = shape.columns.stride * shape.in_channels,
                .b = right.data,
                .width = width,
                .panels = right.count,
                .panel_stride = stride,
                .c = transposed,
                .c_rows = c_rows.data(),
                .accumulate = true,
                .ahead = {share_of(grad, {line + std::ssize(stretches), line + std::ssize(stretches) + block},
                                   shape.batch * shape.rows.out)}});
    }
    float* sum = sums.of(part);
    for (int64_t k = 0; k < shape.out_channels; ++k) {
      for (int64_t i = 0; i < filter; ++i, ++sum)
        *sum = transposed[c_rows[i] + k] + (sums.starts_full(part) ? *sum : 0);
    }
  });
  sums.finish();
}

}  // namespace

void direct_weight_gradient(const ConvShape& shape, const Tensor& grad, const Tensor& x, const GradOut& out) {
  (grouped_panel_width(shape.in_channels, shape.groups) > 0 ? sum_wide : sum_thin)(shape, grad, x, out);
}

}  // namespace wick::cpu
