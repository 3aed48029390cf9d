// Finding what follows the batch, from two records of one model.
#include <bit>

#include "wick/base/check.h"
#include "wick/graph/recorder.h"

namespace wick::graph {
namespace {

bool generalize(Shape& shape, const Shape& other) {
  if (shape.size() != other.size()) return false;
  for (int64_t d = 0; d < shape.size(); ++d) {
    if (shape[d] != other[d]) shape[d] = -1;
  }
  return true;
}

bool generalize(Graph& graph, Node& node, const Graph& other_graph, const Node& other) {
  if (node.op != other.op || node.inputs != other.inputs || node.outputs != other.outputs) return false;
  for (const std::optional<size_t>& input : node.inputs) {
    if (!input) continue;
    Value& value = graph.values[*input];
    const Value& others = other_graph.values[*input];
    // The bits are compared, since a NaN does not equal itself.
    const auto bits = [](const Value& of) { return std::bit_cast<uint64_t>(of.number.to<double>()); };
    if (bits(value) != bits(others) || !generalize(value.shape, others.shape)) return false;
  }
  for (const size_t output : node.outputs) {
    if (!generalize(graph.values[output].shape, other_graph.values[output].shape)) return false;
  }
  Attributes others = other.attributes;
  for (const char* sizes : {"shape", "repeats"}) {
    if (!node.attributes.contains(sizes)) continue;
    generalize(std::get<Shape>(node.attributes[sizes]), std::get<Shape>(others[sizes]));
    others[sizes] = node.attributes[sizes];
  }
  return node.attributes == others;
}

}  // namespace

void generalize(std::string_view op, Graph& graph, const Graph& other_batch) {
  for (size_t i = 0; i < std::max(graph.nodes.size(), other_batch.nodes.size()); ++i) {
    const bool both_have_it = i < std::min(graph.nodes.size(), other_batch.nodes.size());
    if (both_have_it && generalize(graph, graph.nodes[i], other_batch, other_batch.nodes[i])) continue;
    const Node& node = i < graph.nodes.size() ? graph.nodes[i] : other_batch.nodes[i];
    fail(op, "{} differs between two sizes of batch", describe_call(node.op, node.layer));
  }
}

}  // namespace wick::graph
