// The kernel that finishes a batch of images. It pads, crops and flips bytes, makes them floats and
// normalises them; then it may enlarge them bilinearly, and crop, flip and normalise once more. Last, it
// may erase a box.
#pragma once

#include "wick/data/transforms/pixel_maths.h"
#include "wick/tensor/element_types.h"

namespace wick::data {

/// Where the places along one side of a result come from.
struct AxisMap {
  WICK_HOST_DEVICE int64_t source(int64_t place) const { return origin + step * place; }
  WICK_HOST_DEVICE bool is_padding(int64_t place) const { return place < begin || place >= end; }

  int32_t origin;
  int32_t step;
  int32_t begin;
  int32_t end;
};

/// Any number of pads, crops and flips, as one.
struct Placement {
  AxisMap rows;
  AxisMap columns;
};

/// The part of a finished image that is erased, which may be empty.
struct ErasedBox {
  WICK_HOST_DEVICE bool holds(int64_t row, int64_t column) const {
    return row >= top && row < bottom && column >= left && column < right;
  }

  int32_t top;
  int32_t left;
  int32_t bottom;
  int32_t right;
};

/// All that differs between the samples of a batch.
struct SampleParams {
  int64_t image;
  Placement before_resize;
  /// This placement has no padding.
  Placement after_resize;
  ErasedBox erased;
};
inline constexpr int64_t params_length = sizeof(SampleParams) / sizeof(int64_t);

/// The two inputs of an output of a triangle Filter that does not shrink.
struct Neighbours {
  WICK_HOST_DEVICE Neighbours(const Filter<float>& filter, int64_t position) {
    const Span span = filter.span(position);
    first = span.begin;
    second = first + 1 < span.end ? first + 1 : first;
    const float first_share = filter.weight(position, first);
    const float second_share = second == first ? 0 : filter.weight(position, second);
    first_weight = first_share / (first_share + second_share);
    second_weight = second_share / (first_share + second_share);
  }

  WICK_HOST_DEVICE float blend(float first_value, float second_value) const {
    return first_weight * first_value + second_weight * second_value;
  }

  int64_t first;
  int64_t second;
  float first_weight;
  float second_weight;
};

/// All that the samples share.
struct FusedSettings {
  static constexpr int most_channels = 4;

  struct Normalization {
    WICK_HOST_DEVICE float operator()(float value, int64_t channel) const {
      return normalized(value, mean[channel], std[channel]);
    }
    bool operator==(const Normalization&) const = default;

    float mean[most_channels] = {};
    float std[most_channels] = {1, 1, 1, 1};
  };

  /// A byte's value before any resizing.
  WICK_HOST_DEVICE float value(uint8_t byte, int64_t channel) const {
    return before_resize(is_float ? unit_value(byte) : static_cast<float>(byte), channel);
  }

  bool is_float = false;
  Normalization before_resize;
  /// The value of padding before any resizing.
  float fill[most_channels] = {};

  bool resizes = false;
  /// The size that is enlarged.
  int64_t small_height = 0;
  int64_t small_width = 0;
  Filter<float> down;
  Filter<float> across;
  Normalization after_resize;

  float erased_value = 0;
};

/// uint8 [N, C, H, W] with rows that are dense in the order W, C.
struct ByteImages {
  explicit ByteImages(const Tensor& images)
      : data(elements<uint8_t>(images)),
        channels(images.size(1)),
        image_stride(images.strides()[0]),
        row_stride(images.strides()[2]) {}

  /// The pixel that a sample's parameters put at this place, which must not be padding.
  WICK_HOST_DEVICE const uint8_t* pixel(const SampleParams& params, int64_t row, int64_t column) const {
    return data + params.image * image_stride + params.before_resize.rows.source(row) * row_stride +
           params.before_resize.columns.source(column) * channels;
  }

  const uint8_t* data;
  int64_t channels;
  int64_t image_stride;
  int64_t row_stride;
};

struct FusedKernels : KernelFamily {
  static const FusedKernels& cpu();
  static const FusedKernels& cuda();

  /// Whether a data set of this size may stay on the device, leaving most of it for training.
  virtual bool has_room(Device device, int64_t bytes) const = 0;
  /// `all_params` is dense int64, and holds a SampleParams for each image of `out`. `out` is channels-last,
  /// and floating or else uint8.
  virtual void run(const FusedSettings& settings, const Tensor& images, const Tensor& all_params,
                   const Tensor& out) const = 0;
};

}  // namespace wick::data
