#include "wick/ops/unary.h"

#include "tests/support/suite.h"
#include "wick/ops/relu.h"

namespace wick::test {
namespace {

WICK_TARGET_SUITE(Unary);

Function on_first(Tensor (*function)(const Tensor&)) {
  return [function](Inputs in) { return function(in[0]); };
}

TEST_P(Unary, SignsAndRounding) {
  check("unary/neg", [](Inputs in) { return -in[0]; });
  check("unary/abs", on_first(abs));
  check("unary/sign", on_first(sign));
  check("unary/floor", on_first(floor));
  check("unary/ceil", on_first(ceil));
  check("unary/round", on_first(round));
}

TEST_P(Unary, Maths) {
  check("unary/exp", on_first(exp));
  check("unary/log", on_first(log));
  check("unary/log1p", on_first(log1p));
  check("unary/sqrt", on_first(sqrt));
  check("unary/rsqrt", on_first(rsqrt));
  check("unary/sin", on_first(sin));
  check("unary/cos", on_first(cos));
  check("unary/erf", on_first(erf));
}

TEST_P(Unary, Activations) {
  check("unary/relu", on_first(relu));
  check("unary/tanh", on_first(tanh));
  check("unary/sigmoid", on_first(sigmoid));
  check("unary/log_sigmoid", on_first(log_sigmoid));
  check("unary/silu", on_first(silu));
  check("unary/relu6", on_first(relu6));
  check("unary/hardsigmoid", on_first(hardsigmoid));
  check("unary/hardswish", on_first(hardswish));
  check("unary/leaky_relu", [](Inputs in) { return leaky_relu(in[0]); });
  check("unary/leaky_relu_steep", [](Inputs in) { return leaky_relu(in[0], -1.5); });
  check("unary/gelu", [](Inputs in) { return gelu(in[0]); });
  check("unary/gelu_tanh", [](Inputs in) { return gelu(in[0], {.approximate = GeluApproximation::tanh}); });
}

}  // namespace
}  // namespace wick::test
