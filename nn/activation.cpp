#include "wick/nn/activation.h"

#include "wick/nn/repr.h"
#include "wick/ops/epilogue.h"

namespace wick::nn {

Tensor detail::ActivationLayer::forward(const Tensor& x) { return activate(activation_, x); }

std::string LeakyReLU::extra_repr() const { return "negative_slope=" + repr::real(negative_slope_); }

std::string GELU::extra_repr() const {
  return activation() == Activation::gelu_tanh ? "approximate='tanh'" : "approximate='none'";
}

std::string Softmax::extra_repr() const { return "dim=" + std::to_string(dim_); }

std::string LogSoftmax::extra_repr() const { return "dim=" + std::to_string(dim_); }

}  // namespace wick::nn
