// A forward pass as data: the ops that it called, in order, and the tensors between them. nn::record makes
// one.
#pragma once

#include <iosfwd>
#include <map>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "wick/tensor/tensor.h"

namespace wick::graph {

/// A tensor or a number that an op takes or gives. It holds no elements.
struct Value {
  enum class Kind : uint8_t {
    input,
    parameter,
    buffer,
    constant,  ///< Any other tensor that no op of the graph gave, such as the result of zeros().
    number,
    result,
  };

  Kind kind = Kind::result;
  /// The key of a parameter or a buffer in the model's state_dict().
  std::string name{};
  Shape shape{};
  DType dtype = DType::float32;
  Device device{};
  Scalar number = 0;
};

using Attribute = std::variant<bool, int64_t, double, std::string, Shape>;
using Attributes = std::map<std::string, Attribute>;

/// One call of an op. The ops that it is made of are left out.
struct Node {
  /// The name of the function or method, or PyTorch's for an operator.
  std::string op;
  /// The path of the layer that called it, such as "layer1.0.conv1".
  std::string layer;
  /// Positions in Graph::values. An optional tensor that was not given has none.
  std::vector<std::optional<size_t>> inputs;
  std::vector<size_t> outputs;
  Attributes attributes;
};

struct Graph {
  /// The node that gave a value, or null.
  const Node* producer(size_t value) const;

  std::vector<Value> values;
  std::vector<Node> nodes;
  size_t output = 0;
};

/// A line for each node, such as `fc: %52 [1, 1000] = linear(%51, fc.weight, fc.bias)`.
std::string to_string(const Graph& graph);
std::ostream& operator<<(std::ostream& stream, const Graph& graph);

}  // namespace wick::graph
