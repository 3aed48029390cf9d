// Convolution with one filter for each channel, in the shapes that depthwise_strips.h does not take. A vector
// holds neighbouring channels, and a few pixels with the same taps share each load of a filter.
#include <array>
#include <utility>

#include "wick/ops/cpu/conv_algorithm.h"
#include "wick/ops/cpu/conv_work.h"
#include "wick/ops/cpu/depthwise_strips.h"
#include "wick/ops/cpu/pixel_groups.h"
#include "wick/ops/cpu/prefetch.h"
#include "wick/ops/cpu/simd.h"
#include "wick/ops/cpu/widened.h"

namespace wick::cpu {
namespace {

using Taps = std::span<const PixelGroups::Tap>;

constexpr int64_t pixels_at_once = 4;

/// Filters are rows of `channels`, one for each tap.
template <class T>
struct Gather {
  template <class S, int64_t count>
  [[gnu::always_inline]] void run(Taps taps, const int64_t* sources, const int64_t* targets,
                                  int64_t c) const {
    typename S::Floats sums[count] = {}, filter, value;
    if (bias != nullptr) {
      for (auto& sum : sums) S::load(sum, bias + c);
    }
    for (const auto& [index, distance] : taps) {
      S::load(filter, filters + index * channels + c);
      for (int64_t i = 0; i < count; ++i) {
        S::load(value, source + distance * channels + c + sources[i]);
        sums[i] += value * filter;
      }
    }
    for (int64_t i = 0; i < count; ++i) S::store_or_add(target + c + targets[i], sums[i], accumulate);
  }

  int64_t channels;
  const T* source;
  const float* filters;
  const float* bias;
  T* target;
  bool accumulate;
};

/// Adds to the filters' gradient, which is laid out as they are in Gather.
template <class T>
struct Correlate {
  template <class S, int64_t count>
  [[gnu::always_inline]] void run(Taps taps, const int64_t* sources, const int64_t* targets,
                                  int64_t c) const {
    typename S::Floats grads[count], value;
    for (int64_t i = 0; i < count; ++i) S::load(grads[i], target + c + targets[i]);
    for (const auto& [index, distance] : taps) {
      typename S::Floats sum = {};
      for (int64_t i = 0; i < count; ++i) {
        S::load(value, source + distance * channels + c + sources[i]);
        sum += value * grads[i];
      }
      S::store_or_add(sums + index * channels + c, sum, true);
    }
  }

  int64_t channels;
  const T* source;
  const T* target;
  float* sums;
};

template <class S, int64_t count, class Kernel>
[[gnu::always_inline]] inline void over_channels(const Kernel& kernel, Taps taps,
                                                 const PixelGroups::Pixels& pixels, int64_t first) {
  // The offsets are copied, since the compiler must assume that a store of vectors may change the originals.
  std::array<int64_t, count> sources, targets;
  std::copy_n(&pixels.sources[first], count, sources.begin());
  std::copy_n(&pixels.targets[first], count, targets.begin());
  // Prefetching helps only neighbouring pixels. The last tap reads new memory, as does a strided middle one.
  const int64_t span = sources.back() - sources.front() + kernel.channels;
  if (count > 1 && !taps.empty() && span <= 2 * count * kernel.channels) {
    const auto* start = kernel.source + sources.front();
    prefetch(start + taps.back().distance * kernel.channels, span * sizeof(*start));
    if (span > count * kernel.channels)
      prefetch(start + taps[taps.size() / 2].distance * kernel.channels, span * sizeof(*start));
    prefetch(kernel.target + targets.front(), count * kernel.channels * sizeof(*start));
  }
  int64_t c = 0;
  for (; c + S::lanes <= kernel.channels; c += S::lanes)
    kernel.template run<S, count>(taps, sources.data(), targets.data(), c);
  for (; c + 4 <= kernel.channels; c += 4)
    kernel.template run<Simd<4>, count>(taps, sources.data(), targets.data(), c);
  for (; c < kernel.channels; ++c)
    kernel.template run<Simd<1>, count>(taps, sources.data(), targets.data(), c);
}

template <class Kernel>
void over_pixels(const Kernel& kernel, const PixelGroups& groups, Span lines,
                 std::vector<PixelGroups::Pixels>& sorted) {
  groups.sort(lines, kernel.channels, kernel.channels, sorted);
  for (size_t group = 0; group < sorted.size(); ++group) {
    const Taps taps = groups.taps()[group];
    with_simd([kernel, taps, &pixels = sorted[group]]<class S>(S) {
      const int64_t count = std::ssize(pixels.sources);
      int64_t i = 0;
      for (; i + pixels_at_once <= count; i += pixels_at_once)
        over_channels<S, pixels_at_once>(kernel, taps, pixels, i);
      for (; i < count; ++i) over_channels<S, 1>(kernel, taps, pixels, i);
    });
  }
}

template <class T>
void gather(const ConvShape& shape, ConvPass pass, const Tensor& source, const Tensor& weight,
            const Tensor& bias, const GradOut& out) {
  if (depthwise_strips::takes(shape))
    return depthwise_strips::convolve(shape, pass, source, weight, bias, out);
  const PixelGroups groups(shape, pass);
  const int64_t channels = shape.groups;
  const int64_t taps = weight.numel() / channels;
  const int64_t workers = workers_for(shape);
  const int64_t chunks = groups.chunks(workers);
  const Tensor wide_bias = widened(bias);
  const T* const given = elements<T>(weight);
  for_each_worker(workers, weight.numel(), [&](int64_t worker, float* filters) {
    for (int64_t c = 0; c < channels; ++c) {
      for (int64_t tap = 0; tap < taps; ++tap)
        filters[tap * channels + c] = static_cast<float>(given[c * taps + tap]);
    }
    const Gather<T> kernel{
        channels,      elements<T>(source), filters, elements<float>(wide_bias), elements<T>(out.tensor),
        out.accumulate};
    std::vector<PixelGroups::Pixels> sorted;
    const Span mine = piece(chunks, workers, worker);
    for (int64_t chunk = mine.begin; chunk < mine.end; ++chunk)
      over_pixels(kernel, groups, piece(groups.lines(), chunks, chunk), sorted);
  });
}

template <class T>
void correlate(const ConvShape& shape, const Tensor& grad, const Tensor& x, const GradOut& out) {
  if (depthwise_strips::takes(shape)) return depthwise_strips::weight_gradient(shape, grad, x, out);
  const PixelGroups groups(shape, ConvPass::weight_gradient);
  const int64_t channels = shape.groups;
  const int64_t size = out.tensor.numel();
  const int64_t taps = size / channels;
  const int64_t workers = workers_for(shape);
  const int64_t chunks = groups.chunks(workers);
  const PartialSums parts(out, workers);
  for_each_worker(workers, 2 * size, [&](int64_t worker, float* total) {
    // Each chunk is summed alone, so that rounding does not grow with the batch.
    float* const sums = total + size;
    std::fill_n(total, 2 * size, 0.0F);
    const Correlate<T> kernel{channels, elements<T>(x), elements<T>(grad), sums};
    std::vector<PixelGroups::Pixels> sorted;
    const Span mine = piece(chunks, workers, worker);
    for (int64_t chunk = mine.begin; chunk < mine.end; ++chunk) {
      over_pixels(kernel, groups, piece(groups.lines(), chunks, chunk), sorted);
      for (int64_t i = 0; i < size; ++i) total[i] += std::exchange(sums[i], 0.0F);
    }
    float* const part = parts.of(worker);
    if (!parts.starts_full(worker)) std::fill_n(part, size, 0.0F);
    for (int64_t c = 0; c < channels; ++c) {
      for (int64_t tap = 0; tap < taps; ++tap) part[c * taps + tap] += total[tap * channels + c];
    }
  });
  parts.finish();
}

struct Depthwise final : ConvAlgorithm {
  bool takes(const ConvShape& shape, ConvPass /*pass*/) const override {
    return shape.groups > 1 && shape.groups == shape.in_channels && shape.groups == shape.out_channels;
  }

  bool takes_bfloat16() const override { return true; }

  void forward(const ConvShape& shape, const Tensor& x, const Tensor& weight, const Tensor& bias,
               const Tensor& y) const override {
    const auto run = x.dtype() == DType::float32 ? gather<float> : gather<BFloat16>;
    run(shape, ConvPass::forward, x, weight, bias, {y});
  }

  void input_gradient(const ConvShape& shape, const Tensor& grad, const Tensor& weight,
                      const GradOut& out) const override {
    const auto run = grad.dtype() == DType::float32 ? gather<float> : gather<BFloat16>;
    run(shape, ConvPass::input_gradient, grad, weight, {}, out);
  }

  void weight_gradient(const ConvShape& shape, const Tensor& grad, const Tensor& x,
                       const GradOut& out) const override {
    const auto run = x.dtype() == DType::float32 ? correlate<float> : correlate<BFloat16>;
    run(shape, grad, x, out);
  }
};

}  // namespace

const ConvAlgorithm& ConvAlgorithm::depthwise() { return instance<Depthwise>; }

}  // namespace wick::cpu
