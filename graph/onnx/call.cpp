#include "wick/graph/onnx/call.h"

#include <algorithm>

#include "wick/tensor/check.h"
#include "wick/tensor/creation.h"

namespace wick::graph::onnx {

Call::Call(const Program& program, size_t position, std::vector<Symbol>& symbols)
    : node(program.graph.nodes[position]),
      builder(*symbols.front().builder),
      program_(program),
      position_(position),
      symbols_(symbols) {
  builder.layer = node.layer;
}

const Tensor* Call::constant(size_t i) const {
  const auto found = program_.constants.find(*node.inputs[i]);
  return found != program_.constants.end() && found->second.shape() == shape(i) ? &found->second : nullptr;
}

Symbol Call::input(size_t i, DType dtype) const {
  if (!has_input(i)) return {};
  const size_t position = *node.inputs[i];
  if (value(i).kind == Value::Kind::number) return builder.number(value(i).number, dtype);
  if (value(i).kind != Value::Kind::constant) return cast(symbols_[position], dtype);
  const Symbol held = builder.constant(program_.constants.at(position), dtype, value(i).name);
  return constant(i) != nullptr ? held : op("Expand", {held, sizes_of(position)});
}

Symbol Call::operand_or(size_t i, const Shape& shape, double otherwise) const {
  return has_input(i) ? operand(i) : builder.constant(full(shape, otherwise), DType::float32);
}

void Call::set_result(size_t i, Symbol symbol) const {
  symbols_[node.outputs[i]] = cast(symbol, stored_type(result(i).dtype));
}

int64_t Call::axis(int64_t dim) const {
  if (shape().empty()) refuse("works along a dimension of a tensor that has none; unsqueeze it first");
  return dim < 0 ? dim + shape().size() : dim;
}

int64_t Call::fixed_size(int64_t dim, size_t i) const {
  if (shape(i)[dim] < 0)
    refuse(
        fmt::format("needs a fixed size in dimension {} of {}, but that follows the batch", dim, shape(i)));
  return shape(i)[dim];
}

Symbol Call::sizes(const std::function<Ints(const Graph&, const Node&)>& of) const {
  std::vector<Ints> seen;
  for (const Graph& graph : program_.by_batch) seen.push_back(of(graph, graph.nodes[position_]));
  if (seen[0] == seen[1] && seen[0] == seen[2]) return builder.list(seen[0]);

  // Batches of 1 and 2 give the line on which each size lies, and the third tests it.
  const Symbol batch = op("Gather", {op("Shape", {symbols_.front()}), Ints{0}});
  const int64_t third = program_.by_batch[2].values.front().shape[0];
  std::vector<Term> parts;
  for (size_t d = 0; d < seen[0].size(); ++d) {
    const int64_t slope = seen[1][d] - seen[0][d];
    const int64_t offset = seen[0][d] - slope;
    if (seen[2][d] != slope * third + offset)
      refuse("has a size that follows the batch, but not as a multiple of it plus a constant");
    const Symbol multiple = slope == 1 ? batch : batch * slope;
    parts.emplace_back(slope == 0 ? builder.list({offset}) : offset == 0 ? multiple : multiple + offset);
  }
  return op("Concat", parts, {{"axis", 0}});
}

Symbol Call::sizes_of(size_t value) const {
  return sizes([&](const Graph& graph, const Node&) { return ints(graph.values[value].shape); });
}

Symbol Call::as_result(Symbol x) const {
  const Shape& wanted = result().shape;
  const bool is_empty = std::ranges::count(wanted, 0) > 0;
  // Reshape works out one size itself, which keeps arithmetic on shapes out of the file.
  if (!is_empty && std::ranges::count(wanted, -1) <= 1) return op("Reshape", {x, ints(wanted)});
  return op("Reshape", {x, sizes_of(node.outputs[0])}, {{"allowzero", is_empty}});
}

Symbol on_batch(const Call& call, int64_t rank, const std::function<Symbol(Symbol)>& body) {
  if (call.shape().size() == rank) return body(call.operand());
  return op("Squeeze", {body(op("Unsqueeze", {call.operand(), Ints{0}})), Ints{0}});
}

Ints ints(const Shape& shape) { return {shape.begin(), shape.end()}; }

}  // namespace wick::graph::onnx
