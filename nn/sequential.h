// Layers that run one after another.
#pragma once

#include "wick/nn/infer.h"
#include "wick/nn/module.h"

namespace wick::nn {

/// A layer with the name that it takes in a Sequential: `Named("fc", Linear(8, 2))`.
template <class L>
struct Named {
  Named(std::string name, L layer) : name(std::move(name)), layer(std::move(layer)) {}

  std::string name;
  L layer;
};

/// Children are named "0", "1" and so on. An activation is fused into a Conv2d, Linear, BatchNorm or
/// MaxPool2d before it, or a ReLU into a MaxPool2d after it. That changes neither names nor results.
/// Subclasses are never fused.
class Sequential : public Layer {
 public:
  Sequential() = default;
  /// Each argument is a layer, a `unique_ptr` to one, or either of them Named. The first may be an Input: a
  /// batch of one is then passed through, in eval mode, to check sizes and fill in those given as `infer`.
  template <class First, class... Rest>
    requires(sizeof...(Rest) > 0 || !std::same_as<First, Sequential>)
  explicit Sequential(First first, Rest... rest) {
    if constexpr (std::same_as<First, Input>) {
      start_from(first);
    } else {
      append(std::move(first));
    }
    (append(std::move(rest)), ...);
  }

  /// Adds a layer at the end, and returns it.
  template <class L>
  auto& append(L layer) {
    return append(Named(std::to_string(size()), std::move(layer)));
  }
  template <class L>
  auto& append(Named<L> named) {
    if constexpr (std::derived_from<L, Layer>) {
      return append(Named(std::move(named.name), std::make_unique<L>(std::move(named.layer))));
    } else {
      auto* const layer = named.layer.get();
      append_layer(named.name, std::move(named.layer));
      return *layer;
    }
  }

  int64_t size() const { return static_cast<int64_t>(layers_.size()); }
  /// A negative index counts from the end.
  Layer& operator[](int64_t index);

  Tensor forward(const Tensor& x) override;

 private:
  void start_from(const Input& input);
  void set_sample(const Tensor& sample);
  void append_layer(const std::string& name, std::unique_ptr<Layer> layer);
  /// The layer at `index` if it is an L that may be fused; else null.
  template <class L>
  L* fusable(size_t index) const;

  std::vector<Layer*> layers_;
  /// What the layers so far made of the Input; undefined without one. It follows to().
  Tensor sample_;
};

}  // namespace wick::nn
