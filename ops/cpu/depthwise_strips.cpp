// A vector holds neighbouring channels. A strip of neighbouring pixels stays in registers with one or three
// rows of the filter, so each pixel of the source is loaded once for all the taps of a row. The strip moves
// down a band of lines, whose sources then overlap in the first-level cache, while the next band is
// prefetched.
#include "wick/ops/cpu/depthwise_strips.h"

#include <array>
#include <utility>

#include "wick/ops/cpu/prefetch.h"
#include "wick/ops/cpu/simd.h"
#include "wick/ops/cpu/tasks.h"
#include "wick/tensor/kernels.h"
#include "wick/tensor/layout.h"

namespace wick::cpu::depthwise_strips {
namespace {

constexpr int64_t least_lines = 4;
constexpr int64_t most_lines = 8;
/// Of a band's source and target. Two bands share the second-level cache.
constexpr int64_t band_bytes = int64_t{192} << 10;

constexpr int64_t least_lanes = 8;

/// One axis of a convolution whose source has `up - 1` zeros between its pixels, and whose target takes every
/// `down`th result. With the filter reversed, the input gradient is of this form too.
struct Axis {
  Axis(const Window& window, bool is_transposed)
      : sources(is_transposed ? window.out : window.in),
        targets(is_transposed ? window.in : window.out),
        kernel(window.kernel),
        up(is_transposed ? window.stride : 1),
        down(is_transposed ? 1 : window.stride),
        padding(is_transposed ? window.kernel - 1 - window.padding : window.padding) {}

  /// The sources under a target's filter, without the padding.
  Span under(int64_t target) const {
    const auto from = [&](int64_t tap) {
      return std::min(ceil_div(std::max<int64_t>(target * down - padding + tap, 0), up), sources);
    };
    return {from(0), from(kernel)};
  }

  int64_t tap(int64_t source, int64_t target) const { return source * up - target * down + padding; }

  int64_t sources;
  int64_t targets;
  int64_t kernel;
  int64_t up;
  int64_t down;
  int64_t padding;
};

/// A row of one image of the target.
struct Line {
  /// In elements: the line itself, and the first of the source's rows under it.
  int64_t target;
  int64_t source;
  int64_t rows;
  /// The tap at the start of that row.
  int64_t tap;
};

/// A pass, cut into bands of lines. Filters and their gradients are [blocks, taps + 1, lanes], where the last
/// is the bias. The last block of channels overlaps the one before it, rather than leave a remainder.
struct Plan {
  Plan(const ConvShape& shape, ConvPass pass, DType dtype)
      : rows(shape.rows, pass == ConvPass::input_gradient),
        columns(shape.columns, pass == ConvPass::input_gradient),
        channels(shape.groups),
        lanes(vector_lanes()),
        blocks(ceil_div(channels, lanes)),
        taps(rows.kernel * columns.kernel),
        lines(shape.batch * rows.targets),
        workers(workers_for(shape)) {
    const int64_t pixels = columns.targets + columns.sources * rows.down / rows.up;
    const int64_t fit = band_bytes / (pixels * channels * element_size(dtype));
    bands = workers * ceil_div(lines, workers * std::clamp<int64_t>(fit, least_lines, most_lines));
    bands = std::min(bands, lines);
  }

  Line line(int64_t index) const {
    const int64_t row = index % rows.targets;
    const Span under = rows.under(row);
    return {index * columns.targets * channels,
            (index / rows.targets * rows.sources + under.begin) * columns.sources * channels, length(under),
            rows.tap(under.begin, row) * columns.kernel};
  }

  int64_t first_channel(int64_t block) const { return std::min(block * lanes, channels - lanes); }
  /// The lanes of a block that repeat those of the one before.
  int64_t repeated(int64_t block) const { return block * lanes - first_channel(block); }
  int64_t block_size() const { return (taps + 1) * lanes; }

  Axis rows;
  Axis columns;
  int64_t channels;
  int64_t lanes;
  int64_t blocks;
  int64_t taps;
  int64_t lines;
  int64_t workers;
  int64_t bands;
};

template <class T>
struct Band {
  Band(const Plan& plan, int64_t index, const T* source, T* target, float* filters, bool accumulate)
      : plan(plan), source(source), target(target), filters(filters), accumulate(accumulate) {
    const Span own = piece(plan.lines, plan.bands, index);
    for (int64_t line = own.begin; line < own.end; ++line) lines[count++] = plan.line(line);
    const auto ends = [&](const Line& line) {
      return std::pair(line.source + line.rows * plan.columns.sources * plan.channels,
                       line.target + plan.columns.targets * plan.channels);
    };
    std::tie(next_source.begin, next_target.begin) = ends(lines[count - 1]);
    std::tie(next_source.end, next_target.end) =
        ends(plan.line(std::min(piece(plan.lines, plan.bands, index + 1).end, plan.lines) - 1));
  }

  Plan plan;
  const T* source;
  /// The weight gradient reads this, and adds to the filters.
  T* target;
  float* filters;
  bool accumulate;
  std::array<Line, most_lines> lines;
  int64_t count = 0;
  /// The elements that only the next band touches.
  Span next_source;
  Span next_target;
};

/// Prefetches a range in the order in which it lies, in equal steps.
class EvenFetch {
 public:
  template <class T>
  EvenFetch(const T* data, Span span, int64_t steps)
      : next_(reinterpret_cast<const std::byte*>(data + span.begin)),
        step_(length(span) * static_cast<int64_t>(sizeof(T)) / steps) {}

  [[gnu::always_inline]] void step() {
    prefetch(next_, step_, 0);
    next_ += step_;
  }

 private:
  const std::byte* next_;
  int64_t step_;
};

/// Where a strip is. Bit i of a mask says whether pixel i exists.
struct Place {
  int64_t source;
  int64_t target;
  uint32_t sources;
  uint32_t targets;
};

template <class S, int64_t kernel, int64_t up, int64_t down>
struct Strip {
  using Floats = typename S::Floats;

  /// With three taps, a narrow strip or a single row has too little arithmetic for its bookkeeping.
  static constexpr bool is_roomy = S::lanes == 16 && kernel == 3 && up == 1 && down == 1;
  static constexpr int64_t rows_at_once = is_roomy ? 3 : 1;
  /// Seven divides the sides of most models' maps. All strips must meet the source's zeros alike.
  static constexpr int64_t width = up == 1 && !is_roomy ? 7 : S::lanes == 16 ? 14 : 8;
  /// The first tap that meets a real source. This choice fits the usual padding without a shift.
  static constexpr int64_t lead = kernel / 2 % up;
  static constexpr int64_t reach = ((width - 1) * down + kernel - 1 - lead) / up + 1;

  /// Calls `body.template operator()<rows>(first)` for groups of rows that make up those under a line.
  template <class Body>
  [[gnu::always_inline]] static void for_each_row_group(const Line& line, const Body& body) {
    int64_t row = 0;
    for (; row + rows_at_once <= line.rows; row += rows_at_once) body.template operator()<rows_at_once>(row);
    if constexpr (rows_at_once > 1) {
      for (; row < line.rows; ++row) body.template operator()<1>(row);
    }
  }

  /// Calls `body(value, pixel, row, tap)` for each product along so many rows of the source, from `first` on.
  template <int64_t rows, class T, class Body>
  [[gnu::always_inline]] static void for_each_product(const Band<T>& band, const Line& line,
                                                      const Place& place, int64_t first, const Body& body) {
    const int64_t channels = band.plan.channels;
    const int64_t pitch = band.plan.columns.sources * channels;
    int64_t offset = line.source + place.source + first * pitch;
    uint32_t sources = place.sources;
#pragma GCC unroll 19
    for (int64_t j = 0; j < reach; ++j, offset += channels) {
      // Without this, GCC keeps each pixel's offset and bit, and runs out of registers.
      asm("" : "+r"(offset), "+r"(sources));
      if (__builtin_expect((sources & 1U << j) == 0, 0)) continue;
#pragma GCC unroll 3
      for (int64_t row = 0; row < rows; ++row) {
        Floats value;
        S::load(value, band.source + row * pitch + offset);
#pragma GCC unroll 14
        for (int64_t pixel = 0; pixel < width; ++pixel) {
          const int64_t tap = j * up - pixel * down + lead;
          if (tap >= 0 && tap < kernel) body(value, pixel, row, tap);
        }
      }
    }
  }

  /// Calls `body(pixel, address)` for each pixel of the strip that exists.
  template <class T, class Body>
  [[gnu::always_inline]] static void for_each_target(T* target, int64_t offset, int64_t channels,
                                                     uint32_t targets, const Body& body) {
#pragma GCC unroll 14
    for (int64_t pixel = 0; pixel < width; ++pixel, offset += channels) {
      asm("" : "+r"(offset), "+r"(targets));
      if (__builtin_expect((targets & 1U << pixel) != 0, 1)) body(pixel, target + offset);
    }
  }

  [[gnu::always_inline]] static void store(float* to, int64_t offset, int64_t channels, uint32_t targets,
                                           const Floats (&sums)[width]) {
    for_each_target(to, offset, channels, targets,
                    [&](int64_t pixel, float* at)
                        __attribute__((always_inline)) { S::store(at, sums[pixel]); });
  }

  /// A NaN that comes of bfloat16 operands has no low bits that could carry, so it needs no test.
  [[gnu::always_inline]] static void store(BFloat16* to, int64_t offset, int64_t channels, uint32_t targets,
                                           const Floats (&sums)[width]) {
    uint32_t one = 1;
    // Without this, GCC builds both constants anew for each pixel.
    asm("" : "+r"(one));
    const auto ones = typename S::Bits{} + one;
    const auto under_half = (ones << 15) - ones;
    for_each_target(
        to, offset, channels, targets, [&](int64_t pixel, BFloat16* at) __attribute__((always_inline)) {
          const auto bits = reinterpret_cast<typename S::Bits>(sums[pixel]);
          *reinterpret_cast<typename S::Halves*>(at) =
              __builtin_convertvector((bits + under_half + ((bits >> 16) & ones)) >> 16, typename S::Halves);
        });
  }

  template <class T>
  [[gnu::always_inline]] static void convolve(const Band<T>& band, const Line& line, const Place& place,
                                              const float* filters) {
    const int64_t channels = band.plan.channels;
    Floats sums[width];
#pragma GCC unroll 14
    for (Floats& sum : sums) S::load(sum, filters + band.plan.taps * S::lanes);
    for_each_row_group(line, [&]<int64_t rows>(int64_t first) __attribute__((always_inline)) {
      const float* const taps = filters + (line.tap + first * band.plan.rows.up * kernel) * S::lanes;
      Floats filter[rows][kernel];
#pragma GCC unroll 9
      for (int64_t i = 0; i < rows * kernel; ++i)
        S::load(filter[i / kernel][i % kernel],
                taps + (i / kernel * band.plan.rows.up * kernel + i % kernel) * S::lanes);
      for_each_product<rows>(band, line, place, first,
                             [&](const Floats& value, int64_t pixel, int64_t row, int64_t tap)
                                 __attribute__((always_inline)) { sums[pixel] += value * filter[row][tap]; });
    });
    if (band.accumulate) {
      for_each_target(band.target, line.target + place.target, channels, place.targets,
                      [&](int64_t pixel, const T* from) __attribute__((always_inline)) {
                        Floats old;
                        S::load(old, from);
                        sums[pixel] += old;
                      });
    }
    store(band.target, line.target + place.target, channels, place.targets, sums);
  }

  /// A pixel past the line's end has a gradient of 0. It can spread a NaN only to other taps of a filter
  /// whose gradient has one already.
  template <class T>
  [[gnu::always_inline]] static void correlate(const Band<T>& band, const Line& line, const Place& place,
                                               float* filters) {
    const int64_t channels = band.plan.channels;
    Floats grads[width] = {};
    for_each_target(band.target, line.target + place.target, channels, place.targets,
                    [&](int64_t pixel, const T* from)
                        __attribute__((always_inline)) { S::load(grads[pixel], from); });
    for_each_row_group(line, [&]<int64_t rows>(int64_t first) __attribute__((always_inline)) {
      Floats sums[rows * kernel] = {};
      for_each_product<rows>(
          band, line, place, first,
          [&](const Floats& value, int64_t pixel, int64_t row, int64_t tap)
              __attribute__((always_inline)) { sums[row * kernel + tap] += value * grads[pixel]; });
      float* const taps = filters + (line.tap + first * kernel) * S::lanes;
#pragma GCC unroll 9
      for (int64_t i = 0; i < rows * kernel; ++i) S::store_or_add(taps + i * S::lanes, sums[i], true);
    });
  }
};

/// Of `count` pixels from `first` on, those in [0, size).
uint32_t existing(int64_t first, int64_t count, int64_t size) {
  const auto below = [&](int64_t end) { return (1U << std::clamp<int64_t>(end - first, 0, count)) - 1; };
  return below(size) & ~below(0);
}

template <class T, bool for_weights, int64_t kernel, int64_t up, int64_t down>
void run_band(const Band<T>& given) {
  with_wide_simd([&given]<class S>(S) {
    using Own = Strip<S, kernel, up, down>;
    // The compiler must assume that a store of vectors may change the original.
    const Band<T> band = given;
    const Plan& plan = band.plan;
    const int64_t start = -((plan.columns.padding - Own::lead) & (up - 1));
    const int64_t steps = ceil_div(plan.columns.targets - start, Own::width) * plan.blocks * band.count;
    const int64_t sources_read = plan.columns.under(plan.columns.targets - 1).end;
    EvenFetch sources(band.source, band.next_source, steps);
    EvenFetch targets(band.target, band.next_target, steps);
    for (int64_t first = start; first < plan.columns.targets; first += Own::width) {
      const int64_t left = (first * down - plan.columns.padding + Own::lead) / up;
      const uint32_t real_sources = existing(left, Own::reach, sources_read);
      const uint32_t real_targets = existing(first, Own::width, plan.columns.targets);
      for (int64_t block = 0; block < plan.blocks; ++block) {
        const int64_t c = plan.first_channel(block);
        const Place place{left * plan.channels + c, first * plan.channels + c, real_sources, real_targets};
        float* const filters = band.filters + block * plan.block_size();
        for (int64_t line = 0; line < band.count; ++line) {
          sources.step();
          targets.step();
          if constexpr (for_weights) {
            Own::correlate(band, given.lines[line], place, filters);
          } else {
            Own::convolve(band, given.lines[line], place, filters);
          }
        }
      }
    }
  });
}

template <class T, bool for_weights, int64_t kernel>
auto kernel_of_width(const Axis& columns) {
  if constexpr (!for_weights) {
    if (columns.up == 2) return &run_band<T, for_weights, kernel, 2, 1>;
  }
  return columns.down == 2 ? &run_band<T, for_weights, kernel, 1, 2>
                           : &run_band<T, for_weights, kernel, 1, 1>;
}

template <class T, bool for_weights>
auto kernel_for(const Axis& columns) {
  if (columns.kernel == 3) return kernel_of_width<T, for_weights, 3>(columns);
  if (columns.kernel == 5) return kernel_of_width<T, for_weights, 5>(columns);
  return kernel_of_width<T, for_weights, 7>(columns);
}

template <class T>
Tensor pack_filters(const Plan& plan, const T* weight, const T* bias, bool reverses) {
  Tensor packed = allocate({plan.blocks, plan.block_size()}, DType::float32, Device::cpu());
  parallel_for(plan.blocks, 4 * plan.block_size(),
               [=, all = elements<float>(packed)](int64_t first, int64_t last) {
                 for (int64_t block = first; block < last; ++block) {
                   for (int64_t lane = 0; lane < plan.lanes; ++lane) {
                     float* const to = all + block * plan.block_size() + lane;
                     const int64_t c = plan.first_channel(block) + lane;
                     for (int64_t tap = 0; tap < plan.taps; ++tap) {
                       to[(reverses ? plan.taps - 1 - tap : tap) * plan.lanes] =
                           static_cast<float>(weight[c * plan.taps + tap]);
                     }
                     to[plan.taps * plan.lanes] = bias == nullptr ? 0 : static_cast<float>(bias[c]);
                   }
                 }
               });
  return packed;
}

template <class T>
void convolve_as(const ConvShape& shape, ConvPass pass, const Tensor& source, const Tensor& weight,
                 const Tensor& bias, const GradOut& out) {
  const Plan plan(shape, pass, source.dtype());
  // A repeated channel must not be added twice.
  if (out.accumulate && plan.channels % plan.lanes != 0) {
    const Tensor part = allocate_like(out.tensor, out.tensor.dtype());
    convolve_as<T>(shape, pass, source, weight, bias, {part});
    return CopyKernels::cpu().add(out.tensor, part, 1);
  }
  const Tensor filters =
      pack_filters(plan, elements<T>(weight), elements<T>(bias), pass == ConvPass::input_gradient);
  for_each_task(plan.workers, plan.bands,
                [&, run = kernel_for<T, false>(plan.columns), from = elements<T>(source),
                 to = elements<T>(out.tensor), packed = elements<float>(filters)](int64_t band) {
                  run({plan, band, from, to, packed, out.accumulate});
                });
}

/// Adds up the workers' `totals` in order, and writes them as [channels, taps].
template <class T>
void unpack_gradient(const Plan& plan, float* totals, int64_t pitch, T* to, bool accumulate) {
  parallel_for(plan.blocks, (4 + plan.workers) * plan.block_size(), [=](int64_t first, int64_t last) {
    for (int64_t block = first; block < last; ++block) {
      float* const sums = totals + block * plan.block_size();
      for (int64_t worker = 1; worker < plan.workers; ++worker) {
        for (int64_t i = 0; i < plan.block_size(); ++i) sums[i] += sums[worker * pitch + i];
      }
      for (int64_t lane = plan.repeated(block); lane < plan.lanes; ++lane) {
        T* const filter = to + (plan.first_channel(block) + lane) * plan.taps;
        for (int64_t tap = 0; tap < plan.taps; ++tap)
          filter[tap] =
              convert<T>(sums[tap * plan.lanes + lane] + (accumulate ? convert<float>(filter[tap]) : 0));
      }
    }
  });
}

template <class T>
void weight_gradient_as(const ConvShape& shape, const Tensor& grad, const Tensor& x, const GradOut& out) {
  const Plan plan(shape, ConvPass::weight_gradient, x.dtype());
  const int64_t size = plan.blocks * plan.block_size();
  const Tensor totals = allocate({plan.workers, size}, DType::float32, Device::cpu());
  // About a thousand pixels are summed alone, so that rounding does not grow with the batch.
  const int64_t bands_at_once = ceil_div(1024 * plan.bands, plan.lines * plan.columns.targets);
  for_each_worker(plan.workers, size,
                  [&, run = kernel_for<T, true>(plan.columns), images = elements<T>(x),
                   grads = elements<T>(grad), all = elements<float>(totals)](int64_t worker, float* scratch) {
                    float* const total = all + worker * size;
                    std::fill_n(total, size, 0.0F);
                    for_each_block(piece(plan.bands, plan.workers, worker), bands_at_once,
                                   [&](Span bands, bool is_first) {
                                     if (!is_first) std::fill_n(scratch, size, 0.0F);
                                     for (int64_t band = bands.begin; band < bands.end; ++band)
                                       run({plan, band, images, grads, is_first ? total : scratch, true});
                                     if (is_first) return;
                                     for (int64_t i = 0; i < size; ++i) total[i] += scratch[i];
                                   });
                  });
  unpack_gradient(plan, elements<float>(totals), size, elements<T>(out.tensor), out.accumulate);
}

}  // namespace

bool takes(const ConvShape& shape) {
  const Window& columns = shape.columns;
  const int64_t lanes = vector_lanes();
  // Narrower maps leave most of a strip idle.
  return columns.out >= 4 && lanes >= least_lanes && shape.groups >= lanes && shape.rows.dilation == 1 &&
         columns.dilation == 1 && columns.stride <= 2 &&
         (columns.kernel == 3 || columns.kernel == 5 || columns.kernel == 7);
}

void convolve(const ConvShape& shape, ConvPass pass, const Tensor& source, const Tensor& weight,
              const Tensor& bias, const GradOut& out) {
  const auto run = source.dtype() == DType::float32 ? convolve_as<float> : convolve_as<BFloat16>;
  run(shape, pass, source, weight, bias, out);
}

void weight_gradient(const ConvShape& shape, const Tensor& grad, const Tensor& x, const GradOut& out) {
  const auto run = x.dtype() == DType::float32 ? weight_gradient_as<float> : weight_gradient_as<BFloat16>;
  run(shape, grad, x, out);
}

}  // namespace wick::cpu::depthwise_strips
