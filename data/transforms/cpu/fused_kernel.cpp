// Finishing a batch of images on the CPU. A byte has only 256 values, so their results are looked up.
#include "wick/data/transforms/fused_kernel.h"

#include <algorithm>
#include <array>
#include <vector>

#include "wick/data/transforms/cpu/rows.h"
#include "wick/tensor/cpu/parallel.h"

namespace wick::data {
namespace {

/// Pads, crops, flips, converts and normalises.
template <class T>
class Placer {
 public:
  Placer(const FusedSettings& settings, const ByteImages& images)
      : images_(images),
        only_divides_(settings.is_float && settings.before_resize == FusedSettings::Normalization{}) {
    for (int64_t c = 0; c < images.channels; ++c) {
      fill_[c] = convert<T>(settings.fill[c]);
      for (int byte = 0; byte < 256; ++byte) table_[c][byte] = convert<T>(settings.value(byte, c));
    }
  }

  void place(const SampleParams& params, Size2d size, T* out) const {
    if (only_divides_ && is_one_run(params.before_resize, size)) {
      // A plain ToTensor is four times as fast in vectors.
      return cpu::vectorized(
          [out, bytes = images_.pixel(params, 0, 0), count = size.height * images_.row_stride] {
#pragma omp simd
            for (int64_t i = 0; i < count; ++i) out[i] = convert<T>(unit_value(bytes[i]));
          });
    }
    visit_channels(images_.channels, [&](auto channels) { place(params, size, channels, out); });
  }

 private:
  bool is_one_run(const Placement& placement, Size2d size) const {
    const auto is_plain = [](const AxisMap& axis, int64_t length) {
      return axis.step == 1 && axis.end - axis.begin == length;
    };
    return is_plain(placement.rows, size.height) && is_plain(placement.columns, size.width) &&
           images_.row_stride == size.width * images_.channels;
  }

  template <class Channels>
  void place(const SampleParams& params, Size2d size, Channels channels, T* __restrict out) const {
    const auto [rows, columns] = params.before_resize;
    const int64_t step = columns.step * channels;
    const auto pad = [&](int64_t count) {
      for (; count > 0; --count) {
        for (int64_t c = 0; c < channels; ++c) *out++ = fill_[c];
      }
    };
    for (int64_t y = 0; y < size.height; ++y) {
      if (rows.is_padding(y) || columns.begin == columns.end) {
        pad(size.width);
        continue;
      }
      pad(columns.begin);
      const uint8_t* const first = images_.pixel(params, y, columns.begin);
      for (int64_t x = 0; x < columns.end - columns.begin; ++x) {
        for (int64_t c = 0; c < channels; ++c) *out++ = table_[c][first[x * step + c]];
      }
      pad(size.width - columns.end);
    }
  }

  ByteImages images_;
  bool only_divides_;
  std::array<std::array<T, 256>, FusedSettings::most_channels> table_;
  std::array<T, FusedSettings::most_channels> fill_;
};

/// Does what Placer does, and then enlarges: across into rows of its own, and down into the batch.
class Enlarger {
 public:
  Enlarger(const FusedSettings& settings, const ByteImages& images, Size2d size)
      : settings_(settings),
        placer_(settings, images),
        channels_(images.channels),
        size_(size),
        length_(size.width * channels_),
        small_(settings.small_height * settings.small_width * channels_),
        wide_(settings.small_height * length_) {
    for (int64_t i = 0; i < length_; ++i) {
      means_.push_back(settings.after_resize.mean[i % channels_]);
      stds_.push_back(settings.after_resize.std[i % channels_]);
    }
  }

  template <class T>
  void enlarge(const SampleParams& params, T* out) {
    placer_.place(params, {settings_.small_height, settings_.small_width}, small_.data());
    widen(params.after_resize.columns);
    for (int64_t y = 0; y < size_.height; ++y, out += length_) {
      const Neighbours down(settings_.down, params.after_resize.rows.source(y));
      cpu::vectorized([=, upper = &wide_[down.first * length_], lower = &wide_[down.second * length_],
                       mean = means_.data(), std = stds_.data(), length = length_] {
#pragma omp simd
        for (int64_t i = 0; i < length; ++i)
          out[i] = convert<T>(normalized(down.blend(upper[i], lower[i]), mean[i], std[i]));
      });
    }
  }

 private:
  void widen(const AxisMap& columns) {
    across_.clear();
    for (int64_t x = 0; x < size_.width; ++x) across_.emplace_back(settings_.across, columns.source(x));
    visit_channels(channels_, [&](auto channels) {
      float* target = wide_.data();
      for (int64_t y = 0; y < settings_.small_height; ++y) {
        const float* row = &small_[y * settings_.small_width * channels];
        for (const Neighbours across : across_) {
          for (int64_t c = 0; c < channels; ++c)
            *target++ = across.blend(row[across.first * channels + c], row[across.second * channels + c]);
        }
      }
    });
  }

  const FusedSettings& settings_;
  Placer<float> placer_;
  int64_t channels_;
  Size2d size_;
  int64_t length_;
  std::vector<float> small_;
  std::vector<float> wide_;
  std::vector<float> means_;
  std::vector<float> stds_;
  std::vector<Neighbours> across_;
};

/// A shuffled batch jumps about a set that no cache holds, and a small image ends before the CPU's own
/// prefetching has begun.
void prefetch(const ByteImages& images, const SampleParams& params) {
  constexpr int64_t line = 64;
  constexpr int64_t most = 4096;
  for (int64_t offset = 0; offset < std::min(images.image_stride, most); offset += line)
    __builtin_prefetch(images.data + params.image * images.image_stride + offset);
}

template <class T>
void finish(const FusedSettings& settings, const ByteImages& images, const SampleParams* all_params,
            const Tensor& batch) {
  const Size2d size(batch.size(2), batch.size(3));
  const int64_t each = size.height * size.width * images.channels;
  T* const out = elements<T>(batch);
  const auto erase = [&](int64_t i) {
    const ErasedBox& box = all_params[i].erased;
    for (int64_t y = box.top; y < box.bottom; ++y) {
      std::fill_n(out + i * each + (y * size.width + box.left) * images.channels,
                  (box.right - box.left) * images.channels, convert<T>(settings.erased_value));
    }
  };
  cpu::parallel_for(batch.size(0), each, [&](int64_t begin, int64_t end) {
    if constexpr (!std::is_integral_v<T>) {
      if (settings.resizes) {
        Enlarger enlarger(settings, images, size);
        for (int64_t i = begin; i < end; ++i) {
          enlarger.enlarge(all_params[i], out + i * each);
          erase(i);
        }
        return;
      }
    }
    const Placer<T> placer(settings, images);
    for (int64_t i = begin; i < end; ++i) {
      if (i + 1 < end) prefetch(images, all_params[i + 1]);
      placer.place(all_params[i], size, out + i * each);
      erase(i);
    }
  });
}

struct CpuFusedKernels final : FusedKernels {
  bool has_room(Device /*device*/, int64_t /*bytes*/) const override { return true; }

  void run(const FusedSettings& settings, const Tensor& images, const Tensor& all_params,
           const Tensor& out) const override {
    const auto run_as = [&]<class T>() {
      finish<T>(settings, ByteImages(images), elements<SampleParams>(all_params), out);
    };
    if (out.dtype() == DType::uint8) return run_as.operator()<uint8_t>();
    visit_floating(out.dtype(), run_as);
  }
};

}  // namespace

const FusedKernels& FusedKernels::cpu() { return instance<CpuFusedKernels>; }

}  // namespace wick::data
