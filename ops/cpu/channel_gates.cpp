#include "wick/ops/cpu/channel_gates.h"

#include "wick/ops/cpu/pixels.h"
#include "wick/ops/cpu/tasks.h"
#include "wick/tensor/layout.h"

namespace wick::cpu {

void sum_lines(const float* x, int64_t width, int64_t channels, Span lines, Span own_channels, float* sums) {
  vectorized([=] {
    for (int64_t line = lines.begin; line < lines.end; ++line) {
      for_each_channel_group(length(own_channels), [&](int64_t first, auto lanes) {
        constexpr int64_t count = lanes;
        const float* const in = x + line * width * channels + own_channels.begin + first;
        std::array<float, count> sum{};
        for (int64_t column = 0; column < width; ++column) {
#pragma omp simd
          for (int64_t i = 0; i < count; ++i) sum[i] += in[column * channels + i];
        }
        std::copy_n(sum.begin(), count, sums + line * channels + own_channels.begin + first);
      });
    }
  });
}

Tensor channel_means(const Tensor& x) {
  const int64_t channels = x.size(1);
  const int64_t height = x.size(2);
  const int64_t width = x.size(3);
  const int64_t workers = workers_worth(2 * x.numel());
  const ImageTasks tasks(x.size(0) * height, width, channels, workers);
  const Tensor sums = allocate({x.size(0) * height, channels}, DType::float32, Device::cpu());
  for_each_task(workers, tasks.count(),
                [=, from = elements<float>(x), to = elements<float>(sums)](int64_t task) {
                  sum_lines(from, width, channels, tasks.lines(task), tasks.channels(task), to);
                });
  return means_of_lines(x, sums);
}

Tensor means_of_lines(const Tensor& x, const Tensor& sums) {
  const int64_t channels = x.size(1);
  const int64_t height = x.size(2);
  const int64_t width = x.size(3);
  Tensor means =
      allocate({x.size(0), channels, 1, 1}, DType::float32, Device::cpu(), MemoryFormat::channels_last);
  vectorized([=, images = x.size(0), from = elements<float>(sums), to = elements<float>(means)] {
    for (int64_t image = 0; image < images; ++image) {
      float* const mean = to + image * channels;
      std::fill_n(mean, channels, 0.0F);
      for (int64_t line = image * height; line < (image + 1) * height; ++line) {
#pragma omp simd
        for (int64_t c = 0; c < channels; ++c) mean[c] += from[line * channels + c];
      }
      for (int64_t c = 0; c < channels; ++c) mean[c] /= static_cast<float>(height * width);
    }
  });
  return means;
}

void gate_pixels(const float* x, const float* gates, int64_t area, int64_t channels, Span pixels,
                 Span own_channels, float* to) {
  vectorized([=] {
    for (int64_t image = pixels.begin / area; image * area < pixels.end; ++image) {
      const float* const gate = gates + image * channels;
      for (int64_t pixel = std::max(pixels.begin, image * area);
           pixel < std::min(pixels.end, (image + 1) * area); ++pixel) {
#pragma omp simd
        for (int64_t c = own_channels.begin; c < own_channels.end; ++c)
          to[(pixel - pixels.begin) * channels + c] = x[pixel * channels + c] * gate[c];
      }
    }
  });
}

Tensor gate_channels(const Tensor& x, const Tensor& gates) {
  const int64_t channels = x.size(1);
  const int64_t height = x.size(2);
  const int64_t width = x.size(3);
  const int64_t workers = workers_worth(2 * x.numel());
  const ImageTasks tasks(x.size(0) * height, width, channels, workers);
  Tensor y = allocate_like(x, DType::float32);
  for_each_task(workers, tasks.count(),
                [=, from = elements<float>(x), all_gates = elements<float>(gates),
                 to = elements<float>(y)](int64_t task) {
                  const Span lines = tasks.lines(task);
                  gate_pixels(from, all_gates, height * width, channels,
                              {lines.begin * width, lines.end * width}, tasks.channels(task),
                              to + lines.begin * width * channels);
                });
  return y;
}

}  // namespace wick::cpu
