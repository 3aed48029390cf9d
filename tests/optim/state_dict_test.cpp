#include <unistd.h>

#include "tests/optim/problem.h"

namespace wick::test {
namespace {

using namespace optim;

StateDict through_a_file(const StateDict& state) {
  const std::filesystem::path path = testing::TempDir() + "wick_optim_" + std::to_string(getpid());
  save(state, path);
  StateDict loaded = load(path);
  std::filesystem::remove(path);
  return loaded;
}

/// The resumed optimiser is made with default options, so the settings too must come from the state.
template <class Kind, class Options>
void expect_resumes(const Target& target, const Options& options, decltype(&make_params) make = make_params) {
  // After one step the second parameter has no state yet.
  for (const int stop : {0, 1, 8}) {
    const Params unbroken = make(target, Layout::channels_last);
    const Params resumed = make(target, Layout::channels_last);
    Kind first(unbroken, options);
    run(first, unbroken, 0, stop);

    Kind second(resumed);
    run(second, resumed, 4, 6);
    for (size_t i = 0; i < resumed.size(); ++i) resumed[i].detach().copy_(unbroken[i].detach());
    second.load_state_dict(through_a_file(first.state_dict()));

    run(first, unbroken, stop, steps);
    run(second, resumed, stop, steps);
    expect_same(joined(resumed), joined(unbroken));
    expect_same_state(second.state_dict(), first.state_dict());
  }
}

WICK_TARGET_SUITE(OptimizerResume);

TEST_P(OptimizerResume, IsExact) {
  expect_resumes<SGD>(target(),
                      SGDOptions{.lr = 0.1, .momentum = 0.8, .dampening = 0.3, .weight_decay = 0.1});
  expect_resumes<SGD>(target(), SGDOptions{.lr = 0.1, .momentum = 0.8, .nesterov = true});
  expect_resumes<Adam>(target(),
                       AdamOptions{.lr = 0.1, .betas = {0.7, 0.9}, .eps = 0.01, .weight_decay = 0.1});
  expect_resumes<AdamW>(target(), AdamWOptions{.lr = 0.1, .weight_decay = 0.2});
  expect_resumes<RMSprop>(target(), RMSpropOptions{.alpha = 0.9, .momentum = 0.5, .maximize = true});
  expect_resumes<RMSprop>(target(), RMSpropOptions{.eps = 0.1, .weight_decay = 0.2, .centered = true});
  expect_resumes<Muon>(target(), MuonOptions{.lr = 0.1, .momentum = 0.7, .ns_steps = 1}, make_matrices);
}

TEST(OptimizerState, RMSpropKeepsOnlyWhatItsSettingsAskFor) {
  const Params params = make_params(exact);
  RMSprop rmsprop(params);
  run(rmsprop, params, 0, 2);
  rmsprop.set_settings(0, {.lr = 0.1, .momentum = 0.9});
  rmsprop.load_state_dict(rmsprop.state_dict());
  EXPECT_TRUE(rmsprop.state_dict().contains("state.0.square_avg"));
  EXPECT_FALSE(rmsprop.state_dict().contains("state.0.momentum_buffer"));
  run(rmsprop, params, 2, 3);
  EXPECT_TRUE(rmsprop.state_dict().contains("state.0.momentum_buffer"));
  EXPECT_FALSE(rmsprop.state_dict().contains("state.0.grad_avg"));
}

TEST(OptimizerState, CountsStepsForEachParameter) {
  const Params params = make_params(exact);
  Adam adam(params);
  run(adam, params, 0, 1);
  EXPECT_FALSE(adam.state_dict().contains("state.1.step"));
  run(adam, params, 1, 6);
  EXPECT_EQ(adam.state_dict().at("state.0.step").item<int64_t>(), 6);
  EXPECT_EQ(adam.state_dict().at("state.1.step").item<int64_t>(), 4);
}

TEST(OptimizerState, PlainSgdKeepsNone) {
  const Params params = make_params(exact);
  SGD sgd(params);
  run(sgd, params, 0, 2);
  for (const auto& [key, tensor] : sgd.state_dict()) EXPECT_TRUE(key.starts_with("param_groups.0.")) << key;
}

TEST(OptimizerState, LoadingCopies) {
  const Params params = make_params(exact);
  Adam first(params);
  Adam second(params);
  run(first, params, 0, 3);
  const StateDict before = snapshot(first.state_dict());
  second.load_state_dict(first.state_dict());
  run(second, params, 3, 6);
  expect_same_state(first.state_dict(), before);
}

TEST(OptimizerState, UnfitStateChangesNothing) {
  const Params params = make_params(exact);
  Adam other(params, {.lr = 0.5});
  Adam adam(params);
  run(other, params, 0, 5);
  run(adam, params, 0, 2);
  const StateDict before = snapshot(adam.state_dict());
  const auto expect_refused = [&](const StateDict& state, std::string_view message) {
    expect_error([&] { adam.load_state_dict(state); }, message);
    expect_same_state(adam.state_dict(), before);
  };
  const auto with = [&](const std::string& key, const Tensor& value) {
    StateDict state = other.state_dict();
    state.erase(key);
    if (value.defined()) state.set(key, value);
    return state;
  };
  expect_refused({}, "load_state_dict: the state has no \"param_groups.0.size\", which this Adam needs");
  expect_refused(with("state.2.exp_avg_sq", {}), "has no \"state.2.exp_avg_sq\"");
  expect_refused(with("state.2.step", {}), "has \"state.2.exp_avg\", for which this Adam has no place");
  expect_refused(with("state.1.exp_avg", zeros({4})), "\"state.1.exp_avg\" is [4], but this Adam needs [5]");
  expect_refused(with("state.1.exp_avg", arange(5)), "int64");
  expect_refused(with("state.2.step", tensor({-1}).squeeze()), "is -1, but must not be negative");
  expect_refused(with("state.2.step", ones({})), "is float32, but must be int64");
  expect_refused(with("param_groups.0.lr", full({}, -1.0)), "load_state_dict: lr is -1");
  expect_refused(with("param_groups.1.lr", ones({})), "has \"param_groups.1.lr\"");
  expect_refused(Adam({params[0]}).state_dict(), "group 0 has 1 parameters in the state, but 3 in this Adam");
  expect_refused(Adam({{.params = {params[0]}}, {.params = {params[1]}}}).state_dict(),
                 "the state has 2 parameter groups, but this Adam has 1");
  expect_refused(SGD(params).state_dict(), "has no \"param_groups.0.betas.0\"");
  expect_refused(AdamW(params).state_dict(), "the settings are not those of Adam");
}

TEST(ScheduleState, ResumesExactlyWheneverTheOptimiserIsLoaded) {
  const auto make_schedule = [](SGD& sgd) {
    return SequentialLR(sgd, {3, 10}, LinearLR(sgd), CosineAnnealingLR(sgd, 8), OneCycleLR(sgd, 0.3, 10));
  };
  const Params params = make_params(exact);
  for (int stop = 0; stop < steps; ++stop) {
    SGD first(params, {.lr = 0.5});
    SequentialLR unbroken = make_schedule(first);
    while (unbroken.last_epoch() < stop) unbroken.step();

    SGD second(params);
    if (stop % 2 == 0) second.load_state_dict(first.state_dict());
    SequentialLR resumed = make_schedule(second);
    resumed.load_state_dict(through_a_file(unbroken.state_dict()));
    if (stop % 2 == 1) second.load_state_dict(first.state_dict());

    for (; unbroken.last_epoch() < steps; unbroken.step(), resumed.step()) {
      expect_same_state(second.state_dict(), first.state_dict());
    }
  }
}

TEST(ScheduleState, UnfitStateChangesNothing) {
  const Params p = make_params(exact);
  SGD sgd({{.params = {p[0]}}, {.params = {p[1]}}});
  StepLR schedule(sgd, 1);
  StateDict state = schedule.state_dict();
  schedule.step();
  const StateDict before = schedule.state_dict();
  state.set("lr", tensor({1.0, -1.0}));
  expect_error([&] { schedule.load_state_dict(state); }, "lr is -1");
  state.set("lr", tensor({1.0}));
  expect_error([&] { schedule.load_state_dict(state); }, "\"lr\" is [1], but this schedule needs [2]");
  expect_error([&] { schedule.load_state_dict(sgd.state_dict()); }, "has no \"last_epoch\"");
  expect_same_state(schedule.state_dict(), before);
}

}  // namespace
}  // namespace wick::test
