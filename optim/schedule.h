// Learning-rate schedules, with PyTorch's arithmetic. Making one sets the rate of epoch 0, and each step()
// that of the next. An "epoch" is whatever lies between two calls: often one batch.
#pragma once

#include <concepts>
#include <memory>

#include "wick/optim/optimizer.h"

namespace wick::optim {

namespace detail {
struct Position;
}

/// The optimiser's state holds the positions of its schedules. One that is loaded with another length than it
/// was saved with goes on from the rate that its new curve has there.
class LRScheduler {
 public:
  virtual ~LRScheduler();

  void step();
  /// The number of steps so far.
  int64_t last_epoch() const { return last_epoch_; }

  /// The position, and the settings that the optimiser has there. Loading leaves the arguments as they are.
  StateDict state_dict() const;
  void load_state_dict(const StateDict& state);

 protected:
  explicit LRScheduler(Optimizer& optimizer);
  LRScheduler(LRScheduler&& other) noexcept;
  LRScheduler& operator=(LRScheduler&& other) noexcept;

  /// Sets the rates of epoch 0, or takes up the position that the optimiser has loaded. A schedule's
  /// constructor ends with it.
  void start();

 private:
  friend class SequentialLR;
  friend class detail::ScheduleList;
  friend struct detail::Position;

  /// Turns a group's settings of the epoch before into those of `epoch`. They always have an `initial_lr`.
  virtual void adjust(GroupSettings& settings, int64_t group, int64_t epoch) const = 0;
  /// A number for the kind of schedule, and then its arguments that count epochs.
  virtual std::vector<int64_t> outline() const { return {0}; }
  /// Whether this schedule, at any length, would have gone from `initial` to `lr` by `epoch`.
  virtual bool fits_some_length(double /*initial*/, double /*lr*/, int64_t /*epoch*/) const { return false; }
  /// What a schedule has learnt from its steps, which is saved with its position.
  virtual std::vector<double> memory() const { return {}; }
  virtual void recall(const std::vector<double>& /*memory*/) {}
  void move_to(int64_t epoch);

  std::shared_ptr<detail::ScheduleList> list_;
  int64_t last_epoch_ = 0;
};

/// Multiplies the rate by `gamma` every `step_size` epochs.
class StepLR final : public LRScheduler {
 public:
  StepLR(Optimizer& optimizer, int64_t step_size, double gamma = 0.1);

 private:
  void adjust(GroupSettings& settings, int64_t group, int64_t epoch) const override;
  std::vector<int64_t> outline() const override;

  int64_t step_size_;
  double gamma_;
};

/// Multiplies the rate by `gamma` at each milestone.
class MultiStepLR final : public LRScheduler {
 public:
  MultiStepLR(Optimizer& optimizer, std::vector<int64_t> milestones, double gamma = 0.1);

 private:
  void adjust(GroupSettings& settings, int64_t group, int64_t epoch) const override;
  std::vector<int64_t> outline() const override;

  std::vector<int64_t> milestones_;
  double gamma_;
};

/// Follows a cosine down to `eta_min` at epoch `t_max`, and up again after it.
class CosineAnnealingLR final : public LRScheduler {
 public:
  CosineAnnealingLR(Optimizer& optimizer, int64_t t_max, double eta_min = 0);

 private:
  void adjust(GroupSettings& settings, int64_t group, int64_t epoch) const override;
  std::vector<int64_t> outline() const override;
  bool fits_some_length(double initial, double lr, int64_t epoch) const override;

  int64_t t_max_;
  double eta_min_;
};

struct LinearLROptions {
  double start_factor = 1.0 / 3;
  double end_factor = 1;
  int64_t total_iters = 5;
};

/// Warm-up: the rate's factor goes linearly from `start_factor` to `end_factor`, and stays there.
class LinearLR final : public LRScheduler {
 public:
  explicit LinearLR(Optimizer& optimizer, const LinearLROptions& options = {});

 private:
  void adjust(GroupSettings& settings, int64_t group, int64_t epoch) const override;
  std::vector<int64_t> outline() const override;
  bool fits_some_length(double initial, double lr, int64_t epoch) const override;

  LinearLROptions options_;
};

enum class AnnealStrategy : uint8_t { cos, linear };

struct OneCycleLROptions {
  double pct_start = 0.3;
  AnnealStrategy anneal_strategy = AnnealStrategy::cos;
  bool cycle_momentum = true;
  double base_momentum = 0.85;
  double max_momentum = 0.95;
  double div_factor = 25;
  double final_div_factor = 1e4;
  bool three_phase = false;
};

/// Raises the rate from `max_lr / div_factor` to `max_lr`, then lowers it to `final_div_factor` times less
/// than it began with. Momentum goes the opposite way. Step it after each batch, at most `total_steps` times.
class OneCycleLR final : public LRScheduler {
 public:
  OneCycleLR(Optimizer& optimizer, double max_lr, int64_t total_steps, const OneCycleLROptions& options = {});
  /// This one takes a peak rate for each group.
  OneCycleLR(Optimizer& optimizer, std::vector<double> max_lrs, int64_t total_steps,
             const OneCycleLROptions& options = {});

 private:
  void adjust(GroupSettings& settings, int64_t group, int64_t epoch) const override;
  std::vector<int64_t> outline() const override;
  /// It never keeps a rate that it finds.
  bool fits_some_length(double /*initial*/, double /*lr*/, int64_t /*epoch*/) const override { return true; }

  std::vector<double> max_lrs_;
  int64_t total_steps_;
  OneCycleLROptions options_;
};

enum class PlateauMode : uint8_t { min, max };
enum class ThresholdMode : uint8_t { rel, abs };

struct ReduceLROnPlateauOptions {
  /// Whether the metric should fall, as a loss does, or rise.
  PlateauMode mode = PlateauMode::min;
  double factor = 0.1;
  int64_t patience = 10;
  /// By how much a metric must beat the best to count as better: a share of the best, or a difference.
  double threshold = 1e-4;
  ThresholdMode threshold_mode = ThresholdMode::rel;
  /// So many epochs after a reduction do not count against the patience.
  int64_t cooldown = 0;
  double min_lr = 0;
  /// A reduction of this size or less is not made.
  double eps = 1e-8;
};

/// Multiplies the rate by `factor` when more than `patience` metrics in a row have been no better than the
/// best. Its steps need a metric, so it cannot stand in for another schedule.
class ReduceLROnPlateau final : private LRScheduler {
 public:
  explicit ReduceLROnPlateau(Optimizer& optimizer, const ReduceLROnPlateauOptions& options = {});

  /// Every rank must give the same metric. NaN is never better.
  void step(double metric);

  using LRScheduler::last_epoch;
  using LRScheduler::load_state_dict;
  using LRScheduler::state_dict;

 private:
  void adjust(GroupSettings& settings, int64_t group, int64_t epoch) const override;
  std::vector<int64_t> outline() const override;
  std::vector<double> memory() const override;
  void recall(const std::vector<double>& memory) override;
  bool is_better(double metric) const;

  ReduceLROnPlateauOptions options_;
  double best_;
  int64_t num_bad_epochs_ = 0;
  int64_t cooldown_counter_ = 0;
  /// The epochs that began with a reduction, so that another schedule's new length does not undo them.
  std::vector<int64_t> reductions_;
};

/// Schedules in turn. At each milestone the next one starts, from the initial rate:
/// `SequentialLR(sgd, {5}, LinearLR(sgd, {.total_iters = 5}), CosineAnnealingLR(sgd, 95))`.
class SequentialLR final : public LRScheduler {
 public:
  template <std::derived_from<LRScheduler>... Schedules>
  SequentialLR(Optimizer& optimizer, std::vector<int64_t> milestones, Schedules... schedules)
      : LRScheduler(optimizer), milestones_(std::move(milestones)) {
    (schedules_.push_back(std::make_unique<Schedules>(std::move(schedules))), ...);
    take_over();
    start();
  }

 private:
  /// Checks the arguments, and registers this schedule with the optimiser in place of its parts.
  void take_over();
  void adjust(GroupSettings& settings, int64_t group, int64_t epoch) const override;
  std::vector<int64_t> outline() const override;
  bool fits_some_length(double initial, double lr, int64_t epoch) const override;

  std::vector<int64_t> milestones_;
  std::vector<std::unique_ptr<LRScheduler>> schedules_;
};

}  // namespace wick::optim
