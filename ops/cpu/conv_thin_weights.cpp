// The weight gradient of a convolution with a few input channels. Rows are the
// elements of a filter, which are read from a padded image in place, and columns are filters. A word of two
// bfloat16 holds the same element of two images.
#include "wick/ops/cpu/conv_algorithm.h"
#include "wick/ops/cpu/conv_work.h"
#include "wick/tensor/element_types.h"

namespace wick::cpu {
namespace {

/// A panel of so many lines stays in the first-level cache.
constexpr int64_t block_lines = 128;
/// The input is padded for at least so many rows of the result at a time.
constexpr int64_t least_band = 32;

class ThinSum {
 public:
  ThinSum(const ConvShape& shape, const Tensor& grad, const Tensor& x) : shape_(shape), grad_(grad), x_(x) {
    for (int64_t r = 0; r < shape.rows.kernel; ++r) {
      for (int64_t s = 0; s < shape.columns.kernel; ++s) {
        const int64_t first =
            r * shape.rows.dilation * padded_line_ + s * shape.columns.dilation * shape.in_channels;
        for (int64_t c = 0; c < shape.in_channels; ++c) a_rows_.push_back(first + c);
      }
    }
    c_rows_ = multiples(std::ssize(a_rows_), shape.out_channels);
  }

  void write(const GradOut& out) const {
    const int64_t lines = ceil_div(shape_.batch, images_) * shape_.rows.out;
    const int64_t parts = std::min(workers_for(shape_), lines);
    const int64_t size = out.tensor.numel();
    const int64_t stride = staggered(block_rows_ * shape_.columns.out * line_words(columns_.width));
    const int64_t padded_words = staggered(reach(shape_.rows, band_) * padded_line_);
    const PartialSums sums(out, parts);
    for_each_worker(parts, columns_.count * stride + padded_words + size, [&](int64_t part, float* scratch) {
      float* const padded = scratch + columns_.count * stride;
      float* const transposed = padded + padded_words;
      std::fill_n(padded, padded_words + size, 0);
      add_lines(piece(lines, parts, part),
                {scratch, words_, columns_.width, columns_.count, stride, columns_.missing}, padded,
                transposed);
      float* sum = sums.of(part);
      for (int64_t k = 0; k < shape_.out_channels; ++k) {
        for (const int64_t row : c_rows_) {
          *sum = transposed[row + k] + (sums.starts_full(part) ? *sum : 0);
          ++sum;
        }
      }
    });
    sums.finish();
  }

 private:
  /// Writes the padded rows that these rows of the result read, for the images from `first` on.
  void pad(int64_t first, Span results, float* padded) const {
    const int64_t inside = shape_.columns.in * shape_.in_channels;
    std::vector<int64_t> rows;
    for (int64_t index = 0; index < reach(shape_.rows, length(results)); ++index) {
      const int64_t row = shape_.rows.source(results.begin, 0) + index;
      float* const line = padded + index * padded_line_ + shape_.columns.padding * shape_.in_channels;
      if (row < 0 || row >= shape_.rows.in) {
        std::fill_n(line, inside, 0);
        continue;
      }
      rows.clear();
      for (int64_t image = first; image < std::min(first + images_, shape_.batch); ++image)
        rows.push_back((image * shape_.rows.in + row) * inside);
      // The zeros that fill the last vector fall on padding, or on lines that are written later.
      pack_rows(x_, rows, 0, {line, words_, inside, 1, 0});
    }
  }

  /// The gradient of `count` pixels from `first` on, which is packed in `room` unless it is a panel already.
  Panels gradient_block(int64_t image, int64_t first, int64_t count, const Panels& room,
                        std::vector<int64_t>& outputs) const {
    const int64_t filters = shape_.out_channels;
    if (grad_.dtype() == DType::float32 && filters == line_words(room.width))
      return {elements<float>(grad_) + first * filters, words_, filters};
    const int64_t image_pixels = shape_.rows.out * shape_.columns.out;
    outputs.resize(count * images_);
    for (int64_t twin = 0; twin < images_; ++twin) {
      for (int64_t i = 0; i < count; ++i)
        outputs[i * images_ + twin] =
            image + twin < shape_.batch ? (first + twin * image_pixels + i) * filters : no_row;
    }
    pack_rows(grad_, outputs, 0, room);
    return room;
  }

  /// `own` counts the rows of the result, for each image or pair of images.
  void add_lines(Span own, const Panels& right, float* padded, float* transposed) const {
    const auto& [batch, channels, filters, groups, rows, columns] = shape_;
    const int64_t image_pixels = rows.out * columns.out;
    std::vector<Stretch> stretches;
    std::vector<int64_t> outputs;
    Span band{};
    for (int64_t line = own.begin; line < own.end; line += std::ssize(stretches)) {
      const int64_t image = line / rows.out * images_;
      const int64_t row = line % rows.out;
      if (row == 0 || row >= band.end) {
        band = {row, std::min({row + band_, row + own.end - line, rows.out})};
        pad(image, band, padded);
      }
      stretches.clear();
      for (int64_t i = 0; i < std::min(block_rows_, band.end - row); ++i)
        stretches.push_back(
            {(row - band.begin + i) * rows.stride * padded_line_, i * columns.out, columns.out});
      const int64_t first = image * image_pixels + row * columns.out;
      const int64_t count = std::ssize(stretches) * columns.out;
      const Panels block = gradient_block(image, first, count, right, outputs);
      const int64_t next =
          first + count + (row + std::ssize(stretches) == rows.out ? images_ - 1 : 0) * image_pixels;
      std::array<Ahead, 2> ahead{};
      for (int64_t twin = 0; twin < images_; ++twin) {
        const int64_t start = next + twin * image_pixels;
        ahead[twin] = block_of(grad_, filters, {start, start + count}, {0, filters});
      }
      multiply({.stretches = stretches,
                .a = padded,
                .a_rows = a_rows_,
                .a_step = columns.stride * channels,
                .b = block,
                .c = transposed,
                .c_rows = c_rows_.data(),
                .accumulate = true,
                .c_is_cached = true,
                .ahead = ahead});
    }
  }

  ConvShape shape_;
  Tensor grad_;
  Tensor x_;
  Words words_ = words_for(x_.dtype());
  int64_t images_ = words_ == Words::floats ? 1 : 2;
  int64_t padded_line_ = (shape_.columns.in + 2 * shape_.columns.padding) * shape_.in_channels;
  int64_t block_rows_ = std::max<int64_t>(block_lines / shape_.columns.out, 1);
  int64_t band_ = std::min(ceil_div(least_band, block_rows_) * block_rows_, shape_.rows.out);
  PanelColumns columns_{shape_.out_channels, 1};
  std::vector<int64_t> a_rows_;
  std::vector<int64_t> c_rows_;
};

}  // namespace

void thin_weight_gradient(const ConvShape& shape, const Tensor& grad, const Tensor& x, const GradOut& out) {
  ThinSum(shape, grad, x).write(out);
}

}  // namespace wick::cpu
