// A pipeline's per-image steps on a GPU: nvJPEG decodes each photo there, and a kernel crops and resizes it.
#pragma once

#include "wick/data/batch_maker.h"
#include "wick/data/image_source.h"
#include "wick/data/transforms/shape_inference.h"

namespace wick::data {

/// Gives the place on the GPU for sample i, which has this shape and type, or an undefined tensor to stop. It
/// is called within the sample's random sequence, after the per-image steps have drawn their parameters.
using PlaceImage = std::function<Tensor(int64_t i, const ImageSpec& spec)>;

/// Makes the samples [begin, end) of a batch, and returns once they are in their places. The host makes
/// those that the GPU cannot. Any thread may call it, several at once.
using GpuDecode =
    std::function<void(const BatchIndices& samples, int64_t begin, int64_t end, const PlaceImage& place)>;

/// The result is empty if the source has no JPEG files, the GPU cannot do such steps, or nvJPEG does not
/// start. The source and the steps must outlive the result. Only a build with nvJPEG defines it.
GpuDecode make_gpu_decode(const ImageSource& source, std::span<const Step> steps, Device device);

}  // namespace wick::data
