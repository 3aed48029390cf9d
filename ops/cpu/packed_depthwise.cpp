// Depthwise convolution for inference. A strip of neighbouring pixels keeps its sums in registers, so each
// pixel of the source is loaded once for all the taps of a row.
#include "wick/ops/cpu/packed_depthwise.h"

#include "wick/ops/cpu/channel_gates.h"
#include "wick/ops/cpu/prefetch.h"
#include "wick/ops/cpu/register_epilogue.h"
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

/// The pixels of the source that are computed at a time, and those of the result that are finished at a time.
constexpr int64_t source_pixels = 104;
constexpr int64_t result_pixels = 56;

/// Rows of pixels that are `pitch` apart. If there is an `end`, the row at `begin` follows the one before it.
struct SourceRows {
  const float* first;
  int64_t pitch;
  const float* begin = nullptr;
  const float* end = nullptr;
};

/// Some channels of one row of the result.
struct Row {
  /// From the row under the first tap that is not padding, and that tap's filters.
  SourceRows source;
  const float* filters;
  /// The rows of taps that are not padding.
  int64_t taps;
  Window columns;
  int64_t channels;
  /// The channels to compute, from those at `source` on.
  int64_t count;
  /// [whole strips of pixels, sum_pitch].
  float* sums;
  int64_t sum_pitch;
  /// The rows that only the next row of the result reads, and where this one goes. Null if they are in the
  /// cache.
  const float* coming;
  const float* result;
  /// If there is one, it takes the place of `sums`, and the row starts at this pixel and channel of its
  /// result.
  const FoldedEpilogue* epilogue;
  int64_t pixel;
  int64_t channel;
};

/// The pixels of the source that a strip reads, and how many of them are padding at each end of a usual row.
template <int64_t kernel, int64_t stride>
struct Reach {
  static constexpr int64_t pixels = (strip - 1) * stride + kernel;
  static constexpr int64_t left = kernel / 2;
  static constexpr int64_t right = kernel / 2 - (stride - 1);
};

/// `inside` is the pixels of the strip's reach that are not padding. If it `is_usual`, each end of it has
/// either no padding or that of Reach.
template <class S, int64_t kernel, int64_t stride, bool is_usual, int64_t vectors>
[[gnu::always_inline]] inline void sum_strip(const Row& row, int64_t first, Span inside, int64_t c,
                                             typename S::Floats (&sums)[strip][vectors]) {
  using R = Reach<kernel, stride>;
  const int64_t pitch = row.source.pitch;
  const int64_t start = (first * stride - row.columns.padding + inside.begin) * pitch + c;
  const float* source = row.source.first;
  const float* filters = row.filters + c;
  for (int64_t tap = 0; tap < row.taps; ++tap) {
    typename S::Floats filter[kernel][vectors];
#pragma GCC unroll 7
    for (int64_t k = 0; k < kernel; ++k, filters += row.channels) {
      // Without these statements, GCC keeps each offset, and runs out of registers.
      asm("" : "+r"(filters));
#pragma GCC unroll 2
      for (int64_t v = 0; v < vectors; ++v) S::load(filter[k][v], filters + v * S::lanes);
    }
    const float* pixel = source + start;
#pragma GCC unroll 19
    for (int64_t j = 0; j < R::pixels; ++j) {
      if (is_usual
              ? (j < R::left && inside.begin > 0) || (j >= R::pixels - R::right && inside.end < R::pixels)
              : j < inside.begin || j >= inside.end)
        continue;
      asm("" : "+r"(pixel));
#pragma GCC unroll 2
      for (int64_t v = 0; v < vectors; ++v) {
        // Unless it is volatile, GCC loads it again for each product.
        const typename S::Floats value =
            *reinterpret_cast<const volatile typename S::StoredFloats*>(pixel + v * S::lanes);
#pragma GCC unroll 7
        for (int64_t i = 0; i < strip; ++i) {
          if (j >= i * stride && j < i * stride + kernel) sums[i][v] += value * filter[j - i * stride][v];
        }
      }
      pixel += pitch;
    }
    source += row.columns.in * pitch;
    if (source == row.source.end) source = row.source.begin;
  }
}

/// Writes so many vectors of the strip, from channel `c` on.
template <class S, int64_t kernel, int64_t stride, int64_t vectors>
[[gnu::always_inline]] inline void write_strip(const Row& row, int64_t first, Span inside, bool is_usual,
                                               int64_t c) {
  if (row.coming != nullptr) {
    // These are fetched in the order in which they lie, a share for each vector.
    const int64_t share = first * row.channels + c * strip;
    constexpr int64_t bytes = strip * vectors * sizeof(typename S::Floats);
    prefetch(row.coming + share * stride * stride, bytes * stride * stride, 0);
    prefetch(row.result + share, bytes, 0);
  }
  typename S::Floats sums[strip][vectors];
  clear_tile(sums);
  if (vectors > 1 || is_usual) {
    sum_strip<S, kernel, stride, true>(row, first, inside, c, sums);
  } else {
    sum_strip<S, kernel, stride, false>(row, first, inside, c, sums);
  }
#ifdef __x86_64__
  if constexpr (S::lanes == 16) {
    if (row.epilogue != nullptr)
      return write_tile<true>(*row.epilogue, sums, row.pixel + first, row.channel + c);
  }
#endif
  float* to = row.sums + first * row.sum_pitch + c;
#pragma GCC unroll 7
  for (int64_t i = 0; i < strip; ++i, to += row.sum_pitch) {
    asm("" : "+r"(to));
#pragma GCC unroll 2
    for (int64_t v = 0; v < vectors; ++v) S::store(to + v * S::lanes, sums[i][v]);
  }
}

template <int64_t kernel, int64_t stride>
void sum_row(const Row& row) {
  with_simd([&row]<class S>(S) __attribute__((flatten)) {
    using R = Reach<kernel, stride>;
    for (int64_t first = 0; first < row.columns.out; first += strip) {
      const int64_t left = first * stride - row.columns.padding;
      const Span inside{std::max<int64_t>(-left, 0), std::min(row.columns.in - left, R::pixels)};
      const auto is_none_or = [](int64_t padding, int64_t usual) { return padding == 0 || padding == usual; };
      const bool is_usual = is_none_or(inside.begin, R::left) && is_none_or(R::pixels - inside.end, R::right);
      int64_t c = 0;
      if constexpr (S::lanes == 16) {
        for (; is_usual && c + 2 * S::lanes <= row.count; c += 2 * S::lanes)
          write_strip<S, kernel, stride, 2>(row, first, inside, true, c);
      }
      // The last vector overlaps the one before it, rather than leave a remainder.
      for (; c < row.count; c += S::lanes)
        write_strip<S, kernel, stride, 1>(row, first, inside, is_usual, std::min(c, row.count - S::lanes));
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

int64_t whole_vectors(Span channels) {
  return ceil_div(length(channels), FilterPanels::vector_words) * FilterPanels::vector_words;
}

int64_t lines_at_once(const ConvShape& shape) {
  return std::max<int64_t>(result_pixels / shape.columns.out, 1);
}

int64_t sum_words(const ConvShape& shape, Span channels) {
  return (lines_at_once(shape) * shape.columns.out + strip) * whole_vectors(channels);
}

/// Writes some channels of some lines, which count through all the images. `rows_of(image, rows)` gives those
/// rows of the source.
template <class RowsOf>
void write_lines(const DepthwiseCall& call, Span lines, Span own, bool prefetches, float* sums,
                 const RowsOf& rows_of) {
  const ConvShape& shape = call.shape;
  const int64_t channels = shape.groups;
  const int64_t width = shape.columns.out;
  const int64_t pitch = whole_vectors(own);
  const bool in_registers = fits_small_tiles(call.epilogue) && width % strip == 0;
  const RowKernel sum = kernel_for(shape.columns);
  for_each_block(lines, lines_at_once(shape), [&](Span block, bool) {
    for (int64_t line = block.begin; line < block.end; ++line) {
      const int64_t position = line % shape.rows.out;
      const Span taps = shape.rows.taps_inside(position);
      const int64_t top = shape.rows.source(position, taps.begin);
      const SourceRows source = rows_of(line / shape.rows.out, Span{top, top + length(taps)});
      sum({source, call.filters + taps.begin * shape.columns.kernel * channels + own.begin, length(taps),
           shape.columns, channels, length(own), sums + (line - block.begin) * width * pitch, pitch,
           prefetches ? source.first + length(taps) * shape.columns.in * channels : nullptr,
           call.epilogue.y + line * width * channels, in_registers ? &call.epilogue : nullptr, line * width,
           own.begin});
    }
    if (!in_registers) call.epilogue.apply(sums, pitch, {block.begin * width, block.end * width}, own);
    if (call.line_sums != nullptr) sum_lines(call.epilogue.y, width, channels, block, own, call.line_sums);
  });
}

/// The bands that each image is cut into. Neighbours both compute the rows of the source that they share, so
/// bands are few, unless workers would be idle.
int64_t bands_for(const ConvShape& shape, int64_t panels, int64_t workers) {
  if (workers == 1) return 1;
  const int64_t shared = std::max<int64_t>(shape.rows.kernel - shape.rows.stride, 1);
  const int64_t cheap = (1 + shape.rows.in / (12 * shared)) / workers * workers;
  return std::min(std::max(std::min(cheap, 4 * workers), ceil_div(workers, shape.batch * panels)),
                  shape.rows.out);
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
    DepthwiseCall{shape, elements<float>(filters), epilogue}.run(x);
  }
};

}  // namespace

bool DepthwiseCall::can_follow(const ConvShape& dense) {
  return dense.rows.kernel * dense.columns.kernel * dense.in_channels <= DirectProducts::most_depth;
}

void DepthwiseCall::run(const Tensor& x) const {
  const int64_t channels = shape.groups;
  const int64_t lines = shape.batch * shape.rows.out;
  const int64_t workers = workers_worth(4 * lines * shape.columns.out * channels);
  const ImageTasks tasks(lines, shape.columns.out, channels, workers);
  const bool is_large = x.numel() > cached_words;
  for_each_task(workers, tasks.count(), [=, *this, images = elements<float>(x)](int64_t task) {
    const Span own = tasks.channels(task);
    write_lines(*this, tasks.lines(task), own, is_large && length(own) == channels,
                thread_scratch(sum_words(shape, own)), [&](int64_t image, Span rows) {
                  return SourceRows{
                      images + (image * shape.rows.in + rows.begin) * shape.columns.in * channels + own.begin,
                      channels};
                });
  });
}

/// A task is a band of one image and a panel of channels. Its rows of the source go round a ring.
void DepthwiseCall::run(const DirectProducts& source) const {
  const int64_t workers = workers_worth(8 * shape.batch * shape.rows.in * shape.columns.in * shape.groups);
  const FilterPanels panels(shape.groups, true);
  const int64_t bands = bands_for(shape, panels.count, workers);
  for_each_task(workers, shape.batch * bands * panels.count, [=, *this, &source](int64_t task) {
    const Window& rows = shape.rows;
    const int64_t image = task / panels.count / bands;
    const Span band = piece(rows.out, bands, task / panels.count % bands);
    const Span columns = panels[task % panels.count];
    const Span needed{std::max<int64_t>(rows.source(band.begin, 0), 0),
                      std::min(rows.source(band.end - 1, rows.kernel), rows.in)};

    const int64_t step = std::max<int64_t>(source_pixels / shape.columns.in, 1);
    const int64_t ring_rows = step * (1 + ceil_div(rows.kernel - 1, step));
    const int64_t row_words = shape.columns.in * length(columns);
    const int64_t product_words = DirectProducts::most_pixels * FilterPanels::widest;
    float* const ring = thread_scratch(ring_rows * row_words + product_words + sum_words(shape, columns));
    float* const products = ring + ring_rows * row_words;
    const auto place_of = [&](int64_t row) { return ring + (row - needed.begin) % ring_rows * row_words; };

    for (int64_t tap = 0; tap < rows.kernel * shape.columns.kernel; ++tap)
      prefetch(filters + tap * shape.groups + columns.begin, length(columns) * sizeof(float), 0);
    const Ahead next_filters = source.filters_of(panels[(task + 1) % panels.count]);
    int64_t done = needed.begin;
    write_lines(*this, {image * rows.out + band.begin, image * rows.out + band.end},
                {columns.begin, std::min(columns.end, shape.groups)}, false, products + product_words,
                [&](int64_t /*image*/, Span wanted) {
                  // A row of the result may lie wholly over padding.
                  if (length(wanted) <= 0) return SourceRows{ring, length(columns)};
                  for (; done < wanted.end; done += step) {
                    const int64_t first = (image * rows.in + done) * shape.columns.in;
                    source.write_part(
                        columns, {first, first + std::min(step, needed.end - done) * shape.columns.in},
                        place_of(done), products,
                        next_filters.piece(ceil_div(length(needed), step), (done - needed.begin) / step));
                  }
                  return SourceRows{place_of(wanted.begin), length(columns), ring, products};
                });
  });
}

const PackedConv& PackedConv::depthwise() { return instance<PackedDepthwise>; }

}  // namespace wick::cpu
