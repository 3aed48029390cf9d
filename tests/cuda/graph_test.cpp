// A captured step against the same step run plainly, bit for bit.
#include <cmath>
#include <thread>
#include <utility>

#include "tests/cuda/gpu_test.h"
#include "wick/tensor/gpu.h"

namespace wick::test {
namespace {

/// A training loop, with parts that a test replaces.
struct Loop {
  explicit Loop(bool is_sgd) : model(tiny_net(is_sgd)) {
    model.to(gpu);
    if (is_sgd) {
      optimizer =
          std::make_unique<optim::SGD>(model.parameters(), optim::SGDOptions{.lr = 0.05, .momentum = 0.9});
    } else {
      optimizer = std::make_unique<optim::Adam>(model.parameters(), optim::AdamOptions{.lr = 0.01});
    }
  }

  nn::Sequential model;
  std::unique_ptr<optim::Optimizer> optimizer;
  int64_t batch_size = 4;
  std::optional<Autocast> autocast;
  /// Tensors that a test holds on to.
  StateDict held;
};

struct Scenario {
  /// Batch norm and SGD with momentum, in place of Adam.
  bool is_sgd = false;
  /// Called before each of the ten steps, which are numbered from 0.
  std::function<void(Loop&, int step)> before = [](Loop&, int) {};
  std::function<Tensor(Loop&, const Tensor& x, const Tensor& y)> step = [](Loop& loop, const Tensor& x,
                                                                           const Tensor& y) {
    return train_step(loop.model, *loop.optimizer, x, y);
  };
};

/// Everything that the steps leave behind. `graphs` counts the calls that were recorded.
StateDict play(const Scenario& scenario, bool is_captured, int& graphs) {
  manual_seed(0);
  cuda::settings() = {.deterministic = true};
  Loop loop(scenario.is_sgd);
  graphs = 0;
  Step step = [&](const Tensor& x, const Tensor& y) {
    if (cuda::is_recording_graph()) ++graphs;
    return scenario.step(loop, x, y);
  };
  if (is_captured) step = capture(step);

  StateDict left;
  for (int i = 0; i < 10; ++i) {
    scenario.before(loop, i);
    const auto [x, y] = tiny_batch(i, gpu, loop.batch_size);
    left.set("input " + std::to_string(i), x);
    left.set("loss " + std::to_string(i), step(x, y));
  }
  for (const StateDict& part : {loop.model.state_dict(), loop.optimizer->state_dict(), loop.held}) {
    for (const auto& [name, tensor] : part) left.set(std::to_string(left.size()) + " " + name, tensor);
  }
  for (const auto& [name, parameter] : loop.model.named_parameters()) {
    if (parameter.grad().defined()) left.set("gradient of " + name, parameter.grad());
  }
  left.set("random state", get_rng_state());
  left.set("next draw", rand({4}, {.device = gpu}));
  return left;
}

void expect_like_plain_steps(const Scenario& scenario, int expected_graphs) {
  int graphs = 0;
  const StateDict plain = play(scenario, false, graphs);
  const StateDict captured = play(scenario, true, graphs);
  EXPECT_EQ(graphs, expected_graphs);
  ASSERT_EQ(captured.size(), plain.size());
  for (const auto& [name, tensor] : plain) EXPECT_EQ(difference(captured.at(name), tensor, 0), "") << name;
}

/// A change before step 5 costs a plain run.
void expect_recorded_anew(const std::function<void(Loop&)>& change) {
  const auto before = [&](Loop& loop, int step) {
    if (step == 5) change(loop);
  };
  expect_like_plain_steps({.is_sgd = true, .before = before}, 8);
}

using Graph = GpuTest;

TEST_F(Graph, EqualsEagerWithDropoutAdamAndAChangingRate) {
  expect_like_plain_steps({.before = [](Loop& loop, int step) { loop.optimizer->set_lr(0.02 / (1 + step)); }},
                          9);
}

TEST_F(Graph, EqualsEagerWithBatchNormAndMomentum) {
  expect_like_plain_steps({.is_sgd = true}, 9);
  const auto mixed_and_clipped = [](Loop& loop, const Tensor& x, const Tensor& y) {
    const Autocast autocast;
    cross_entropy(loop.model(x), y).backward();
    Tensor norm = optim::clip_grad_norm_(loop.model.parameters(), 0.1);
    loop.optimizer->step();
    loop.optimizer->zero_grad();
    return norm;
  };
  expect_like_plain_steps({.is_sgd = true, .step = mixed_and_clipped}, 9);
}

TEST_F(Graph, RunsAShortBatchPlainly) {
  expect_like_plain_steps({.before = [](Loop& loop, int step) { loop.batch_size = step % 5 == 4 ? 3 : 4; }},
                          6);
}

TEST_F(Graph, FollowsDrawsAndSeedsBetweenCalls) {
  const auto before = [](Loop& loop, int step) {
    if (step == 1 || step == 3) loop.held.set("cpu " + std::to_string(step), rand({2}));
    if (step == 4) loop.held.set("gpu", rand({2}, {.device = gpu}));
    if (step == 6 || step == 7) manual_seed(9);
  };
  expect_like_plain_steps({.before = before}, 9);
}

TEST_F(Graph, FollowsTheHostsVariablesAsTheCpuDoes) {
  for (const Device device : {Device::cpu(), gpu}) {
    double weight = 1;
    bool is_negated = false;
    const Tensor first_offset = zeros({}, {.device = device});
    Tensor offset = first_offset;
    const Tensor on_host = zeros({});
    auto step = capture([&](const Tensor& x) {
      on_host.add_(1);
      return (is_negated ? -x : x) * weight + offset;
    });
    std::vector<Tensor> results;
    for (int i = 0; i < 9; ++i) {
      if (i == 3) weight = 0.5;
      if (i == 5) offset = full({}, 10.0, {.device = device});
      is_negated = i == 7;
      results.push_back(step(full({}, 2.0, {.device = device})));
    }
    expect_same(stack(results), tensor({2.0, 2.0, 2.0, 1.0, 1.0, 11.0, 11.0, 9.0, 11.0}));
    EXPECT_EQ(on_host.item(), 9);
  }
}

TEST_F(Graph, FollowsALossWeightThatChangesOnce) {
  double weight = 0;
  const auto weighted = [&](Loop& loop, const Tensor& x, const Tensor& y) {
    Tensor loss = cross_entropy(loop.model(x), y) * weight;
    loop.optimizer->zero_grad();
    loss.backward();
    loop.optimizer->step();
    return loss;
  };
  expect_like_plain_steps(
      {.is_sgd = true, .before = [&](Loop&, int step) { weight = step < 6 ? 1 : 0.25; }, .step = weighted},
      9);
}

TEST_F(Graph, FollowsDrawsOnTheHostAndKeepsWhatEachCallMade) {
  const auto mixed = [](Loop& loop, const Tensor& x, const Tensor& y) {
    const Tensor scaled = x * rand({}).item();
    loop.held.set(std::to_string(loop.held.size()), scaled);
    return train_step(loop.model, *loop.optimizer, scaled, y);
  };
  expect_like_plain_steps({.step = mixed}, 9);
}

TEST_F(Graph, FollowsLoadedState) {
  const auto rewind_optimizer = [](Loop& loop, int step) {
    if (step == 3) {
      for (const auto& [name, tensor] : loop.optimizer->state_dict()) loop.held.set(name, tensor.clone());
    }
    if (step != 5) return;
    // The old state stays alive, so that the graph could go on using it.
    loop.optimizer->load_state_dict(std::exchange(loop.held, loop.optimizer->state_dict()));
  };
  expect_like_plain_steps({.before = rewind_optimizer}, 8);

  const auto halve_weights = [](Loop& loop, int step) {
    StateDict halved;
    for (const auto& [name, tensor] : loop.model.state_dict()) halved.set(name, tensor / 2);
    if (step == 5) loop.model.load_state_dict(halved);
  };
  expect_like_plain_steps({.before = halve_weights}, 9);
}

TEST_F(Graph, FollowsModesAndSettings) {
  expect_recorded_anew([](Loop& loop) { loop.model.eval(); });
  expect_recorded_anew([](Loop& loop) { loop.model[1].eval(); });
  expect_recorded_anew([](Loop& loop) { loop.autocast.emplace(); });
  expect_recorded_anew([](Loop&) { cuda::settings().conv_tf32 = false; });
  expect_recorded_anew([](Loop&) { cuda::settings().prefer_cudnn = true; });
}

TEST_F(Graph, FollowsChangesToParameters) {
  expect_recorded_anew([](Loop& loop) { loop.model[0].requires_grad_(false); });
  expect_recorded_anew([](Loop& loop) {
    loop.model.parameters().front().register_hook([](const Tensor& gradient) { return gradient * 2; });
  });
  expect_recorded_anew([](Loop& loop) {
    loop.held = loop.model.state_dict();
    for (const Tensor& parameter : loop.model.parameters())
      loop.held.set("gradient " + std::to_string(loop.held.size()), parameter.grad());
    loop.model.to(Device::cpu());
    loop.model.to(gpu);
  });

  const auto late_momentum = [](Loop& loop, int step) {
    loop.optimizer->set_settings(0, {.lr = 0.05, .momentum = step < 5 ? 0 : 0.9});
  };
  expect_like_plain_steps({.is_sgd = true, .before = late_momentum}, 8);
}

TEST_F(Graph, OutlastsAnEvaluation) {
  const auto evaluate = [](Loop& loop, int step) {
    const NoGrad no_grad;
    loop.model.eval();
    loop.held.set(std::to_string(step), loop.model(tiny_batch(99, gpu)[0]));
    loop.model.train();
    empty_cache(gpu);
  };
  expect_like_plain_steps({.is_sgd = true, .before = evaluate}, 9);
}

TEST_F(Graph, AccumulatesGradientsThatAreClearedOutsideIt) {
  const auto update = [](Loop& loop, int step) {
    if (step != 1 && step != 5) return;
    loop.optimizer->step();
    loop.optimizer->zero_grad();
  };
  const auto accumulate = [](Loop& loop, const Tensor& x, const Tensor& y) {
    Tensor loss = cross_entropy(loop.model(x), y);
    loss.backward();
    return loss;
  };
  expect_like_plain_steps({.before = update, .step = accumulate}, 9);
}

TEST_F(Graph, HandsBackInputsThatTheStepChanges) {
  const auto step = [](Loop& loop, const Tensor& x, const Tensor& y) {
    return train_step(loop.model, *loop.optimizer, x.mul_(2), y);
  };
  expect_like_plain_steps({.step = step}, 9);
}

TEST_F(Graph, HoldsASideStreamAndAnInnerCapture) {
  const cuda::Stream side(gpu);
  const auto forked = [&](Loop& loop, const Tensor& x, const Tensor& y) {
    const cuda::Stream main = cuda::Stream::current(gpu);
    const Tensor doubled = x * 2;
    side.wait_stream(main);
    const Tensor mean = [&] {
      const cuda::StreamGuard guard(side);
      return (doubled * doubled).mean();
    }();
    const Tensor loss = train_step(loop.model, *loop.optimizer, x, y);
    main.wait_stream(side);
    main.record_use(mean);
    return loss + mean;
  };
  expect_like_plain_steps({.step = forked}, 9);

  auto scale = capture([](const Tensor& x) { return x * 3; });
  const auto nested = [&](Loop& loop, const Tensor& x, const Tensor& y) {
    return train_step(loop.model, *loop.optimizer, scale(x), y);
  };
  expect_like_plain_steps({.step = nested}, 9);
}

TEST_F(Graph, AutogradSeesWhatAGraphChangesAndNothingElse) {
  const Tensor total = zeros({2}, {.device = gpu});
  const Tensor factor = full({2}, 3.0, {.device = gpu});
  auto step = capture([&](const Tensor& x) { total.add_(x * factor); });
  const Tensor x = ones({2}, {.device = gpu});
  for (int i = 0; i < 2; ++i) step(x);

  const Tensor weight = ones({2}, {.device = gpu, .requires_grad = true});
  const Tensor of_total = (weight * total).sum();
  const Tensor of_factor = (weight * factor * x).sum();
  step(x);
  expect_same(total, tensor({9.0, 9.0}));
  expect_error([&] { of_total.backward(); }, "in place");
  of_factor.backward();
  expect_same(weight.grad(), factor);
}

/// `misdeed` must be refused when the step is recorded, and the step must work once it is left out.
void expect_refused(const std::function<void(Loop&, const Tensor& x)>& misdeed, std::string_view text) {
  const auto losses = [&](bool is_captured) {
    manual_seed(0);
    Loop loop(false);
    bool is_misbehaving = false;
    Step step = [&](const Tensor& x, const Tensor& y) {
      const Tensor loss = cross_entropy(loop.model(x), y);
      loop.optimizer->zero_grad();
      loss.backward();
      if (is_misbehaving && is_captured) misdeed(loop, x);
      if (!is_misbehaving) loop.optimizer->step();
      return loss;
    };
    if (is_captured) step = capture(step);
    const auto [x, y] = tiny_batch(0, gpu);
    std::vector<Tensor> results{step(x, y)};
    is_misbehaving = true;
    if (is_captured) {
      expect_error([&, x = x, y = y] { step(x, y); }, text);
    } else {
      step(x, y);
    }
    is_misbehaving = false;
    for (int i = 0; i < 3; ++i) results.push_back(step(x, y));
    EXPECT_EQ(loop.optimizer->lr(), 0.01);
    return stack(results);
  };
  expect_same(losses(true), losses(false));
}

TEST_F(Graph, RefusesWhatItCannotHoldAndStaysUsable) {
  expect_refused([](Loop&, const Tensor& x) { x.sum().item(); }, "tried to read a value on the host");
  expect_refused([](Loop& loop, const Tensor&) { loop.optimizer->set_lr(1); }, "set_lr()");
  expect_refused([](Loop&, const Tensor&) { synchronize(gpu); }, "tried to wait for the device");

  const cuda::Stream side(gpu);
  const auto work_aside = [&](Loop&, const Tensor& x) {
    const cuda::StreamGuard guard(side);
    x.sum();
  };
  expect_refused(work_aside, "a stream that has not waited");
}

TEST_F(Graph, ASideStreamThatTheStepDoesNotJoinKeepsItsOrder) {
  const cuda::Stream side(gpu);
  auto step = capture([&](const Tensor& x) {
    side.wait_stream(cuda::Stream::current(gpu));
    const cuda::StreamGuard guard(side);
    return x * 2;
  });
  for (int i = 0; i < 3; ++i) {
    const Tensor x = full({}, static_cast<double>(i), {.device = gpu});
    const Tensor doubled = step(x);
    const cuda::StreamGuard guard(side);
    EXPECT_EQ(doubled.item(), 2 * i);
  }
}

TEST_F(Graph, RefusesWorkOnASecondGpu) {
  if (cuda::device_count() < 2) GTEST_SKIP() << "it needs two GPUs";
  const Tensor count = zeros({}, {.device = Device::cuda(1)});
  expect_refused([&](Loop&, const Tensor&) { count.add_(1); }, "work on another GPU");
  expect_refused([&](Loop&, const Tensor& x) { count.copy_(x.sum()); }, "copy between GPUs");
}

TEST_F(Graph, ServesAStepThatKeepsChangingItsTensors) {
  const Tensor x = full({}, 3.0, {.device = gpu, .requires_grad = true});
  Tensor total = zeros({}, {.device = gpu});
  auto step = capture([&](const Tensor& term) {
    total = total + term.detach();
    (term * term).backward();
  });
  for (int i = 0; i < 6; ++i) {
    x.set_grad({});
    step(x);
  }
  EXPECT_EQ(total.item(), 18);
  EXPECT_EQ(x.grad().item(), 6);
}

TEST_F(Graph, RunsTheWorkBeforeAnError) {
  const Tensor total = zeros({}, {.device = gpu});
  bool throws = false;
  auto step = capture([&](const Tensor& term) {
    total.add_(term);
    if (throws) throw Error("step: the step's own");
  });
  const Tensor x = ones({}, {.device = gpu});
  for (int i = 0; i < 3; ++i) step(x);
  throws = true;
  expect_error([&] { step(x); }, "the step's own");
  EXPECT_EQ(total.item(), 4);
}

TEST_F(Graph, LetsAnotherThreadWaitForTheDevice) {
  const Tensor total = zeros({}, {.device = gpu});
  std::vector<std::jthread> waiters;
  auto step = capture([&](const Tensor& term) {
    waiters.emplace_back([] { synchronize(gpu); });
    // Time for it to break the capture, if it would.
    std::this_thread::sleep_for(std::chrono::milliseconds(20));
    total.add_(term);
  });
  for (int i = 0; i < 3; ++i) step(ones({}, {.device = gpu}));
  EXPECT_EQ(total.item(), 3);
}

TEST_F(Graph, ReportsALabelOutOfRangeAtTheNextRead) {
  Loop loop(false);
  auto step = capture(
      [&](const Tensor& x, const Tensor& y) { return train_step(loop.model, *loop.optimizer, x, y); });
  const auto [x, y] = tiny_batch(0, gpu);
  for (int i = 0; i < 2; ++i) step(x, y);
  const Tensor loss = step(x, tensor({0, 1, int64_t{1} << 40, 2}, {.device = gpu}));
  expect_error([&] { loss.item(); }, "the label 1099511627776, but an input with 4 classes");
  EXPECT_TRUE(std::isfinite(step(x, y).item()));
}

}  // namespace
}  // namespace wick::test
