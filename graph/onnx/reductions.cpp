// The rules of the ops that work along dimensions: sums, extremes, sorting and softmax.
#include "wick/graph/onnx/call.h"

namespace wick::graph::onnx {
namespace {

/// The dimensions that the attribute "dims" names.
Shape reduced_axes(const Call& call) {
  Shape axes;
  for (const int64_t dim : call.list("dims")) axes.push_back(call.axis(dim));
  for (int64_t d = 0; call.list("dims").empty() && d < call.shape().size(); ++d) axes.push_back(d);
  return axes;
}

Symbol sum_over(Symbol x, const Shape& axes, bool keepdim) {
  return axes.empty() ? x : op("ReduceSum", {x, ints(axes)}, {{"keepdims", keepdim}});
}

Symbol average_over(Symbol x, const Shape& axes, bool keepdim) {
  return axes.empty() ? x : op("ReduceMean", {x}, {{"axes", axes}, {"keepdims", keepdim}});
}

Symbol convert_var(const Call& call) {
  const Symbol x = call.operand();
  const Shape axes = reduced_axes(call);
  const Symbol sizes = call.sizes([&](const Graph& graph, const Node& node) {
    Ints reduced{1};
    for (const int64_t d : axes) reduced.push_back(graph.values[*node.inputs[0]].shape[d]);
    return reduced;
  });
  const Symbol count = op("ReduceProd", {cast(sizes, DType::float32)}, {{"keepdims", false}});
  const Symbol centred = x - average_over(x, axes, true);
  return sum_over(centred * centred, axes, call.flag("keepdim")) /
         op("Relu", {count - call.real("correction")});
}

Symbol own_working_input(const Call& call) { return call.input(0, working_type(call.value(0).dtype)); }

Symbol index_of_extreme(const Call& call, std::string_view type) {
  const Symbol x = own_working_input(call);
  if (!call.node.attributes.contains("dim"))
    return op(type, {op("Reshape", {x, Ints{-1}})}, {{"keepdims", false}});
  return op(type, {x}, {{"axis", call.axis()}, {"keepdims", call.flag("keepdim")}});
}

Symbol extreme(const Call& call, std::string_view type, std::string_view type_of_index) {
  if (!call.node.attributes.contains("dim")) return op(type, {call.operand()}, {{"keepdims", false}});
  call.set_result(1, index_of_extreme(call, type_of_index));
  return op(type, {call.operand()}, {{"axes", Shape{call.axis()}}, {"keepdims", call.flag("keepdim")}});
}

/// As many of the largest or smallest as the result has room for. TopK keeps equal values in their order.
Symbol sorted(const Call& call, bool largest) {
  const Symbol x = call.operand();
  const int64_t axis = call.axis();
  const Symbol k = call.sizes(
      [&](const Graph& graph, const Node& node) { return Ints{graph.values[node.outputs[0]].shape[axis]}; });
  const std::vector<Symbol> results =
      call.builder.add("TopK", {x, k}, {{"axis", axis}, {"largest", largest}}, {x.dtype, DType::int64});
  call.set_result(1, results[1]);
  return results[0];
}

}  // namespace

Rules reduction_rules() {
  using C = const Call&;
  return {
      {"sum", [](C c) { return sum_over(c.operand(), reduced_axes(c), c.flag("keepdim")); }},
      {"mean", [](C c) { return average_over(c.operand(), reduced_axes(c), c.flag("keepdim")); }},
      {"var", convert_var},
      {"max", [](C c) { return extreme(c, "ReduceMax", "ArgMax"); }},
      {"min", [](C c) { return extreme(c, "ReduceMin", "ArgMin"); }},
      {"argmax", [](C c) { return index_of_extreme(c, "ArgMax"); }},
      {"argmin", [](C c) { return index_of_extreme(c, "ArgMin"); }},
      {"topk", [](C c) { return sorted(c, c.flag("largest")); }},
      {"sort", [](C c) { return sorted(c, c.flag("descending")); }},
      {"cumsum", [](C c) { return op("CumSum", {c.operand(), c.builder.number(c.axis(), DType::int64)}); }},
      {"softmax", [](C c) { return op("Softmax", {c.operand()}, {{"axis", c.axis()}}); }},
      {"log_softmax", [](C c) { return op("LogSoftmax", {c.operand()}, {{"axis", c.axis()}}); }},
  };
}

}  // namespace wick::graph::onnx
