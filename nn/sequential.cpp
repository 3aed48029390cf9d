#include "wick/nn/sequential.h"

#include <algorithm>

#include "wick/nn/activation.h"
#include "wick/nn/conv_norm_pair.h"
#include "wick/nn/conv_pool_pair.h"
#include "wick/nn/linear.h"
#include "wick/nn/module_list.h"
#include "wick/nn/record.h"
#include "wick/nn/repr.h"
#include "wick/nn/rounded_norm.h"
#include "wick/tensor/check.h"
#include "wick/tensor/creation.h"

namespace wick::nn {

void Sequential::start_from(const Input& input) {
  if (std::ranges::any_of(input.shape, [](int64_t size) { return size < 1; })) {
    fail("Sequential", "the Input is {}, but its sizes must be positive: leave out the batch", input.shape);
  }
  Shape batch = input.shape;
  batch.insert(0, 1);
  set_sample(zeros(batch, {.dtype = input.dtype}));
}

void Sequential::set_sample(const Tensor& sample) {
  sample_ = sample.detach();
  unlisted_.set("sample", sample_);
}

void Sequential::append_layer(const std::string& name, std::unique_ptr<Layer> layer) {
  if (!layer) fail("Sequential", "layer \"{}\" is a null pointer, but must be a layer", name);
  Tensor output;
  if (sample_.defined()) {
    try {
      const graph::Graph ops = record(*layer, sample_);
      const graph::Value& result = ops.values[ops.output];
      output = zeros(result.shape, {result.dtype, result.device});
    } catch (const Error& error) {
      // The cause goes first, since it need not be the layer: a bad setting shows in the first op that runs.
      throw Error(fmt::format("{} (in layer \"{}\" ({}) of a Sequential whose Input has become {})",
                              error.what(), name, repr::type_name(*layer), sample_.shape()));
    }
  }
  layers_.push_back(&add(name, std::move(layer)));
  if (output.defined()) set_sample(output);
}

Layer& Sequential::operator[](int64_t index) {
  return *layers_[detail::checked_position("Sequential", index, size())];
}

template <class L>
L* Sequential::fusable(size_t index) const {
  auto* const layer = index < layers_.size() ? dynamic_cast<L*>(layers_[index]) : nullptr;
  return layer != nullptr && typeid(*layer) == *layer->type_ && !layer->has_forward_hooks() ? layer : nullptr;
}

Tensor Sequential::forward(const Tensor& x) {
  const auto activation_at = [&](size_t index) {
    const auto* const layer = fusable<detail::ActivationLayer>(index);
    return layer != nullptr ? layer->activation_ : Activation::none;
  };
  // The layer after an activation may take it, as a pool does. That has the fewest elements to apply it to.
  const auto taker_at = [&](size_t index, Activation activation) {
    auto* const layer = activation != Activation::none ? fusable<FusingLayer>(index) : nullptr;
    return layer != nullptr && layer->commutes_with(activation) ? layer : nullptr;
  };
  const auto activation_after = [&](size_t index) {
    const Activation next = activation_at(index + 1);
    return taker_at(index + 2, next) == nullptr ? next : Activation::none;
  };
  Tensor y = x;
  const auto pair_at = [&](size_t index) {
    auto* const conv = fusable<Conv2d>(index);
    auto* const norm = conv != nullptr ? fusable<BatchNorm2d>(index + 1) : nullptr;
    return norm != nullptr ? ConvNormPair::find(*conv, *norm, y, activation_after(index + 1)) : std::nullopt;
  };
  // It returns how many layers it ran. A ReLU may stand on either side of the pool.
  const auto convolve_and_pool = [&](size_t index) -> size_t {
    auto* const conv = fusable<Conv2d>(index);
    if (conv == nullptr) return 0;
    const bool relu_first = activation_at(index + 1) == Activation::relu;
    const auto* const pool = fusable<MaxPool2d>(index + (relu_first ? 2 : 1));
    const bool relu = relu_first || activation_at(index + 2) == Activation::relu;
    const Tensor pooled = pool != nullptr ? ConvPoolPair::run(*conv, *pool, y, relu) : Tensor();
    if (!pooled.defined()) return 0;
    y = pooled;
    return relu ? 3 : 2;
  };
  for (size_t i = 0; i < layers_.size(); ++i) {
    if (const size_t count = convolve_and_pool(i); count > 0) {
      i += count - 1;
    } else if (const std::optional<ConvNormPair> pair = pair_at(i)) {
      y = (*pair)();
      i += activation_after(i + 1) == Activation::none ? 1 : 2;
    } else if (auto* const layer = fusable<FusingLayer>(i)) {
      const Activation activation = activation_after(i);
      y = (*layer)(y, activation);
      if (activation != Activation::none) ++i;
    } else if (const Activation activation = activation_at(i);
               FusingLayer* const taker = taker_at(i + 1, activation)) {
      y = (*taker)(y, activation);
      ++i;
    } else if (auto* const norm = dynamic_cast<LayerNorm*>(layers_[i]);
               norm != nullptr && fusable<Linear>(i + 1) != nullptr) {
      y = normalized_for(*layers_[i + 1], *norm, y);
    } else {
      y = (*layers_[i])(y);
    }
  }
  return y;
}

}  // namespace wick::nn
