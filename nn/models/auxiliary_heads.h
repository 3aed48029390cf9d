// A model's side branches that score the classes in training, and what they gave in its last call.
#pragma once

#include "wick/nn/models/model.h"

namespace wick::nn::models::detail {

class AuxiliaryHeads {
 public:
  struct Branch {
    Layer* layers;
    Layer* head;
    int64_t num_features;
    AuxiliaryHeadOptions options;
  };
  struct Output {
    Tensor logits;
    double loss_weight;
  };

  std::vector<Branch> branches;

  /// Returns `forward(images)`, within which run() runs the branches.
  Tensor collect(const Tensor& images, const std::function<Tensor(const Tensor&)>& forward);
  void run(Layer& layers, const Tensor& x);
  std::vector<Output> outputs() const;
  /// Throws if there was a training call since forget(), and `logits` is not its result.
  void check_is_last_result(const Tensor& logits) const;
  void forget();

 private:
  using Outputs = std::vector<Output>;

  struct Call {
    Shape images;
    Outputs outputs;
  };

  std::optional<Call> call_;
  std::optional<std::weak_ptr<wick::detail::TensorImpl>> result_;
  /// The graph of the call's result owns the outputs, so that the model keeps no graph alive.
  std::optional<std::weak_ptr<const Outputs>> last_;
  /// It stands in for a result that has no graph.
  std::shared_ptr<const Outputs> owner_;
};

}  // namespace wick::nn::models::detail
