// As in PyTorch, most schedules scale the rate that they find. So several can drive one optimiser, and a rate
// set by hand in between is carried on.
#include "wick/optim/schedule.h"

#include <algorithm>
#include <array>
#include <limits>
#include <numbers>

#include "wick/optim/rates.h"
#include "wick/optim/schedule_list.h"
#include "wick/tensor/element_types.h"

namespace wick::optim {
namespace {

using namespace detail;

/// The first number of an outline. Saved states hold these, so they never change. A user's schedule has 0.
enum Kind : int64_t {
  step_kind = 1,
  multi_step_kind,
  cosine_kind,
  linear_kind,
  one_cycle_kind,
  sequential_kind,
  plateau_kind
};

/// Goes from 1 to 0 as `progress` goes from 0 to 1.
double half_cosine(double progress) { return (1 + std::cos(std::numbers::pi * progress)) / 2; }

double ratio(int64_t a, int64_t b) { return static_cast<double>(a) / static_cast<double>(b); }

/// The whole number nearest to `length`, or 1 if that is no length.
int64_t nearest_length(double length) { return length >= 1 && length < 1e15 ? std::llround(length) : 1; }

}  // namespace

LRScheduler::LRScheduler(Optimizer& optimizer) : list_(ScheduleList::of(optimizer)) { list_->add(*this); }

LRScheduler::LRScheduler(LRScheduler&& other) noexcept { *this = std::move(other); }

LRScheduler& LRScheduler::operator=(LRScheduler&& other) noexcept {
  if (this == &other) return *this;
  if (list_) list_->remove(*this);
  list_ = other.list_;
  list_->replace(other, *this);
  last_epoch_ = other.last_epoch_;
  return *this;
}

LRScheduler::~LRScheduler() { list_->remove(*this); }

void LRScheduler::start() { list_->start(*this); }

void LRScheduler::step() {
  move_to(last_epoch_ + 1);
  list_->note_step();
}

void LRScheduler::move_to(int64_t epoch) {
  std::vector<GroupSettings> groups = settings_of(list_->optimizer());
  for (int64_t group = 0; group < std::ssize(groups); ++group) adjust(groups[group], group, epoch);
  list_->set_all(groups);
  last_epoch_ = epoch;
}

// Making a schedule changes the optimiser's settings. This state holds them too, so the optimiser's own state
// may be loaded before the schedule is made or after.
StateDict LRScheduler::state_dict() const {
  StateDict state;
  Position::of(*this).write(state, "");
  write_rates(list_->optimizer(), state, "");
  return state;
}

void LRScheduler::load_state_dict(const StateDict& state) {
  std::vector<GroupSettings> groups = settings_of(list_->optimizer());
  StateReader reader("schedule", state);
  const Position position = Position::read(reader, "");
  read_rates(reader, "", groups);
  reader.check_all_taken();
  list_->set_all(groups);
  list_->load(*this, position);
}

StepLR::StepLR(Optimizer& optimizer, int64_t step_size, double gamma)
    : LRScheduler(optimizer), step_size_(step_size), gamma_(gamma) {
  check_positive("StepLR", "step_size", step_size);
  check_not_negative("StepLR", "gamma", gamma);
  start();
}

void StepLR::adjust(GroupSettings& settings, int64_t /*group*/, int64_t epoch) const {
  if (epoch > 0 && epoch % step_size_ == 0) settings.lr *= gamma_;
}

std::vector<int64_t> StepLR::outline() const { return {step_kind, step_size_}; }

MultiStepLR::MultiStepLR(Optimizer& optimizer, std::vector<int64_t> milestones, double gamma)
    : LRScheduler(optimizer), milestones_(std::move(milestones)), gamma_(gamma) {
  for (const int64_t milestone : milestones_) {
    check_not_negative("MultiStepLR", "a milestone", static_cast<double>(milestone));
  }
  check_not_negative("MultiStepLR", "gamma", gamma);
  start();
}

void MultiStepLR::adjust(GroupSettings& settings, int64_t /*group*/, int64_t epoch) const {
  settings.lr *= std::pow(gamma_, std::ranges::count(milestones_, epoch));
}

std::vector<int64_t> MultiStepLR::outline() const {
  std::vector<int64_t> numbers{multi_step_kind};
  std::ranges::copy(milestones_, std::back_inserter(numbers));
  return numbers;
}

CosineAnnealingLR::CosineAnnealingLR(Optimizer& optimizer, int64_t t_max, double eta_min)
    : LRScheduler(optimizer), t_max_(t_max), eta_min_(eta_min) {
  check_positive("CosineAnnealingLR", "t_max", t_max);
  check_not_negative("CosineAnnealingLR", "eta_min", eta_min);
  start();
}

void CosineAnnealingLR::adjust(GroupSettings& settings, int64_t /*group*/, int64_t epoch) const {
  if (epoch == 0) return;
  const double height = half_cosine(ratio(epoch, t_max_));
  const bool was_at_bottom = (epoch - 1) % t_max_ == 0 && (epoch - 1) / t_max_ % 2 == 1;
  if (was_at_bottom) {
    // There is nothing left to scale.
    settings.lr += (initial_lr(settings) - eta_min_) * height;
  } else {
    settings.lr = eta_min_ + (settings.lr - eta_min_) * height / half_cosine(ratio(epoch - 1, t_max_));
  }
}

std::vector<int64_t> CosineAnnealingLR::outline() const { return {cosine_kind, t_max_}; }

bool CosineAnnealingLR::fits_some_length(double initial, double lr, int64_t epoch) const {
  const double progress = std::acos(2 * (lr - eta_min_) / (initial - eta_min_) - 1) / std::numbers::pi;
  // The rate may be on its way down, or on its way up again.
  return std::ranges::any_of(std::array{progress, 2 - progress},
                             [&](double part) {
                               const int64_t t_max = nearest_length(static_cast<double>(epoch) / part);
                               return is_same_rate(
                                   lr, std::lerp(eta_min_, initial, half_cosine(ratio(epoch, t_max))),
                                   initial);
                             }) ||
         is_same_rate(lr, eta_min_, initial);
}

LinearLR::LinearLR(Optimizer& optimizer, const LinearLROptions& options)
    : LRScheduler(optimizer), options_(options) {
  check_positive("LinearLR", "start_factor", options.start_factor);
  check_fraction("LinearLR", "start_factor", options.start_factor);
  check_fraction("LinearLR", "end_factor", options.end_factor);
  check_positive("LinearLR", "total_iters", options.total_iters);
  start();
}

void LinearLR::adjust(GroupSettings& settings, int64_t /*group*/, int64_t epoch) const {
  const auto factor = [&](int64_t at) {
    return at < 0 ? 1
                  : std::lerp(options_.start_factor, options_.end_factor, ratio(at, options_.total_iters));
  };
  if (epoch <= options_.total_iters) settings.lr *= factor(epoch) / factor(epoch - 1);
}

std::vector<int64_t> LinearLR::outline() const { return {linear_kind, options_.total_iters}; }

bool LinearLR::fits_some_length(double initial, double lr, int64_t epoch) const {
  const double first = initial * options_.start_factor;
  const double last = initial * options_.end_factor;
  const int64_t total_iters = nearest_length(static_cast<double>(epoch) * (last - first) / (lr - first));
  return is_same_rate(lr, std::lerp(first, last, std::min(ratio(epoch, total_iters), 1.0)), initial);
}

OneCycleLR::OneCycleLR(Optimizer& optimizer, double max_lr, int64_t total_steps,
                       const OneCycleLROptions& options)
    : OneCycleLR(optimizer, std::vector<double>(optimizer.group_count(), max_lr), total_steps, options) {}

OneCycleLR::OneCycleLR(Optimizer& optimizer, std::vector<double> max_lrs, int64_t total_steps,
                       const OneCycleLROptions& options)
    : LRScheduler(optimizer), max_lrs_(std::move(max_lrs)), total_steps_(total_steps), options_(options) {
  constexpr std::string_view op = "OneCycleLR";
  if (std::ssize(max_lrs_) != optimizer.group_count()) {
    fail(op, "got {} peak rates, but the optimiser has {} groups", max_lrs_.size(), optimizer.group_count());
  }
  for (const double max_lr : max_lrs_) check_not_negative(op, "max_lr", max_lr);
  check_positive(op, "total_steps", total_steps);
  check_fraction(op, "pct_start", options.pct_start);
  check_fraction(op, "base_momentum", options.base_momentum);
  check_fraction(op, "max_momentum", options.max_momentum);
  check_positive(op, "div_factor", options.div_factor);
  check_positive(op, "final_div_factor", options.final_div_factor);
  start();
}

void OneCycleLR::adjust(GroupSettings& settings, int64_t group, int64_t epoch) const {
  if (epoch > total_steps_) fail("OneCycleLR", "got step {}, but total_steps is {}", epoch, total_steps_);
  if (group >= std::ssize(max_lrs_)) {
    fail("OneCycleLR", "the optimiser has gained group {}, but groups must be added before the schedule",
         group);
  }
  struct Point {
    double step;
    double lr;
    double momentum;
  };
  const auto total = static_cast<double>(total_steps_);
  const Point first{0, max_lrs_[group] / options_.div_factor, options_.max_momentum};
  const Point peak{options_.pct_start * total - 1, max_lrs_[group], options_.base_momentum};
  const Point back = options_.three_phase ? Point{2 * peak.step, first.lr, first.momentum} : peak;
  const Point last{total - 1, first.lr / options_.final_div_factor, first.momentum};

  // The step after the last batch stays at the end: going on could make the rate negative.
  const double step = std::min(static_cast<double>(epoch), last.step);
  const auto [from, to] = step <= peak.step   ? std::pair(first, peak)
                          : step <= back.step ? std::pair(peak, back)
                                              : std::pair(back, last);
  const double progress = to.step > from.step ? (step - from.step) / (to.step - from.step) : 1;
  const double left = options_.anneal_strategy == AnnealStrategy::cos ? half_cosine(progress) : 1 - progress;
  settings.initial_lr = first.lr;
  settings.lr = std::lerp(to.lr, from.lr, left);
  if (options_.cycle_momentum) settings.momentum = std::lerp(to.momentum, from.momentum, left);
}

std::vector<int64_t> OneCycleLR::outline() const { return {one_cycle_kind, total_steps_}; }

ReduceLROnPlateau::ReduceLROnPlateau(Optimizer& optimizer, const ReduceLROnPlateauOptions& options)
    : LRScheduler(optimizer),
      options_(options),
      best_((options.mode == PlateauMode::min ? 1 : -1) * std::numeric_limits<double>::infinity()) {
  constexpr std::string_view op = "ReduceLROnPlateau";
  check_below_one(op, "factor", options.factor);
  check_not_negative(op, "patience", static_cast<double>(options.patience));
  check_not_negative(op, "threshold", options.threshold);
  if (options.threshold_mode == ThresholdMode::rel) check_below_one(op, "threshold", options.threshold);
  check_not_negative(op, "cooldown", static_cast<double>(options.cooldown));
  check_not_negative(op, "min_lr", options.min_lr);
  check_not_negative(op, "eps", options.eps);
  start();
}

bool ReduceLROnPlateau::is_better(double metric) const {
  const double sign = options_.mode == PlateauMode::min ? 1 : -1;
  const double best = sign * best_;
  // PyTorch's margin changes sides when the best is negative, so that a flat metric is always better.
  const double bar = options_.threshold_mode == ThresholdMode::rel
                         ? best * (1 - std::copysign(options_.threshold, best))
                         : best - options_.threshold;
  return sign * metric < bar;
}

void ReduceLROnPlateau::step(double metric) {
  ++num_bad_epochs_;
  if (is_better(metric)) {
    best_ = metric;
    num_bad_epochs_ = 0;
  }
  if (cooldown_counter_ > 0) {
    --cooldown_counter_;
    num_bad_epochs_ = 0;
  }
  if (num_bad_epochs_ > options_.patience) {
    reductions_.push_back(last_epoch() + 1);
    cooldown_counter_ = options_.cooldown;
    num_bad_epochs_ = 0;
  }
  LRScheduler::step();
}

void ReduceLROnPlateau::adjust(GroupSettings& settings, int64_t /*group*/, int64_t epoch) const {
  if (std::ranges::count(reductions_, epoch) == 0) return;
  const double reduced = std::max(settings.lr * options_.factor, options_.min_lr);
  if (settings.lr - reduced > options_.eps) settings.lr = reduced;
}

std::vector<int64_t> ReduceLROnPlateau::outline() const { return {plateau_kind}; }

std::vector<double> ReduceLROnPlateau::memory() const {
  std::vector<double> numbers{best_, static_cast<double>(num_bad_epochs_),
                              static_cast<double>(cooldown_counter_)};
  std::ranges::copy(reductions_, std::back_inserter(numbers));
  return numbers;
}

void ReduceLROnPlateau::recall(const std::vector<double>& memory) {
  // A position without an outline may have been that of any schedule.
  if (memory.size() < 3) return;
  best_ = memory[0];
  num_bad_epochs_ = convert<int64_t>(memory[1]);
  cooldown_counter_ = convert<int64_t>(memory[2]);
  reductions_.clear();
  for (size_t i = 3; i < memory.size(); ++i) reductions_.push_back(convert<int64_t>(memory[i]));
}

void SequentialLR::take_over() {
  constexpr std::string_view op = "SequentialLR";
  if (schedules_.size() != milestones_.size() + 1) {
    fail(op, "got {} schedules and {} milestones, but needs one milestone between each two schedules",
         schedules_.size(), milestones_.size());
  }
  int64_t previous = 0;
  for (const int64_t milestone : milestones_) {
    if (milestone < previous)
      fail(op, "milestone {} follows {}, but they must not go down", milestone, previous);
    previous = milestone;
  }
  for (const auto& schedule : schedules_) {
    if (schedule->list_ != list_) fail(op, "a schedule has another optimiser, but all must share one");
  }
  for (const auto& schedule : schedules_) list_->absorb(*schedule, *this);
}

void SequentialLR::adjust(GroupSettings& settings, int64_t group, int64_t epoch) const {
  const auto current = std::ranges::upper_bound(milestones_, epoch) - milestones_.begin();
  const int64_t own_epoch = current == 0 ? epoch : epoch - milestones_[current - 1];
  if (own_epoch == 0) settings.lr = initial_lr(settings);
  schedules_[current]->adjust(settings, group, own_epoch);
}

std::vector<int64_t> SequentialLR::outline() const {
  std::vector<int64_t> numbers{sequential_kind};
  std::ranges::copy(milestones_, std::back_inserter(numbers));
  for (const auto& schedule : schedules_) std::ranges::copy(schedule->outline(), std::back_inserter(numbers));
  return numbers;
}

bool SequentialLR::fits_some_length(double initial, double lr, int64_t epoch) const {
  // The milestones may have moved with the length, so each earlier start is tried.
  return std::ranges::any_of(schedules_, [&](const auto& schedule) {
    const int64_t latest_start = milestones_.empty() ? 0 : std::min(milestones_.back(), epoch);
    for (int64_t start = 0; start <= latest_start; ++start) {
      if (schedule->fits_some_length(initial, lr, epoch - start)) return true;
    }
    return false;
  });
}

}  // namespace wick::optim
