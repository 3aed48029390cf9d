#include "wick/ops/cpu/channel_gates.h"

#include "wick/ops/cpu/pixels.h"
#include "wick/ops/cpu/tasks.h"
#include "wick/tensor/layout.h"

namespace wick::cpu {

Tensor channel_means(const Tensor& x) {
  const int64_t channels = x.size(1);
  const int64_t height = x.size(2);
  const int64_t width = x.size(3);
  const int64_t workers = workers_worth(2 * x.numel());
  const ImageTasks tasks(x.size(0) * height, width, channels, workers);
  // Each line is summed alone, so that the means do not depend on the tasks.
  const Tensor line_sums = allocate({x.size(0) * height, channels}, DType::float32, Device::cpu());
  float* const sums = elements<float>(line_sums);
  for_each_task(workers, tasks.count(), [=, from = elements<float>(x)](int64_t task) {
    vectorized([=, lines = tasks.lines(task), own = tasks.channels(task)] {
      for (int64_t line = lines.begin; line < lines.end; ++line) {
        for_each_channel_group(length(own), [&](int64_t first, auto lanes) {
          constexpr int64_t count = lanes;
          const float* const in = from + line * width * channels + own.begin + first;
          std::array<float, count> sum{};
          for (int64_t column = 0; column < width; ++column) {
#pragma omp simd
            for (int64_t i = 0; i < count; ++i) sum[i] += in[column * channels + i];
          }
          std::copy_n(sum.begin(), count, sums + line * channels + own.begin + first);
        });
      }
    });
  });
  Tensor means =
      allocate({x.size(0), channels, 1, 1}, DType::float32, Device::cpu(), MemoryFormat::channels_last);
  vectorized([=, images = x.size(0), to = elements<float>(means)] {
    for (int64_t image = 0; image < images; ++image) {
      float* const mean = to + image * channels;
      std::fill_n(mean, channels, 0.0F);
      for (int64_t line = image * height; line < (image + 1) * height; ++line) {
#pragma omp simd
        for (int64_t c = 0; c < channels; ++c) mean[c] += sums[line * channels + c];
      }
      for (int64_t c = 0; c < channels; ++c) mean[c] /= static_cast<float>(height * width);
    }
  });
  return means;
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
                  vectorized([=, lines = tasks.lines(task), own = tasks.channels(task)] {
                    for (int64_t line = lines.begin; line < lines.end; ++line) {
                      const float* const gate = all_gates + line / height * channels;
                      for (int64_t first = line * width * channels; first < (line + 1) * width * channels;
                           first += channels) {
#pragma omp simd
                        for (int64_t c = own.begin; c < own.end; ++c)
                          to[first + c] = from[first + c] * gate[c];
                      }
                    }
                  });
                });
  return y;
}

}  // namespace wick::cpu
