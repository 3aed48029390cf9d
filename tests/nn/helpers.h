// What the tests of modules share.
#pragma once

#include <gmock/gmock.h>

#include <algorithm>
#include <cmath>
#include <span>

#include "tests/support/suite.h"
#include "wick/tensor/impl.h"
#include "wick/wick.h"

namespace wick::test {

using Names = std::vector<std::string>;

inline Names keys(const StateDict& state) {
  Names names;
  for (const auto& [name, tensor] : state) names.push_back(name);
  return names;
}

inline StateDict snapshot(const nn::Module& module) {
  StateDict copy;
  for (const auto& [name, tensor] : module.state_dict()) copy.set(name, tensor.clone());
  return copy;
}

inline void expect_state(const nn::Module& module, const StateDict& expected) {
  ASSERT_EQ(keys(module.state_dict()), keys(expected));
  for (const auto& [name, tensor] : module.state_dict()) {
    SCOPED_TRACE(name);
    expect_same(tensor, expected.at(name));
  }
}

/// Text that a fixture holds as bytes.
inline std::string text(const Tensor& bytes) {
  const std::vector<uint8_t> values = bytes.to_vector<uint8_t>();
  return {values.begin(), values.end()};
}

/// Makes the module's parameters, then its floating buffers, stand for `state`, as PyTorch's functional_call
/// does. Each parameter becomes a view of its tensor, so gradients reach that.
inline void bind(nn::Module& module, std::span<const Tensor> state) {
  module.to(state.empty() ? Device::cpu() : state.front().device());
  auto next = state.begin();
  for (const Tensor& parameter : module.parameters())
    impl(parameter) = impl(next++->unsqueeze(0).select(0, 0));
  for (const Tensor& buffer : module.buffers()) {
    if (is_floating(buffer.dtype())) impl(buffer) = impl(next++->clone());
  }
}

inline Tensor layer_by_layer(nn::Sequential& model, Tensor x) {
  for (int64_t i = 0; i < model.size(); ++i) x = model[i](x);
  return x;
}

enum class Mode : uint8_t { train, eval };

/// `layer` as a function of its input and state, in the order of add_layer() in layers.py.
template <class L>
Function as_function(L layer, Mode mode = Mode::train) {
  layer.train(mode == Mode::train);
  return [shared = std::make_shared<L>(std::move(layer))](Inputs in) {
    test::bind(*shared, std::span(in).subspan(1));
    return (*shared)(in[0]);
  };
}

/// A user's module, with references to its children and a parameter and a buffer of its own.
struct Block : nn::Layer {
  nn::Conv2d& conv = add("conv", nn::Conv2d(2, 3, 2));
  Tensor scale = add_parameter("scale", ones({1}));
  nn::BatchNorm2d& norm = add("norm", nn::BatchNorm2d(3));
  Tensor offset = add_buffer("offset", zeros({1}));

  Tensor forward(const Tensor& x) override { return norm(conv(x), Activation::relu) * scale + offset; }
};

/// Takes [N, 2, 3, 3].
struct Net : nn::Layer {
  Block& block = add("block", Block());
  nn::Linear& head = add("head", nn::Linear(12, 2));

  Tensor forward(const Tensor& x) override { return head(flatten(block(x), 1)); }
};

}  // namespace wick::test
