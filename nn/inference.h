// Running a trained model as fast as it can go:
//
//   const nn::InferenceModel predict = nn::optimize_for_inference(net);
//   Tensor logits = predict(images);
#pragma once

#include <memory>

#include "wick/nn/module.h"

namespace wick::nn {

/// A way into a model. Copies share their packed weights, and many threads may call one at once.
class InferenceModel {
 public:
  /// What the model gives, without gradients. It follows any change of the weights between calls.
  Tensor operator()(const Tensor& x) const;

 private:
  friend InferenceModel optimize_for_inference(Layer& model);
  struct State;

  explicit InferenceModel(std::shared_ptr<State> state) : state_(std::move(state)) {}

  std::shared_ptr<State> state_;
};

/// Puts `model`, which must outlive the result, in eval mode, and changes nothing else of it. On the CPU,
/// float32 filters are packed once, and batch norm, sums and activations join the layer before them. On a GPU
/// a call is one graph.
[[nodiscard]] InferenceModel optimize_for_inference(Layer& model);

/// While one lives, the layers that this thread makes get zeros in place of random weights, as do the tensors
/// given to nn::init. That saves time where weights are about to be loaded.
class SkipInit {
 public:
  [[nodiscard]] SkipInit();
  ~SkipInit();
  SkipInit(const SkipInit&) = delete;
  SkipInit& operator=(const SkipInit&) = delete;

  static bool is_active();

 private:
  bool was_active_;
};

}  // namespace wick::nn
