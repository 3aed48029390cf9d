#include "wick/nn/models/model.h"

#include "wick/nn/layer_call.h"
#include "wick/nn/models/auxiliary_heads.h"
#include "wick/nn/models/create.h"
#include "wick/nn/models/untrained_head.h"
#include "wick/nn/repr.h"
#include "wick/nn/sequential.h"
#include "wick/ops/binary.h"
#include "wick/ops/reshape.h"
#include "wick/tensor/check.h"

namespace wick::nn::models {
namespace {

/// Undoes ImageNet's normalisation, and normalises by a mean and a deviation of a half. It takes plain
/// numbers, since a captured step can copy no tensor from the host.
Tensor to_unit_range(const Tensor& x) {
  const ModelInfo imagenet{};
  std::vector<Tensor> channels;
  channels.reserve(3);
  for (int64_t c = 0; c < 3; ++c)
    channels.push_back(x.slice(1, c, c + 1) * (2 * imagenet.std[c]) + (2 * imagenet.mean[c] - 1));
  return cat(channels, 1);
}

}  // namespace

void Model::set_head(Layer& head, int64_t num_features) {
  head_ = &head;
  num_features_ = num_features;
}

void Model::set_classifier(Sequential& classifier, int64_t num_features) {
  set_head(classifier[-1], num_features);
  classifier_ = &classifier;
}

void Model::add_auxiliary_head(Layer& branch, Layer& head, int64_t num_features,
                               AuxiliaryHeadOptions options) {
  if (!auxiliary_) auxiliary_ = std::make_shared<detail::AuxiliaryHeads>();
  auxiliary_->branches.push_back({&branch, &head, num_features, options});
}

void Model::run_auxiliary(Layer& branch, const Tensor& x) {
  if (!auxiliary_) fail("run_auxiliary", "the branch was not passed to add_auxiliary_head");
  auxiliary_->run(branch, x);
}

Tensor Model::forward(const Tensor& x) {
  Layer& last = classifier_ != nullptr ? *classifier_ : head();
  const auto logits_of = [&](const Tensor& images) { return last(run_backbone(images)); };
  Tensor y = auxiliary_ && is_training() ? auxiliary_->collect(x, logits_of) : logits_of(x);
  if (untrained_head_) untrained_head_->check_output(y, is_training());
  return y;
}

void Model::train(bool mode) {
  Layer::train(mode);
  if (auxiliary_ && !mode) auxiliary_->forget();
}

Tensor Model::features(const Tensor& x) {
  Tensor y = run_backbone(x);
  for (int64_t i = 0; classifier_ != nullptr && &(*classifier_)[i] != head_; ++i) y = (*classifier_)[i](y);
  return y;
}

Tensor Model::run_backbone(const Tensor& x) {
  const LayerCall call(*this);
  if (!x.defined() || x.dim() != 4 || x.size(1) != 3)
    fail(repr::type_name(*this), "input is {}, but must be [N, 3, H, W]",
         x.defined() ? to_string(x.shape()) : "undefined");
  return forward_features(transform_input() ? to_unit_range(x) : x);
}

std::vector<Layer*> Model::auxiliary_heads() {
  std::vector<Layer*> heads;
  if (!auxiliary_) return heads;
  for (const auto& branch : auxiliary_->branches) heads.push_back(branch.head);
  return heads;
}

std::vector<Tensor> Model::auxiliary_logits() const {
  std::vector<Tensor> logits;
  if (!auxiliary_) return logits;
  for (const auto& output : auxiliary_->outputs()) logits.push_back(output.logits);
  return logits;
}

Tensor Model::training_loss(const Tensor& logits, const std::function<Tensor(const Tensor&)>& criterion) {
  Tensor loss = criterion(logits);
  if (!auxiliary_) return loss;
  auxiliary_->check_is_last_result(logits);
  for (const auto& output : auxiliary_->outputs())
    loss = loss + criterion(output.logits) * output.loss_weight;
  return loss;
}

void Model::freeze_backbone() {
  requires_grad_(false);
  head().requires_grad_();
  for (Layer* const auxiliary : auxiliary_heads()) auxiliary->requires_grad_();
}

bool Model::has_untrained_head() const { return untrained_head_ && untrained_head_->is_unchanged(); }

}  // namespace wick::nn::models
