// What holds while a layer runs.
#pragma once

#include "wick/base/scope.h"
#include "wick/nn/module.h"
#include "wick/tensor/modes.h"

namespace wick::nn {

class LayerCall final : Scope {
 public:
  [[nodiscard]] explicit LayerCall(const Layer& layer);
  ~LayerCall();

  /// Whether the running layer is an unregistered one that takes eval mode from its caller.
  static bool follows_eval_mode();

  /// What the layer's hooks make of its output.
  Tensor run_hooks(const Tensor& input, const Tensor& output) const;
  /// Whether the layer has hooks, and this is not a call that it makes on itself.
  bool fires_hooks() const;

 private:
  std::string path() const override;

  const Layer& layer_;
  const Module& root_;
  const LayerCall* caller_;
  bool follows_eval_mode_;
  AutocastPhase precision_{AutocastMode::on};
};

/// Whether `tree` or any layer in it has forward hooks.
bool has_hooks_within(Module& tree);

}  // namespace wick::nn
