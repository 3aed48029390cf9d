// What a rule sees of one recorded call, and the tables of rules.
#pragma once

#include <functional>

#include "wick/graph/onnx/builder.h"
#include "wick/graph/onnx/program.h"

namespace wick::graph::onnx {

/// The type in which the file holds a tensor. Few runtimes serve any floating type but float32.
inline DType stored_type(DType dtype) { return is_floating(dtype) ? DType::float32 : dtype; }
/// The type in which it computes with one. Few operators take uint8 or bool.
inline DType working_type(DType dtype) { return is_floating(dtype) ? DType::float32 : DType::int64; }

/// In a shape, -1 is a size that follows the batch.
class Call {
 public:
  /// `symbols` are those of the program's values, as far as they have been made.
  Call(const Program& program, size_t position, std::vector<Symbol>& symbols);

  bool has_input(size_t i) const { return i < node.inputs.size() && node.inputs[i]; }
  const Value& value(size_t i) const { return program_.graph.values[*node.inputs[i]]; }
  const Shape& shape(size_t i = 0) const { return value(i).shape; }
  const Value& result(size_t i = 0) const { return program_.graph.values[node.outputs[i]]; }
  /// Null unless the operand is the same in every call.
  const Tensor* constant(size_t i) const;

  /// The operand in that type, or the default symbol if it was not given.
  Symbol input(size_t i, DType dtype) const;
  /// In the type that it is stored in.
  Symbol input(size_t i) const { return input(i, stored_type(value(i).dtype)); }
  /// In the type that the result is computed in.
  Symbol operand(size_t i = 0) const { return input(i, working_type(result().dtype)); }
  /// The same, but a tensor of `shape` filled with `otherwise` if it was not given.
  Symbol operand_or(size_t i, const Shape& shape, double otherwise) const;
  /// Gives the call a result, which is cast to the recorded type.
  void set_result(size_t i, Symbol symbol) const;

  bool flag(const char* name) const { return std::get<bool>(node.attributes.at(name)); }
  int64_t integer(const char* name) const { return std::get<int64_t>(node.attributes.at(name)); }
  double real(const char* name) const { return std::get<double>(node.attributes.at(name)); }
  const std::string& text(const char* name) const { return std::get<std::string>(node.attributes.at(name)); }
  const Shape& list(const char* name) const { return std::get<Shape>(node.attributes.at(name)); }

  /// A dimension of the first operand, counted from the front.
  int64_t axis(int64_t dim) const;
  /// That of the attribute "dim".
  int64_t axis() const { return axis(integer("dim")); }
  /// A size of operand `i`, which must not follow the batch.
  int64_t fixed_size(int64_t dim, size_t i = 0) const;
  /// A size of the first operand at a batch of 1.
  int64_t least_size(int64_t dim) const { return program_.by_batch[0].values[*node.inputs[0]].shape[dim]; }
  /// The int64 list that `of` finds in a graph, for whatever batch the file is given.
  Symbol sizes(const std::function<Ints(const Graph& graph, const Node& node)>& of) const;
  /// That of the shape of a value in the program.
  Symbol sizes_of(size_t value) const;
  /// `x` in the shape of the result.
  Symbol as_result(Symbol x) const;

  [[noreturn]] void refuse(std::string_view reason) const { refuse_call(node.op, node.layer, reason); }

  const Node& node;
  Builder& builder;

 private:
  const Program& program_;
  size_t position_;
  std::vector<Symbol>& symbols_;
};

/// It returns the call's first result, and sets any others.
struct Rule {
  std::string_view op;
  Symbol (*convert)(const Call& call);
};
using Rules = std::vector<Rule>;

Rules elementwise_rules();
Rules layer_rules();
Rules reduction_rules();
Rules resampling_rules();
Rules shape_rules();
Symbol convert_einsum(const Call& call);

/// `y` plus operand `residual` if the call has it, and then the call's activation if it has one.
Symbol with_epilogue(const Call& call, Symbol y, size_t residual);
/// Applies `body` to the first operand, which gets a batch of one for it if it has fewer than `rank`
/// dimensions.
Symbol on_batch(const Call& call, int64_t rank, const std::function<Symbol(Symbol batch)>& body);
Ints ints(const Shape& shape);

}  // namespace wick::graph::onnx
