#include "wick/nn/sequential.h"

#include <algorithm>
#include <span>
#include <typeinfo>

#include "wick/nn/activation.h"
#include "wick/nn/batch_norm.h"
#include "wick/nn/conv.h"
#include "wick/nn/linear.h"
#include "wick/nn/module_list.h"
#include "wick/nn/pool.h"
#include "wick/nn/probe.h"
#include "wick/nn/repr.h"
#include "wick/tensor/check.h"
#include "wick/tensor/creation.h"

namespace wick::nn {
namespace {

using Layers = std::span<Layer* const>;

/// The layer at `index` if it is an L and not a subclass, whose forward() might do anything; else null.
template <class L>
L* exactly(Layers layers, size_t index) {
  if (index >= layers.size()) return nullptr;
  Layer& layer = *layers[index];
  return typeid(layer) == typeid(L) ? static_cast<L*>(&layer) : nullptr;
}

/// The first two layers as one op; undefined if they do not fuse.
Tensor run_fused(Layers layers, const Tensor& x) {
  if (exactly<ReLU>(layers, 0) != nullptr) {
    if (auto* pool = exactly<MaxPool2d>(layers, 1)) return (*pool)(x, Activation::relu);
  }
  const bool is_capped = exactly<ReLU6>(layers, 1) != nullptr;
  // A pool that follows takes the ReLU, since it has the fewest elements to apply it to.
  if (!is_capped && (exactly<ReLU>(layers, 1) == nullptr || exactly<MaxPool2d>(layers, 2) != nullptr))
    return {};
  const Activation activation = is_capped ? Activation::relu6 : Activation::relu;
  if (auto* conv = exactly<Conv2d>(layers, 0)) return (*conv)(x, activation);
  if (auto* linear = exactly<Linear>(layers, 0)) return (*linear)(x, activation);
  if (auto* norm = exactly<BatchNorm1d>(layers, 0)) return (*norm)(x, activation);
  if (auto* norm = exactly<BatchNorm2d>(layers, 0)) return (*norm)(x, activation);
  if (auto* pool = exactly<MaxPool2d>(layers, 0)) return (*pool)(x, activation);
  return {};
}

}  // namespace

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
      output = probe(*layer, sample_);
      check_defined("forward", {"its result", output});
    } catch (const Error& error) {
      // The cause goes first, since it need not be the layer: a bad setting shows in the first op that runs.
      throw_error(fmt::format("{} (in layer \"{}\" ({}) of a Sequential whose Input has become {})",
                              error.what(), name, repr::type_name(*layer), sample_.shape()));
    }
  }
  layers_.push_back(&add(name, std::move(layer)));
  if (output.defined()) set_sample(output);
}

Layer& Sequential::operator[](int64_t index) {
  return *layers_[detail::checked_position("Sequential", index, size())];
}

Tensor Sequential::forward(const Tensor& x) {
  Tensor y = x;
  for (Layers rest = layers_; !rest.empty();) {
    const Tensor fused = run_fused(rest, y);
    y = fused.defined() ? fused : rest.front()->forward(y);
    rest = rest.subspan(fused.defined() ? 2 : 1);
  }
  return y;
}

}  // namespace wick::nn
