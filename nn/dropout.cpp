#include "wick/nn/dropout.h"

#include "wick/nn/repr.h"
#include "wick/tensor/check.h"

namespace wick::nn {
namespace {

double checked_probability(std::string_view layer, double p) {
  if (!(p >= 0 && p <= 1)) fail(layer, "p is {}, but must be in [0, 1]", p);
  return p;
}

}  // namespace

Dropout::Dropout(double p) : p_(checked_probability("Dropout", p)) {}

Tensor Dropout::forward(const Tensor& x) { return dropout(x, p_, is_training()); }

std::string Dropout::extra_repr() const { return "p=" + repr::real(p_); }

Dropout2d::Dropout2d(double p) : p_(checked_probability("Dropout2d", p)) {}

Tensor Dropout2d::forward(const Tensor& x) { return dropout2d(x, p_, is_training()); }

std::string Dropout2d::extra_repr() const { return "p=" + repr::real(p_); }

StochasticDepth::StochasticDepth(double p, StochasticDepthMode mode)
    : p_(checked_probability("StochasticDepth", p)), mode_(mode) {}

Tensor StochasticDepth::forward(const Tensor& x) { return stochastic_depth(x, p_, mode_, is_training()); }

std::string StochasticDepth::extra_repr() const {
  return fmt::format("p={}, mode={}", repr::real(p_), mode_ == StochasticDepthMode::row ? "row" : "batch");
}

}  // namespace wick::nn
