// Folding a batch norm into the convolution before it.
#include <algorithm>
#include <cmath>

#include "wick/graph/onnx/builder.h"
#include "wick/graph/onnx/program.h"
#include "wick/tensor/creation.h"

namespace wick::graph::onnx {
namespace {

// The places of the operands in a node.
enum ConvInput : uint8_t { conv_weight = 1, conv_bias, conv_residual };
enum NormInput : uint8_t { norm_mean = 1, norm_variance, norm_weight, norm_bias, norm_residual };

/// Whether the operands from the second to `last` are absent, or the same for every call.
bool has_fixed_weights(const Program& program, const Node& node, size_t last) {
  return std::all_of(&node.inputs[1], &node.inputs[last] + 1, [&](const std::optional<size_t>& input) {
    return !input || (program.constants.contains(*input) &&
                      program.constants.at(*input).shape() == program.graph.values[*input].shape);
  });
}

bool can_fold(const Program& program, const Node& conv, const Node& norm) {
  if (conv.op != "conv1d" && conv.op != "conv2d" && conv.op != "conv_transpose2d") return false;
  const auto rank = [&](size_t input) { return program.graph.values[*conv.inputs[input]].shape.size(); };
  const bool has_epilogue = conv.attributes.contains("activation") ||
                            (conv.inputs.size() > conv_residual && conv.inputs[conv_residual]);
  // Without a batch, a convolution's channels are not the batch norm's.
  return !has_epilogue && rank(0) == rank(conv_weight) && !std::get<bool>(norm.attributes.at("training")) &&
         has_fixed_weights(program, conv, conv_bias) && has_fixed_weights(program, norm, norm_bias);
}

/// The convolution that does the work of both.
Node folded(Program& program, Node conv, const Node& norm) {
  const int64_t channels = program.constants.at(*norm.inputs[norm_mean]).numel();
  const auto values_of = [&](const std::optional<size_t>& input, double otherwise) {
    return input ? program.constants.at(*input).to_vector<double>() : std::vector(channels, otherwise);
  };
  const std::vector<double> mean = values_of(norm.inputs[norm_mean], 0);
  const std::vector<double> variance = values_of(norm.inputs[norm_variance], 1);
  const std::vector<double> shift = values_of(norm.inputs[norm_bias], 0);
  std::vector<double> scale = values_of(norm.inputs[norm_weight], 1);
  const std::vector<double> old_bias = values_of(conv.inputs[conv_bias], 0);
  const Tensor bias = empty({channels});
  for (int64_t k = 0; k < channels; ++k) {
    scale[k] /= std::sqrt(variance[k] + std::get<double>(norm.attributes.at("eps")));
    bias.data<float>()[k] = static_cast<float>((old_bias[k] - mean[k]) * scale[k] + shift[k]);
  }

  // A transposed convolution's weight is [C, K / groups, ...], and any other's is [K, C / groups, ...].
  const Tensor weight = row_major_on_cpu(program.constants.at(*conv.inputs[conv_weight]), DType::float32);
  const bool is_transposed = conv.op == "conv_transpose2d";
  const int64_t rows = weight.size(0);
  const int64_t columns = weight.size(1);
  const int64_t rows_per_group = rows / std::get<int64_t>(conv.attributes.at("groups"));
  const int64_t taps = weight.numel() / std::max<int64_t>(rows * columns, 1);
  auto* next = weight.data<float>();
  for (int64_t row = 0; row < rows; ++row) {
    for (int64_t column = 0; column < columns; ++column) {
      const double factor = scale[is_transposed ? row / rows_per_group * columns + column : row];
      for (int64_t tap = 0; tap < taps; ++tap, ++next) *next = static_cast<float>(*next * factor);
    }
  }

  const auto add_constant = [&](const Tensor& tensor, const char* key) {
    const std::string name = conv.layer.empty() ? key : conv.layer + "." + key;
    program.graph.values.push_back({.kind = Value::Kind::constant, .name = name, .shape = tensor.shape()});
    return program.constants.emplace(program.graph.values.size() - 1, tensor).first->first;
  };
  conv.inputs = {conv.inputs[0], add_constant(weight, "weight"), add_constant(bias, "bias"),
                 norm.inputs[norm_residual]};
  conv.outputs = norm.outputs;
  if (norm.attributes.contains("activation"))
    conv.attributes["activation"] = norm.attributes.at("activation");
  return conv;
}

}  // namespace

void fold_batch_norms(Program& program) {
  Graph& graph = program.graph;
  std::vector<int64_t> uses(graph.values.size());
  std::vector<const Node*> producers(graph.values.size());
  ++uses[graph.output];
  for (const Node& node : graph.nodes) {
    for (const std::optional<size_t>& input : node.inputs) {
      if (input) ++uses[*input];
    }
    producers[node.outputs.front()] = &node;
  }
  // The batch norm's node becomes the new convolution. The old one is then unused, and so is not written.
  for (Node& node : graph.nodes) {
    if (node.op != "batch_norm" || uses[*node.inputs[0]] > 1) continue;
    const Node* const conv = producers[*node.inputs[0]];
    if (conv != nullptr && can_fold(program, *conv, node)) node = folded(program, *conv, node);
  }
}

}  // namespace wick::graph::onnx
