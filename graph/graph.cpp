#include "wick/graph/graph.h"

#include <algorithm>
#include <ostream>

#include "wick/tensor/check.h"

namespace wick::graph {
namespace {

std::string name_of(const Graph& graph, size_t position) {
  const Value& value = graph.values[position];
  switch (value.kind) {
    case Value::Kind::input: return "input";
    case Value::Kind::parameter:
    case Value::Kind::buffer: return value.name;
    case Value::Kind::constant: return fmt::format("constant {}", value.shape);
    case Value::Kind::number: return fmt::format("{}", value.number.to<double>());
    case Value::Kind::result: break;
  }
  const auto is_result = [](const Value& other) { return other.kind == Value::Kind::result; };
  return fmt::format("%{}", std::count_if(graph.values.data(), &value, is_result));
}

std::string line_of(const Graph& graph, const Node& node) {
  std::vector<std::string> results;
  results.reserve(node.outputs.size());
  for (const size_t output : node.outputs)
    results.push_back(fmt::format("{} {}", name_of(graph, output), graph.values[output].shape));
  std::vector<std::string> arguments;
  arguments.reserve(node.inputs.size() + node.attributes.size());
  for (const std::optional<size_t>& input : node.inputs)
    arguments.push_back(input ? name_of(graph, *input) : "None");
  while (!arguments.empty() && !node.inputs[arguments.size() - 1]) arguments.pop_back();
  for (const auto& [name, attribute] : node.attributes)
    arguments.push_back(name + "=" +
                        std::visit([](const auto& value) { return fmt::format("{}", value); }, attribute));
  return fmt::format("{}{}{} = {}({})\n", node.layer, node.layer.empty() ? "" : ": ",
                     fmt::join(results, ", "), node.op, fmt::join(arguments, ", "));
}

}  // namespace

const Node* Graph::producer(size_t value) const {
  const auto found = std::ranges::find_if(
      nodes, [&](const Node& node) { return std::ranges::count(node.outputs, value) > 0; });
  return found == nodes.end() ? nullptr : &*found;
}

std::string to_string(const Graph& graph) {
  std::string text;
  for (const Node& node : graph.nodes) text += line_of(graph, node);
  return text;
}

std::ostream& operator<<(std::ostream& stream, const Graph& graph) { return stream << to_string(graph); }

}  // namespace wick::graph
