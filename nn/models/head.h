// The last layer of a ready-made model, which its user chooses.
#pragma once

#include "wick/nn/module.h"

namespace wick::nn::models {

class Head {
 public:
  /// A Linear layer with this many outputs.
  Head(int64_t num_classes);
  /// The layer, or the `unique_ptr` to one, that `make` returns for the model's number of features:
  /// `[](int64_t features) { return Sequential(Linear(features, 10), Softmax(1)); }`.
  template <std::invocable<int64_t> Make>
  Head(Make make)
      : make_([make = std::move(make)](int64_t features) mutable -> std::unique_ptr<Layer> {
          using Made = decltype(make(features));
          if constexpr (std::derived_from<Made, Layer>) {
            return std::make_unique<Made>(make(features));
          } else {
            return make(features);
          }
        }) {}

  std::unique_ptr<Layer> operator()(int64_t features) const { return make_(features); }
  /// Whether it was given as a number, so that the family initialises it as it does its own layers.
  bool is_plain() const { return num_classes_ > 0; }
  /// That number; otherwise 0.
  int64_t num_classes() const { return num_classes_; }

 private:
  std::function<std::unique_ptr<Layer>(int64_t)> make_;
  int64_t num_classes_ = 0;
};

}  // namespace wick::nn::models
