#include "wick/ops/cpu/lines.h"

#include <numeric>
#include <utility>

#include "wick/ops/cpu/prefetch.h"
#include "wick/ops/kernels/batch_norm.h"

namespace wick::cpu {
namespace {

/// Shorter lines would leave a kernel too little to do between the ends of its loops.
constexpr int64_t least_width = 64;
constexpr int64_t lines_in_a_sum = 128;
constexpr int64_t piece_elements = 65536;
/// So many bytes would push themselves out of the caches before the next op reads them.
constexpr int64_t streamed_bytes = 12 << 20;

bool is_slice(const Tensor& array) { return array.defined() && row_pitch(array) != array.size(1); }

}  // namespace

template <class T>
Pass<T>::Pass(const Arrays& arrays, std::initializer_list<const C*> factors) {
  const Tensor& model = arrays.x.defined() ? arrays.x : arrays.other;
  channels_ = model.size(1);
  total_ = model.numel();
  int64_t rows = 1;
  if (!is_slice(arrays.x) && !is_slice(arrays.out)) {
    const int64_t whole_vectors = most_lanes / std::gcd(channels_, most_lanes);
    rows = ceil_div(least_width, whole_vectors * channels_) * whole_vectors;
  }
  const int64_t width = rows * channels_;
  factors_.resize(factors.size() * width);
  for (C* line = factors_.data(); const C* const factor : factors) {
    for (int64_t row = 0; factor != nullptr && row < rows; ++row)
      std::copy_n(factor, channels_, line + row * channels_);
    line += width;
  }
  const auto strip = [&](const Tensor& array) {
    return array.defined() ? Strip<T>{elements<T>(array), rows * row_pitch(array)} : Strip<T>();
  };
  constexpr int64_t size = sizeof(T);
  // A band of long lines would push itself out of the first cache, and the CPU's own guesses serve them.
  const int64_t ahead = width * size >= prefetch_distance
                            ? 0
                            : ceil_div(prefetch_distance, most_ways * width * size) * most_ways;
  whole_ = {.x = strip(arrays.x),
            .other = strip(arrays.other),
            .out = strip(arrays.out),
            .other_out = strip(arrays.other_out),
            .mask = {elements<uint8_t>(arrays.mask), arrays.mask.defined() ? width / 8 : 0},
            .factors = {factors_.data(), width},
            .sums = {},
            .lines = total_ / width / most_ways * most_ways,
            .width = width,
            .ahead = ahead * size,
            .six_from = arrays.six_from,
            .accumulate = arrays.accumulate,
            .streams = false};
  // Lines that the pass has just read are in the cache already.
  whole_.streams = total_ * size >= streamed_bytes && whole_.out && whole_.out.data != whole_.other.data &&
                   !arrays.accumulate && reinterpret_cast<uintptr_t>(whole_.out.data) % 64 == 0;
}

template <class T>
void Pass<T>::map(Kernel kernel) const {
  const int64_t parts = count_parts();
  parallel_for(parts, parallel_threshold, [&](int64_t first, int64_t last) {
    kernel(lines_of(first_line(first, parts), first_line(last, parts)));
    if (last == parts) run_on_the_rest(kernel, nullptr);
    if (whole_.streams) finish_streaming();
  });
}

template <class T>
std::vector<double> Pass<T>::sum(Kernel kernel) const {
  const int64_t parts = count_parts();
  std::vector<std::vector<double>> partial(parts);
  parallel_for(parts, parallel_threshold, [&](int64_t first, int64_t last) {
    for (int64_t part = first; part < last; ++part) partial[part] = sum_part(kernel, part, parts);
  });
  parallel_for(2 * channels_, parts, [&](int64_t first, int64_t last) {
    for (int64_t part = 1; part < parts; ++part) {
      for (int64_t i = first; i < last; ++i) partial[0][i] += partial[part][i];
    }
  });
  return std::move(partial.front());
}

template <class T>
int64_t Pass<T>::count_parts() const {
  return std::clamp<int64_t>(std::min(total_ / parallel_threshold, whole_.lines / most_ways), 1,
                             get_num_threads());
}

template <class T>
int64_t Pass<T>::first_line(int64_t part, int64_t parts) const {
  return whole_.lines / most_ways * part / parts * most_ways;
}

template <class T>
Block<T> Pass<T>::lines_of(int64_t first, int64_t last) const {
  Block<T> block = whole_;
  for (Strip<T>* const strip : {&block.x, &block.other, &block.out, &block.other_out})
    strip->data = strip->at(first, 0);
  block.mask.data = block.mask.at(first, 0);
  block.lines = last - first;
  return block;
}

template <class T>
std::vector<double> Pass<T>::sum_part(Kernel kernel, int64_t part, int64_t parts) const {
  const int64_t width = whole_.width;
  Aligned<C> recent(2 * width);
  std::vector<double> totals(2 * width);
  if (part + 1 == parts) run_on_the_rest(kernel, totals.data());
  // The pieces go backwards: the last op left the end in the cache, and the next pass begins at the start.
  const int64_t first = first_line(part, parts);
  const int64_t piece = ceil_div(piece_elements, lines_in_a_sum * width) * lines_in_a_sum;
  for (int64_t end = first_line(part + 1, parts); end > first; end -= piece) {
    for (int64_t line = std::max(first, end - piece); line < end; line += lines_in_a_sum) {
      Block<T> block = lines_of(line, std::min(line + lines_in_a_sum, end));
      block.sums = {recent.data(), width};
      kernel(block);
      vectorized([width, from = recent.data(), to = totals.data()] {
#pragma omp simd
        for (int64_t i = 0; i < 2 * width; ++i) to[i] += std::exchange(from[i], 0);
      });
    }
  }
  if (width == channels_) return totals;
  std::vector<double> sums(2 * channels_);
  for (int64_t start = 0; start < 2 * width; start += channels_) {
    double* const sum = sums.data() + start / width * channels_;
    for (int64_t c = 0; c < channels_; ++c) sum[c] += totals[start + c];
  }
  return sums;
}

/// The lines that fill no band, and the rows that fill no line. Each is copied most_ways times into a band of
/// its own, with zeros up to a whole vector. `totals` is two lines, or null.
template <class T>
void Pass<T>::run_on_the_rest(Kernel kernel, double* totals) const {
  const int64_t width = whole_.width;
  for (int64_t line = whole_.lines; line * width < total_; ++line) {
    const int64_t length = std::min(width, total_ - line * width);
    const int64_t padded = ceil_div(length, most_lanes) * most_lanes;
    const Block<T> real = lines_of(line, line + 1);
    Block<T> band = real;
    Aligned<T> copies(4 * most_ways * padded);
    T* copy = copies.data();
    for (Strip<T>* const strip : {&band.x, &band.other, &band.out, &band.other_out}) {
      if (!*strip) continue;
      for (int64_t way = 0; way < most_ways; ++way) std::copy_n(strip->data, length, copy + way * padded);
      *strip = {copy, padded};
      copy += most_ways * padded;
    }
    band.mask.pitch = 0;
    Aligned<C> band_sums(2 * padded);
    band.sums = {band_sums.data(), padded};
    band.lines = most_ways;
    band.width = padded;
    band.streams = false;
    kernel(band);
    if (real.out) std::copy_n(band.out.data, length, real.out.data);
    if (real.other_out) std::copy_n(band.other_out.data, length, real.other_out.data);
    for (int64_t i = 0; totals != nullptr && i < length; ++i) {
      totals[i] += band_sums[i] / most_ways;
      totals[width + i] += band_sums[padded + i] / most_ways;
    }
  }
}

template class Pass<float>;
template class Pass<double>;
template class Pass<BFloat16>;

}  // namespace wick::cpu
