// The head of a pipeline on a GPU: nvJPEG decodes each photo there, and a kernel crops and resizes it.
#pragma once

#include "wick/data/batch_maker.h"
#include "wick/data/image_source.h"
#include "wick/data/transforms/form.h"

namespace wick::data {

/// Gives the place on the GPU for sample i, which has this form, or an undefined tensor to stop. It is called
/// within the sample's random sequence, after the head's choices.
using PlaceImage = std::function<Tensor(int64_t i, const Form& form)>;

/// Makes the samples [begin, end) of an order, and returns once they are in their places. The host makes
/// those that the GPU cannot. Any thread may call it, several at once.
using GpuHead = std::function<void(const Order& order, int64_t begin, int64_t end, const PlaceImage& place)>;

/// Empty if the source has no JPEG files, the GPU cannot do such steps, or nvJPEG does not start. The source
/// and the steps must outlive the result. Only a build with nvJPEG defines it.
GpuHead gpu_head(const ImageSource& source, std::span<const Step> steps, Device device);

}  // namespace wick::data
