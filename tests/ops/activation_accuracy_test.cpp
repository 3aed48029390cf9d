// The CPU has float32 formulas of its own for some activations. These tests hold them to the C library's
// float64 functions.
#include <gtest/gtest.h>

#include <cmath>

#include "tests/support/expect.h"
#include "wick/ops/epilogue.h"
#include "wick/tensor/creation.h"

namespace wick::test {
namespace {

struct Exact {
  double value;
  double slope;
};

Exact exact_sigmoid(double x) {
  const double value = 1 / (1 + std::exp(-x));
  return {value, value * (1 - value)};
}

Exact gated(double x, Exact gate) { return {x * gate.value, gate.value + x * gate.slope}; }

Exact exact_silu(double x) { return gated(x, exact_sigmoid(x)); }

Exact exact_gelu(double x) {
  return gated(x, {std::erfc(-x / M_SQRT2) / 2, std::exp(-x * x / 2) / std::sqrt(2 * M_PI)});
}

Exact exact_gelu_tanh(double x) {
  const double factor = std::sqrt(2 / M_PI);
  const double t = std::tanh(factor * (x + 0.044715 * x * x * x));
  return gated(x, {(1 + t) / 2, (1 - t * t) / 2 * factor * (1 + 3 * 0.044715 * x * x)});
}

/// Each value is within 2 units of float32's last place or within 1e-7, and each slope within twice that.
void expect_accurate(Activation activation, Exact (*exact)(double)) {
  std::vector<float> places = linspace(-16, 16, 200'001).to_vector<float>();
  for (double size = 1e-40; size < 1e12; size *= 1.01)
    places.insert(places.end(), {static_cast<float>(size), static_cast<float>(-size)});
  const Tensor x = tensor(places).requires_grad_();
  const Tensor y = activate(activation, x);
  y.sum().backward();
  const std::vector<float> values = y.detach().to_vector<float>();
  const std::vector<float> slopes = x.grad().to_vector<float>();
  const auto allowed = [](double expected) {
    return std::max(1e-7, 0x1p-22 * std::exp2(std::logb(expected)));
  };
  for (size_t i = 0; i < places.size(); ++i) {
    const Exact expected = exact(places[i]);
    ASSERT_NEAR(values[i], expected.value, allowed(expected.value)) << "at " << places[i];
    ASSERT_NEAR(slopes[i], expected.slope, 2 * allowed(expected.slope)) << "at " << places[i];
  }
}

TEST(ActivationAccuracy, Sigmoid) { expect_accurate(Activation::sigmoid, exact_sigmoid); }
TEST(ActivationAccuracy, Silu) { expect_accurate(Activation::silu, exact_silu); }
TEST(ActivationAccuracy, Gelu) { expect_accurate(Activation::gelu, exact_gelu); }
TEST(ActivationAccuracy, GeluTanh) { expect_accurate(Activation::gelu_tanh, exact_gelu_tanh); }

TEST(ActivationAccuracy, NanAndInfinityAreAsInFloat64) {
  for (const Activation activation :
       {Activation::sigmoid, Activation::silu, Activation::gelu, Activation::gelu_tanh}) {
    const auto results = [&](DType dtype) {
      // There are enough to fill a vector, and to leave some over.
      std::vector<float> edges;
      for (int i = 0; i < 13; ++i) edges.insert(edges.end(), {NAN, INFINITY, -INFINITY});
      const Tensor x = tensor(edges, {.dtype = dtype, .requires_grad = true});
      const Tensor y = activate(activation, x);
      y.sum().backward();
      return std::pair{y, x.grad()};
    };
    const auto [values, slopes] = results(DType::float32);
    const auto [wide_values, wide_slopes] = results(DType::float64);
    expect_same(values, wide_values);
    expect_same(slopes, wide_slopes);
  }
}

}  // namespace
}  // namespace wick::test
