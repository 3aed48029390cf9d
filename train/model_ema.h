// An exponential moving average of a model's weights, with the numbers of timm's ModelEmaV3.
//
//   training::ModelEma ema(model, {.decay = 0.999});  // Add it to RunOptions::also_save.
//   ... optimizer.step(); ema.update(); ...
//   const training::AveragedWeights averaged(ema);
//   training::evaluate(model, batches, world);
#pragma once

#include "wick/nn/module.h"

namespace wick::training {

struct ModelEmaOptions {
  /// The share of the average that an update keeps.
  double decay = 0.9999;
  /// The least decay during the warm-up.
  double min_decay = 0;
  /// So many updates, and one more, only copy the weights.
  int64_t update_after_step = 0;
  /// Keeps the decay of the t-th update after those at or below 1 - (1 + t / warmup_gamma)^-warmup_power.
  bool use_warmup = false;
  double warmup_gamma = 1;
  double warmup_power = 2.0 / 3;
  /// Copies floating buffers, as it does the others, and does not average them.
  bool exclude_buffers = false;
};

/// The average starts at the first update, and follows the model to another device or type. That of a
/// bfloat16 tensor is float32.
class ModelEma {
 public:
  explicit ModelEma(const nn::Module& model, const ModelEmaOptions& options = {});
  ModelEma(ModelEma&&) = default;
  ModelEma& operator=(ModelEma&&) = default;

  /// Call it after each of the optimiser's steps. It may be part of a captured step.
  void update();

  /// "updates", and "average.KEY" for each tensor of the model. Under AveragedWeights it also has the trained
  /// weights, which loading gives back to the model, so that a checkpoint from there resumes exactly.
  StateDict state_dict() const;
  /// Checks all of `state` before it changes anything.
  void load_state_dict(const StateDict& state);

 private:
  friend class AveragedWeights;

  struct Entry {
    std::string key;
    /// The model's own.
    Tensor tensor;
    bool is_buffer;
    /// Undefined until the first update.
    Tensor average{};
    /// The tensor's values while AveragedWeights has replaced them.
    Tensor trained{};
  };

  double next_decay() const;
  void check_not_averaged(const char* action) const;

  ModelEmaOptions options_;
  std::vector<Entry> entries_;
  int64_t updates_ = 0;
  bool is_in_model_ = false;
};

/// While one lives, the model has the averaged weights and buffers, to evaluate or to save. Afterwards it has
/// exactly those that it had before.
class AveragedWeights {
 public:
  [[nodiscard]] explicit AveragedWeights(ModelEma& ema);
  ~AveragedWeights() noexcept(false);
  AveragedWeights(const AveragedWeights&) = delete;
  AveragedWeights& operator=(const AveragedWeights&) = delete;

 private:
  void restore();

  ModelEma& ema_;
};

}  // namespace wick::training
