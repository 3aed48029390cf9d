// Writing a trained run as an ONNX file that needs nothing beside it:
//
//   training::export_onnx(training::Classifier("runs/photos"), "photos.onnx");
#pragma once

#include <filesystem>

#include "wick/train/classifier.h"

namespace wick::training {

struct ExportOptions {
  /// The bare model, from "input", float32 [N, C, H, W] after all preprocessing, to "output".
  bool raw = false;
};

/// The file maps "images", uint8 [N, H, W, C] at the model's size, to "probabilities" [N, classes]. Its
/// metadata has the classes, and the rule that brings an image to that size. See nn::export_onnx for the
/// rest.
void export_onnx(const Classifier& classifier, const std::filesystem::path& path, ExportOptions options = {});

}  // namespace wick::training
