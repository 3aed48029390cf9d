#include "tests/optim/problem.h"

namespace wick::test {
namespace {

using namespace optim;

class Schedules : public testing::Test {
 protected:
  /// Steps all of `schedules`, and compares each group's rate and momentum with PyTorch's.
  template <class... Kinds>
  void expect_follows(const StateDict& expected, Kinds... schedules) {
    const Tensor rows = expected.at("settings");
    ASSERT_EQ(rows.size(0), steps);
    for (int step = 0; step < steps; ++step) {
      const std::vector<double> wanted = rows.select(0, step).to_vector<double>();
      for (int64_t group = 0; group < 2; ++group) {
        EXPECT_NEAR(sgd.lr(group), wanted[2 * group], 1e-14) << "step " << step;
        EXPECT_NEAR(sgd.settings(group).momentum, wanted[2 * group + 1], 1e-14) << "step " << step;
      }
      (schedules.step(), ...);
    }
  }

  Params p = make_params(exact);
  SGD sgd = SGD({{.params = {p[0]}}, {.params = {p[1]}, .lr = 0.02}}, {.lr = 0.5, .momentum = 0.7});
};

TEST_F(Schedules, Step) { expect_follows(fixture("optimizers/rates/step"), StepLR(sgd, 3, 0.9)); }

TEST_F(Schedules, MultiStep) {
  expect_follows(fixture("optimizers/rates/multi_step"), MultiStepLR(sgd, {12, 0, 5, 5}));
}

TEST_F(Schedules, CosinePastItsEnd) {
  expect_follows(fixture("optimizers/rates/cosine"), CosineAnnealingLR(sgd, 6, 0.001));
}

TEST_F(Schedules, Linear) { expect_follows(fixture("optimizers/rates/linear"), LinearLR(sgd)); }

TEST_F(Schedules, LinearToZero) {
  expect_follows(fixture("optimizers/rates/linear_to_zero"),
                 LinearLR(sgd, {.start_factor = 1, .end_factor = 0, .total_iters = 15}));
}

/// Before every step it resumes from the optimiser's state alone, with the schedule made before loading or
/// after.
void expect_plateau_follows(const StateDict& expected, const ReduceLROnPlateauOptions& options) {
  const Params p = make_params(exact);
  const auto make = [&] { return SGD({{.params = {p[0]}}, {.params = {p[1]}, .lr = 0.02}}, {.lr = 0.5}); };
  const Tensor metrics = pattern({int64_t{3} * steps}, 7) + 3;
  StateDict state = make().state_dict();
  for (int64_t step = 0; step < metrics.numel(); ++step) {
    SGD sgd = make();
    if (step % 2 == 0) sgd.load_state_dict(state);
    ReduceLROnPlateau schedule(sgd, options);
    if (step % 2 == 1) sgd.load_state_dict(state);
    schedule.step(metrics[step].item());
    ASSERT_EQ((std::vector{sgd.lr(0), sgd.lr(1)}), expected.at("rates")[step].to_vector<double>()) << step;
    state = sgd.state_dict();
  }
}

TEST(Plateau, FollowsPyTorch) {
  expect_plateau_follows(fixture("optimizers/plateau/defaults"), {});
  expect_plateau_follows(fixture("optimizers/plateau/relative"), {.mode = PlateauMode::max,
                                                                  .factor = 0.5,
                                                                  .patience = 2,
                                                                  .threshold = 0.2,
                                                                  .cooldown = 3,
                                                                  .min_lr = 0.004});
  expect_plateau_follows(
      fixture("optimizers/plateau/absolute"),
      {.factor = 0.7, .patience = 1, .threshold = 0.4, .threshold_mode = ThresholdMode::abs, .eps = 0.002});
}

TEST_F(Schedules, AFlatMetricOfEitherSignOrNanIsAPlateau) {
  for (const PlateauMode mode : {PlateauMode::min, PlateauMode::max}) {
    for (const double metric : {2.0, -2.0, double{NAN}}) {
      sgd.set_lr(1);
      ReduceLROnPlateau schedule(sgd, {.mode = mode, .factor = 0.5, .patience = 1});
      for (int step = 0; step < 3; ++step) schedule.step(metric);
      EXPECT_EQ(sgd.lr(), 0.5) << metric;
    }
  }
}

TEST_F(Schedules, APlateausReductionsOutliveAnotherSchedulesNewLength) {
  StateDict state;
  {
    const CosineAnnealingLR unused(sgd, 4);
    ReduceLROnPlateau plateau(sgd, {.factor = 0.25, .patience = 0});
    plateau.step(1);
    plateau.step(1);
    state = sgd.state_dict();
  }
  const CosineAnnealingLR longer(sgd, 8);
  const ReduceLROnPlateau plateau(sgd, {.factor = 0.25, .patience = 0});
  sgd.load_state_dict(state);
  EXPECT_EQ(sgd.lr(), 0.125);
}

TEST_F(Schedules, APlateausOwnStateHoldsItsBestAndItsCount) {
  ReduceLROnPlateau schedule(sgd, {.patience = 1});
  schedule.step(1);
  schedule.step(2);
  const StateDict state = schedule.state_dict();
  schedule.step(0);
  schedule.load_state_dict(state);
  schedule.step(1);
  EXPECT_EQ(sgd.lr(), 0.05);
  expect_error([&] { ReduceLROnPlateau(sgd, {.factor = 1}); }, "ReduceLROnPlateau: factor is 1");
}

TEST_F(Schedules, OneCycle) {
  expect_follows(fixture("optimizers/rates/one_cycle"), OneCycleLR(sgd, 0.3, steps));
}

TEST_F(Schedules, OneCycleWithOptions) {
  expect_follows(fixture("optimizers/rates/one_cycle_options"),
                 OneCycleLR(sgd, {0.3, 0.1}, steps + 3,
                            {.pct_start = 0.25,
                             .anneal_strategy = AnnealStrategy::linear,
                             .base_momentum = 0.5,
                             .max_momentum = 0.6,
                             .div_factor = 10,
                             .final_div_factor = 50,
                             .three_phase = true}));
}

TEST_F(Schedules, OneCycleWithFixedMomentum) {
  expect_follows(fixture("optimizers/rates/one_cycle_fixed_momentum"),
                 OneCycleLR(sgd, 0.3, steps, {.cycle_momentum = false}));
}

TEST_F(Schedules, WarmUpAndThenOthers) {
  expect_follows(fixture("optimizers/rates/warm_up"),
                 SequentialLR(sgd, {4, 13}, LinearLR(sgd, {.start_factor = 0.1, .total_iters = 4}),
                              CosineAnnealingLR(sgd, 9), StepLR(sgd, 2)));
}

TEST_F(Schedules, TwoAtOnce) {
  expect_follows(fixture("optimizers/rates/chained"), LinearLR(sgd), StepLR(sgd, 3, 0.5));
}

TEST_F(Schedules, CarryOnFromARateSetByHandAndTakeInNewGroups) {
  StepLR schedule(sgd, 1, 0.5);
  sgd.set_lr(8, 0);
  sgd.add_param_group({.params = {p[2]}, .lr = 3});
  schedule.step();
  EXPECT_EQ(sgd.lr(0), 4);
  EXPECT_EQ(sgd.lr(2), 1.5);
}

TEST_F(Schedules, OneCycleOfAnyLengthStaysInRangeAndThenEnds) {
  for (int total = 1; total <= 10; ++total) {
    for (const double pct_start : {0.0, 0.1, 0.3, 0.5, 1.0}) {
      OneCycleLR schedule(sgd, 1, total, {.pct_start = pct_start, .anneal_strategy = AnnealStrategy::linear});
      for (int step = 0; step < total; ++step) {
        schedule.step();
        EXPECT_TRUE(sgd.lr() > 0 && sgd.lr() <= 1) << total << " steps, " << pct_start;
      }
      expect_error([&] { schedule.step(); }, "but total_steps is " + std::to_string(total));
      EXPECT_EQ(schedule.last_epoch(), total);
    }
  }
}

TEST_F(Schedules, RefuseBadArguments) {
  expect_error([&] { StepLR(sgd, 0); }, "StepLR: step_size is 0, but must be positive");
  expect_error([&] { StepLR(sgd, 1, -1); }, "StepLR: gamma is -1");
  expect_error([&] { MultiStepLR(sgd, {3, -2}); }, "MultiStepLR: a milestone is -2");
  expect_error([&] { CosineAnnealingLR(sgd, 0); }, "CosineAnnealingLR: t_max is 0");
  expect_error([&] { LinearLR(sgd, {.start_factor = 0}); }, "LinearLR: start_factor is 0");
  expect_error([&] { LinearLR(sgd, {.total_iters = 0}); }, "LinearLR: total_iters is 0");
  expect_error([&] { OneCycleLR(sgd, 1, 0); }, "OneCycleLR: total_steps is 0");
  expect_error([&] { OneCycleLR(sgd, 1, 9, {.pct_start = 30}); }, "pct_start is 30, but must be in [0, 1]");
  expect_error([&] { OneCycleLR(sgd, {1, 2, 3}, 9); }, "got 3 peak rates, but the optimiser has 2 groups");
  expect_error([&] { SequentialLR(sgd, {}, StepLR(sgd, 1), StepLR(sgd, 1)); },
               "2 schedules and 0 milestones");
  expect_error([&] { SequentialLR(sgd, {4, 2}, StepLR(sgd, 1), StepLR(sgd, 1), StepLR(sgd, 1)); },
               "milestone 2 follows 4");
  SGD other({p[2]});
  expect_error([&] { SequentialLR(sgd, {1}, StepLR(sgd, 1), StepLR(other, 1)); }, "another optimiser");
  EXPECT_EQ(sgd.lr(), 0.5);

  OneCycleLR cycle(sgd, 1, 9);
  sgd.add_param_group({.params = {p[2]}});
  expect_error([&] { cycle.step(); }, "the optimiser has gained group 2");
}

}  // namespace
}  // namespace wick::test
