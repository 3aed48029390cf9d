// Depthwise convolution for inference. A strip of neighbouring pixels keeps its sums in registers, so each
// pixel of the source is loaded once for all the taps of a row.
#include "wick/ops/cpu/packed_conv.h"
#include "wick/ops/cpu/prefetch.h"
#include "wick/ops/cpu/simd.h"
#include "wick/ops/cpu/tasks.h"
#include "wick/tensor/layout.h"
#include "wick/tensor/view.h"

namespace wick::cpu {
namespace {

/// It divides the sides of most models' maps.
constexpr int64_t strip = 7;
/// Larger images do not fit the second-level cache, and so are prefetched.
constexpr int64_t cached_words = 256 * 1024;

/// Some channels of one row of the result.
struct Row {
  /// The source's row under the first tap that is not padding, and that tap's filters.
  const float* source;
  const float* filters;
  /// The rows of taps that are not padding.
  int64_t taps;
  Window columns;
  int64_t channels;
  /// The channels to compute, from those at `source` on.
  int64_t count;
  /// [whole strips of pixels, count].
  float* sums;
  /// The rows that only the next row of the result reads, and where this one goes. Null if they are in the
  /// cache.
  const float* coming;
  const float* result;
};

template <class S, int64_t kernel, int64_t stride, bool meets_padding>
[[gnu::always_inline]] inline void sum_strip(const Row& row, int64_t first, int64_t c) {
  constexpr int64_t reach = (strip - 1) * stride + kernel;
  const int64_t left = first * stride - row.columns.padding;
  const int64_t channels = row.channels;
  typename S::Floats sums[strip] = {};
  for (int64_t tap = 0; tap < row.taps; ++tap) {
    typename S::Floats filter[kernel], value;
#pragma GCC unroll 7
    for (int64_t k = 0; k < kernel; ++k) S::load(filter[k], row.filters + (tap * kernel + k) * channels + c);
    int64_t offset = (tap * row.columns.in + left) * channels + c;
#pragma GCC unroll 19
    for (int64_t j = 0; j < reach; ++j, offset += channels) {
      // Without this, GCC keeps each pixel's offset, and runs out of registers.
      asm("" : "+r"(offset));
      if (meets_padding && static_cast<uint64_t>(left + j) >= static_cast<uint64_t>(row.columns.in)) continue;
      S::load(value, row.source + offset);
#pragma GCC unroll 7
      for (int64_t i = 0; i < strip; ++i) {
        if (j >= i * stride && j < i * stride + kernel) sums[i] += value * filter[j - i * stride];
      }
    }
  }
#pragma GCC unroll 7
  for (int64_t i = 0; i < strip; ++i) S::store(row.sums + (first + i) * row.count + c, sums[i]);
}

template <int64_t kernel, int64_t stride>
void sum_row(const Row& given) {
  with_simd([row = given]<class S>(S) {
    for (int64_t first = 0; first < row.columns.out; first += strip) {
      const bool is_inside = row.columns.source(first, 0) >= 0 &&
                             row.columns.source(first + strip - 1, kernel - 1) < row.columns.in;
      for (int64_t next = 0; next < row.count; next += S::lanes) {
        // The last vector overlaps the one before it, rather than leave a remainder.
        const int64_t c = std::min(next, row.count - S::lanes);
        if (row.coming != nullptr) {
          // These are fetched in the order in which they lie, a share for each vector.
          const int64_t share = first * row.channels + c * strip;
          prefetch(row.coming + share * stride * stride, strip * stride * stride * sizeof(typename S::Floats),
                   0);
          prefetch(row.result + share, strip * sizeof(typename S::Floats), 0);
        }
        if (is_inside) {
          sum_strip<S, kernel, stride, false>(row, first, c);
        } else {
          sum_strip<S, kernel, stride, true>(row, first, c);
        }
      }
    }
  });
}

using RowKernel = void (*)(const Row&);

/// Null if there is none.
RowKernel kernel_for(const Window& columns) {
  if (columns.stride == 1 && columns.kernel == 7) return sum_row<7, 1>;
  if (columns.stride == 1 && columns.kernel == 5) return sum_row<5, 1>;
  if (columns.stride == 1 && columns.kernel == 3) return sum_row<3, 1>;
  if (columns.stride == 2 && columns.kernel == 5) return sum_row<5, 2>;
  if (columns.stride == 2 && columns.kernel == 3) return sum_row<3, 2>;
  return nullptr;
}

struct PackedDepthwise final : PackedConv {
  bool takes(const ConvShape& shape) const override {
    return shape.groups == shape.in_channels && shape.groups == shape.out_channels &&
           shape.groups >= ImageTasks::least_channels && shape.rows.dilation == 1 &&
           shape.columns.dilation == 1 && kernel_for(shape.columns) != nullptr;
  }

  /// [tap, channel].
  Tensor pack(const Tensor& weight) const override {
    const int64_t taps = weight.numel() / weight.size(0);
    return in_format(view::strided(weight, {taps, weight.size(0)}, {1, taps}), MemoryFormat::contiguous);
  }

  void convolve(const ConvShape& shape, const Tensor& x, const Tensor& filters,
                const FoldedEpilogue& epilogue, const Tensor& /*y*/) const override {
    const int64_t channels = shape.groups;
    const int64_t lines = shape.batch * shape.rows.out;
    const int64_t width = shape.columns.out;
    const int64_t workers = workers_worth(4 * lines * width * channels);
    const ImageTasks tasks(lines, width, channels, workers);
    const bool is_large = x.numel() > cached_words;
    for_each_task(
        workers, tasks.count(),
        [=, sum = kernel_for(shape.columns), images = elements<float>(x),
         weights = elements<float>(filters)](int64_t task) {
          const Span own = tasks.channels(task);
          const Span own_lines = tasks.lines(task);
          const int64_t pitch = shape.columns.in * channels;
          float* const sums = thread_scratch(ceil_div(width, strip) * strip * length(own));
          for (int64_t line = own_lines.begin; line < own_lines.end; ++line) {
            const int64_t position = line % shape.rows.out;
            const Span taps = shape.rows.taps_inside(position);
            const float* const source =
                images +
                (line / shape.rows.out * shape.rows.in + shape.rows.source(position, taps.begin)) * pitch;
            sum({source + own.begin, weights + taps.begin * shape.columns.kernel * channels + own.begin,
                 length(taps), shape.columns, channels, length(own), sums,
                 is_large && length(own) == channels ? source + length(taps) * pitch : nullptr,
                 epilogue.y + line * width * channels});
            epilogue.apply(sums, length(own), {line * width, (line + 1) * width}, own);
          }
        });
  }
};

}  // namespace

const PackedConv& PackedConv::depthwise() { return instance<PackedDepthwise>; }

}  // namespace wick::cpu
