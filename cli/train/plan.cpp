#include "wick/cli/train/plan.h"

#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <cmath>

#include "wick/nn/batch_norm.h"
#include "wick/nn/linear.h"
#include "wick/ops/binary.h"
#include "wick/ops/unary.h"
#include "wick/tensor/creation.h"
#include "wick/tensor/grad_mode.h"
#include "wick/train/param_groups.h"

namespace wick::cli {
namespace {

constexpr double weight_decay = 0.05;
/// A new head has further to go than the pretrained layers under it.
constexpr double backbone_share = 0.2;
constexpr double layer_decay = 0.9;

/// The median over the filters and matrices of their root mean square.
double typical_weight(const nn::Module& net) {
  const NoGrad no_grad;
  std::vector<double> sizes;
  for (const Tensor& weight : net.parameters()) {
    if (weight.dim() > 1) sizes.push_back(std::sqrt((weight * weight).mean().item()));
  }
  std::ranges::sort(sizes);
  return sizes[sizes.size() / 2];
}

bool has_batch_norm(nn::Module& net) {
  return std::ranges::any_of(net.named_modules(), [](const nn::NamedModule& named) {
    return dynamic_cast<const nn::BatchNorm*>(&named.module) != nullptr;
  });
}

}  // namespace

data::Transform augmentation(Regime regime, const nn::models::Preprocessing& view, bool flips) {
  const auto filter = view.is_bicubic ? data::InterpolationMode::bicubic : data::InterpolationMode::bilinear;
  std::vector<data::Transform> steps{
      data::RandomResizedCrop(view.crop_size, {.scale = {0.5, 1}, .interpolation = filter})};
  if (flips) steps.push_back(data::RandomHorizontalFlip());
  if (regime == Regime::from_scratch)
    steps.push_back(data::TrivialAugmentWide({.interpolation = data::InterpolationMode::bilinear}));
  steps.push_back(data::ToTensor());
  if (!view.mean.empty()) steps.push_back(data::Normalize(view.mean, view.std));
  return data::Compose(steps);
}

int64_t images_that_fit(const training::TrainingMemory& memory) {
  // The backward pass, the loader and other programs need the other half.
  return std::max<int64_t>(1, memory.room / 2 / memory.per_image);
}

int64_t choose_batch_size(Regime regime, int64_t photos, int64_t ranks,
                          const training::TrainingMemory& memory) {
  // Few photos give enough steps only in small batches, but batch norm needs 8 on each rank.
  const int64_t wanted = std::clamp<int64_t>(std::bit_floor<uint64_t>(photos / 64), 16, 128);
  int64_t each = std::max<int64_t>(wanted / ranks, 8);
  if (regime != Regime::frozen) each = std::min(each, images_that_fit(memory));
  return std::max<int64_t>(1, std::min(each, photos / ranks)) * ranks;
}

bool probes_first(Regime regime, int64_t photos) {
  // With more photos, the warm-up is long enough for the head.
  return regime == Regime::fine_tune && photos <= 10'000;
}

int64_t choose_epochs(Regime regime, int64_t photos) {
  const auto to_see = [&](int64_t images, int64_t least, int64_t most) {
    return std::clamp((images + photos - 1) / photos, least, most);
  };
  switch (regime) {
    case Regime::fine_tune: return 1 + to_see(3000, 3, 19);
    case Regime::frozen: return to_see(10'000, 10, 30);
    case Regime::from_scratch: return to_see(200'000, 20, 100);
  }
  return 0;
}

double choose_lr(Regime regime, nn::models::Model& net, int64_t batch_size) {
  double lr = 3e-3;
  // Adam moves each weight by about the rate, so what counts is the rate's share of a weight. Batch norm
  // undoes most of the harm of a long step.
  const double tolerance = has_batch_norm(net) ? 1 : 0.25;
  if (regime == Regime::fine_tune) lr = 0.005 * tolerance * typical_weight(net) / backbone_share;
  if (regime == Regime::from_scratch) lr = 1e-3 * tolerance;
  // Two digits are enough, and can be given again as --lr.
  return std::stod(fmt::format("{:.2g}", lr * std::sqrt(static_cast<double>(batch_size) / 16)));
}

std::vector<optim::ParamGroup> param_groups(Regime regime, nn::models::Model& net) {
  if (regime == Regime::frozen) return training::param_groups_weight_decay(net.head(), weight_decay);
  if (regime == Regime::from_scratch) return training::param_groups_weight_decay(net, weight_decay);
  // Frozen parameters are left out, which sets the head apart from the layers just under it.
  net.head().requires_grad_(false);
  std::vector<optim::ParamGroup> groups =
      training::param_groups_layer_decay(net, {.weight_decay = weight_decay, .layer_decay = layer_decay});
  net.head().requires_grad_(true);
  for (optim::ParamGroup& group : groups) group.lr_scale *= backbone_share;
  groups.insert(groups.begin(), {.params = net.head().parameters(), .weight_decay = 0});
  return groups;
}

optim::SequentialLR make_schedule(optim::Optimizer& optimizer, int64_t steps, int64_t probe_steps) {
  const int64_t rising = std::clamp<int64_t>((steps - probe_steps) / 10, 1, 1000);
  const int64_t peak = probe_steps + rising;
  const auto warm_up = [&] {
    return optim::LinearLR(optimizer, {.start_factor = 0.1, .total_iters = rising});
  };
  const auto decay = [&] { return optim::CosineAnnealingLR(optimizer, std::max<int64_t>(1, steps - peak)); };
  if (probe_steps == 0) return {optimizer, {peak}, warm_up(), decay()};
  return {
      optimizer, {probe_steps, peak}, optim::LinearLR(optimizer, {.start_factor = 1}), warm_up(), decay()};
}

Tensor class_counts(const training::Photos& photos) {
  if (photos.is_multilabel) return photos.targets.sum(0).to(DType::float64);
  std::vector<double> counts(photos.classes.size());
  for (const int64_t label : photos.targets.to_vector<int64_t>()) ++counts[label];
  return tensor(counts, {.dtype = DType::float64});
}

void reset_head(nn::models::Model& net, const training::Photos& photos) {
  // SqueezeNet's ends in a ReLU, which would pass no gradient at zero.
  if (dynamic_cast<nn::Linear*>(&net.head()) == nullptr) return;
  const StateDict head = net.head().state_dict();
  for (const auto& [name, values] : head) values.zero_();
  if (!photos.is_multilabel || !head.contains("bias")) return;
  const Tensor present = class_counts(photos);
  head.at("bias").copy_(log((present + 1) / (photos.train->size() - present + 1)));
}

}  // namespace wick::cli
