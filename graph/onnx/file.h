// Writing a graph as ONNX's protobuf.
#pragma once

#include "wick/graph/onnx/builder.h"
#include "wick/graph/onnx/export.h"

namespace wick::graph::onnx {

/// The graph's input or output.
struct Port {
  Symbol symbol;
  /// A size that is not a number is a name, such as "batch".
  std::vector<std::variant<int64_t, std::string>> sizes;
};

void write_model(const Builder& builder, const Port& input, const Port& output,
                 const std::filesystem::path& path, const FileOptions& options);

}  // namespace wick::graph::onnx
