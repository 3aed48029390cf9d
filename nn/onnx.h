// Writing a model as an ONNX file, for other runtimes:
//
//   nn::export_onnx(model, zeros({1, 3, 224, 224}), "model.onnx");
#pragma once

#include <filesystem>

#include "wick/nn/module.h"

namespace wick::nn {

/// The file maps "input", which is like `example` with any size of batch, to "output". It holds the ops that
/// the model calls in eval mode, in float32 and opset 17. Weights past 2 GB go into PATH.data. The model and
/// the random state stay as they were. What the file could not repeat is refused, and then nothing is
/// written.
void export_onnx(Layer& model, const Tensor& example, const std::filesystem::path& path);

}  // namespace wick::nn
