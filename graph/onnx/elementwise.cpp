// The rules of the ops that treat each element by itself.
#include <cmath>
#include <numbers>

#include "wick/graph/onnx/call.h"

namespace wick::graph::onnx {
namespace {

Symbol activated(const Call& call, std::string_view name, Symbol x) {
  if (name == "relu") return is_floating(x.dtype) ? op("Relu", {x}) : op("Max", {x, 0});
  if (name == "relu6") return op("Clip", {x, 0, 6});
  if (name == "sigmoid") return op("Sigmoid", {x});
  if (name == "tanh") return op("Tanh", {x});
  if (name == "silu") return x * op("Sigmoid", {x});
  if (name == "hardsigmoid") return op("HardSigmoid", {x}, {{"alpha", 1.0 / 6}, {"beta", 0.5}});
  if (name == "hardswish") return op("HardSwish", {x});
  // Runtimes know GELU by these very operators, and fuse them.
  if (name == "gelu") return x * (op("Erf", {x / std::numbers::sqrt2}) + 1) * 0.5;
  if (name == "gelu_tanh")
    return x * (op("Tanh", {(x + x * x * x * 0.044715) * std::sqrt(2 / std::numbers::pi)}) + 1) * 0.5;
  call.refuse("has an activation that the exporter does not know");
}

Symbol convert_activation(const Call& call) { return activated(call, call.node.op, call.operand()); }

/// For an op that is one operator, whose operands all have the result's type.
Symbol direct(const Call& call, std::string_view type) {
  std::vector<Term> operands;
  for (size_t i = 0; i < call.node.inputs.size(); ++i) operands.emplace_back(call.operand(i));
  return op(type, operands);
}

Symbol compared(const Call& call, std::string_view type) {
  const DType common = working_type(std::max(call.value(0).dtype, call.value(1).dtype));
  return op(type, {call.input(0, common), call.input(1, common)});
}

Symbol convert_log1p(const Call& call) {
  const Symbol x = call.operand();
  // Near 0 the sum with 1 would lose the digits, and three terms of the series have them all.
  const Symbol series = x * (1 - x * (0.5 - x / 3));
  return op("Where", {op("Less", {op("Abs", {x}), 1.0 / 128}), series, op("Log", {x + 1})});
}

}  // namespace

Symbol with_epilogue(const Call& call, Symbol y, size_t residual) {
  if (call.has_input(residual)) y = y + call.operand(residual);
  return call.node.attributes.contains("activation") ? activated(call, call.text("activation"), y) : y;
}

Rules elementwise_rules() {
  using C = const Call&;
  constexpr DType real = DType::float32;
  return {
      {"add", [](C c) { return direct(c, "Add"); }},
      {"sub", [](C c) { return direct(c, "Sub"); }},
      {"mul", [](C c) { return direct(c, "Mul"); }},
      {"div", [](C c) { return direct(c, "Div"); }},
      {"pow", [](C c) { return direct(c, "Pow"); }},
      {"maximum", [](C c) { return direct(c, "Max"); }},
      {"minimum", [](C c) { return direct(c, "Min"); }},
      {"clamp", [](C c) { return direct(c, "Clip"); }},
      {"where", [](C c) { return op("Where", {c.input(0), c.operand(1), c.operand(2)}); }},
      {"masked_fill", [](C c) { return op("Where", {c.input(1), c.operand(2), c.operand(0)}); }},
      {"to", [](C c) { return c.input(0); }},

      {"eq", [](C c) { return compared(c, "Equal"); }},
      {"ne", [](C c) { return op("Not", {compared(c, "Equal")}); }},
      {"lt", [](C c) { return compared(c, "Less"); }},
      {"le", [](C c) { return compared(c, "LessOrEqual"); }},
      {"gt", [](C c) { return compared(c, "Greater"); }},
      {"ge", [](C c) { return compared(c, "GreaterOrEqual"); }},
      {"isnan", [](C c) { return op("IsNaN", {c.input(0, real)}); }},
      {"isfinite", [](C c) { return op("Less", {op("Abs", {c.input(0, real)}), HUGE_VAL}); }},
      {"logical_and", [](C c) { return op("And", {c.input(0), c.input(1)}); }},
      {"logical_or", [](C c) { return op("Or", {c.input(0), c.input(1)}); }},
      {"logical_not", [](C c) { return op("Not", {c.input(0)}); }},

      {"neg", [](C c) { return direct(c, "Neg"); }},
      {"abs", [](C c) { return direct(c, "Abs"); }},
      {"sign", [](C c) { return direct(c, "Sign"); }},
      {"floor", [](C c) { return direct(c, "Floor"); }},
      {"ceil", [](C c) { return direct(c, "Ceil"); }},
      {"round", [](C c) { return direct(c, "Round"); }},
      {"exp", [](C c) { return direct(c, "Exp"); }},
      {"log", [](C c) { return direct(c, "Log"); }},
      {"log1p", convert_log1p},
      {"sqrt", [](C c) { return direct(c, "Sqrt"); }},
      {"rsqrt", [](C c) { return op("Reciprocal", {direct(c, "Sqrt")}); }},
      {"sin", [](C c) { return direct(c, "Sin"); }},
      {"cos", [](C c) { return direct(c, "Cos"); }},
      {"erf", [](C c) { return direct(c, "Erf"); }},

      {"log_sigmoid", [](C c) { return op("Neg", {op("Softplus", {direct(c, "Neg")})}); }},
      {"leaky_relu",
       [](C c) { return op("LeakyRelu", {c.operand()}, {{"alpha", c.real("negative_slope")}}); }},
      {"relu", convert_activation},
      {"relu6", convert_activation},
      {"sigmoid", convert_activation},
      {"tanh", convert_activation},
      {"silu", convert_activation},
      {"hardsigmoid", convert_activation},
      {"hardswish", convert_activation},
      {"gelu", convert_activation},
      {"gelu_tanh", convert_activation},
  };
}

}  // namespace wick::graph::onnx
