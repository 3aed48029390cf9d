// From a function of one tensor to an ONNX file.
#pragma once

#include <filesystem>
#include <functional>
#include <map>
#include <string>

#include "wick/tensor/state_dict.h"

namespace wick::graph::onnx {

struct FileOptions {
  std::string input_name = "input";
  std::string output_name = "output";
  std::map<std::string, std::string> metadata{};
  /// The weights of a larger file go into PATH.data. This is the most that protobuf's readers take.
  int64_t most_bytes = std::numeric_limits<int32_t>::max();
};

/// Calls `forward` on batches of three sizes, made of `example`. `state` gives the weights their names. The
/// caller sets the modes.
void export_function(const std::function<Tensor(const Tensor&)>& forward, const StateDict& state,
                     const Tensor& example, const std::filesystem::path& path, const FileOptions& options);

}  // namespace wick::graph::onnx
