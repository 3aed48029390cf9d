#include "tests/optim/problem.h"

namespace wick::test {
namespace {

using namespace optim;

constexpr SGDOptions nesterov{.lr = 0.1, .momentum = 0.9, .weight_decay = 0.2, .nesterov = true};
constexpr AdamOptions adam_options{.lr = 0.2, .betas = {0.4, 0.9}, .eps = 0.1, .weight_decay = 0.3};
constexpr RMSpropOptions rmsprop_options{.lr = 0.1,
                                         .alpha = 0.8,
                                         .eps = 0.1,
                                         .weight_decay = 0.2,
                                         .momentum = 0.5,
                                         .centered = true,
                                         .maximize = true};

/// Every step must agree, whatever the layouts of the parameters and of their gradients.
template <class Make>
void expect_follows(const StateDict& expected, const Target& target, const Make& make,
                    bool one_cycle = false) {
  for (const Layout param_layout : layouts) {
    for (const Layout grad_layout : layouts) {
      const Params params = make_params(target, param_layout);
      auto optimizer = make(params);
      std::optional<OneCycleLR> schedule;
      if (one_cycle) schedule.emplace(optimizer, 0.3, steps);
      Params rows;
      for (int step = 0; step < steps; ++step) {
        set_grads(params, step, grad_layout);
        const Tensor grad = params[0].grad().clone();
        optimizer.step();
        if (schedule) schedule->step();
        expect_same(params[0].grad(), grad);
        rows.push_back(joined(params));
      }
      SCOPED_TRACE(testing::Message() << "layouts " << static_cast<int>(param_layout) << " and "
                                      << static_cast<int>(grad_layout));
      expect_close(stack(rows), expected.at("params"));
    }
  }
}

template <class Kind, class Options>
auto maker(const Options& options) {
  return [=](const Params& params) { return Kind(params, options); };
}

WICK_TARGET_SUITE(Optimizers);

TEST_P(Optimizers, SgdFollowsPyTorch) {
  expect_follows(fixture("optimizers/steps/sgd"), target(), maker<SGD>(SGDOptions{.lr = 0.1}));
  expect_follows(fixture("optimizers/steps/sgd_decay"), target(),
                 maker<SGD>(SGDOptions{.lr = 0.1, .weight_decay = 0.3}));
  expect_follows(fixture("optimizers/steps/sgd_dampened"), target(),
                 maker<SGD>(SGDOptions{.lr = 0.1, .momentum = 0.8, .dampening = 0.3}));
  expect_follows(fixture("optimizers/steps/sgd_nesterov"), target(), maker<SGD>(nesterov));
}

TEST_P(Optimizers, AdamFollowsPyTorch) {
  expect_follows(fixture("optimizers/steps/adam"), target(), maker<Adam>(AdamOptions{.lr = 0.1}));
  expect_follows(fixture("optimizers/steps/adam_options"), target(), maker<Adam>(adam_options));
}

TEST_P(Optimizers, AdamWFollowsPyTorch) {
  expect_follows(fixture("optimizers/steps/adamw"), target(), maker<AdamW>(AdamWOptions{.lr = 0.1}));
  expect_follows(fixture("optimizers/steps/adamw_options"), target(),
                 maker<AdamW>(AdamWOptions{.lr = 0.2, .betas = {0.4, 0.9}, .eps = 0.1, .weight_decay = 0.3}));
}

TEST_P(Optimizers, RMSpropFollowsPyTorch) {
  expect_follows(fixture("optimizers/steps/rmsprop"), target(), maker<RMSprop>(RMSpropOptions{}));
  expect_follows(fixture("optimizers/steps/rmsprop_momentum"), target(),
                 maker<RMSprop>(RMSpropOptions{.lr = 0.05, .weight_decay = 0.3, .momentum = 0.6}));
  expect_follows(fixture("optimizers/steps/rmsprop_centered"), target(),
                 maker<RMSprop>(RMSpropOptions{.lr = 0.05, .alpha = 0.9, .centered = true}));
  expect_follows(fixture("optimizers/steps/rmsprop_options"), target(), maker<RMSprop>(rmsprop_options));
}

TEST_P(Optimizers, MuonFollowsPyTorch) {
  const auto expect_ends_at = [](const StateDict& expected, const MuonOptions& options) {
    for (const Layout layout : {Layout::channels_last, Layout::scattered}) {
      const Params params = make_matrices(target(), layout);
      Muon muon(params, options);
      run(muon, params, 0, 4);
      // Only a float64 parameter's Newton-Schulz steps are not in bfloat16.
      const DType precision = target().dtype == DType::float64 ? DType::float64 : DType::bfloat16;
      EXPECT_EQ(difference(joined(params), expected.at("params"), tolerance(precision)), "");
    }
  };
  expect_ends_at(fixture("optimizers/muon/defaults"), {.lr = 0.3});
  expect_ends_at(fixture("optimizers/muon/options"), {.lr = 0.5,
                                                      .weight_decay = 0.05,
                                                      .momentum = 0.6,
                                                      .nesterov = false,
                                                      .ns_coefficients = {2, -1.5, 0.5},
                                                      .eps = 4,
                                                      .ns_steps = 3,
                                                      .adjust_lr_fn = AdjustLR::match_rms_adamw});
}

/// Each step has another rate, so a graph that kept the last one would differ.
TEST_P(Optimizers, CapturedStepsAreThePlainOnes) {
  const auto expect_alike = [](const auto& make) {
    const auto train = [&](bool is_captured) {
      const Params params = make_matrices(target());
      auto optimizer = make(params);
      const auto step = [&](const Tensor& /*on_the_device*/) { optimizer.step(); };
      auto captured = capture(step);
      for (int i = 0; i < 4; ++i) {
        set_grads(params, 3 * i + 1);
        optimizer.set_lr(0.1 / (i + 1));
        is_captured ? void(captured(params[0])) : step(params[0]);
      }
      return joined(params);
    };
    expect_same(train(true), train(false));
  };
  expect_alike(maker<RMSprop>(rmsprop_options));
  expect_alike([](const Params& p) {
    return Muon({{.params = {p[0]}}, {.params = {p[1], p[2]}, .lr_scale = 0.5}}, {.ns_steps = 2});
  });
}

/// PyTorch's twin has a peak rate for each group.
TEST_P(Optimizers, AScaledGroupKeepsItsRatioUnderAScheduleThatSetsRates) {
  const Params p = make_params(target());
  Adam adam({{.params = {p[0]}}, {.params = {p[1], p[2]}, .momentum = 0.5, .lr_scale = 0.25}});
  OneCycleLR schedule(adam, 0.3, steps, {.cycle_momentum = false});
  for (int step = 0; step < steps; ++step) {
    // Loading must leave the scale as it is.
    if (step == 5) adam.load_state_dict(adam.state_dict());
    run(adam, p, step, step + 1);
    schedule.step();
  }
  expect_close(joined(p), fixture("optimizers/steps/adam_scaled").at("params").select(0, -1));
}

TEST_P(Optimizers, OneGroupsSettingsAndANewGroupReachTheKernel) {
  const auto make_param = [] {
    const Tensor param = zeros({3}, target().options()).requires_grad_();
    param.set_grad(ones({3}, target().options()));
    return param;
  };
  const Params p{make_param(), make_param(), make_param()};
  SGD sgd({{.params = {p[0]}}, {.params = {p[1]}, .lr_scale = 0.5}}, {.lr = 1});
  sgd.step();
  sgd.set_lr(8, 1);
  sgd.step();
  sgd.add_param_group({.params = {p[2]}, .lr = 3});
  sgd.step();
  expect_same(stack(p).select(1, 0), tensor({-3.0, -8.5, -3.0}));
}

TEST_P(Optimizers, GroupsFollowPyTorch) {
  expect_follows(fixture("optimizers/steps/sgd_groups"), target(), [](const Params& p) {
    return SGD({{.params = {p[0]}}, {.params = {p[1], p[2]}, .lr = 0.3, .momentum = 0}},
               {.lr = 0.1, .momentum = 0.9});
  });
  expect_follows(fixture("optimizers/steps/adamw_groups"), target(), [](const Params& p) {
    AdamW optimizer({{.params = {p[0], p[1]}, .weight_decay = 0.5}}, {.lr = 0.1});
    optimizer.add_param_group({.params = {p[2]}});
    return optimizer;
  });
}

TEST_P(Optimizers, ScheduledSettingsReachTheKernel) {
  expect_follows(fixture("optimizers/steps/sgd_one_cycle"), target(), maker<SGD>(SGDOptions{}), true);
  expect_follows(fixture("optimizers/steps/adam_one_cycle"), target(), maker<Adam>(AdamOptions{}), true);
}

/// Each parameter is repeated many times over, so that threads share them out, and every copy must agree.
template <class Make>
void expect_follows_when_large(const StateDict& expected, const Target& target, const Make& make) {
  constexpr int64_t copies = 3001;
  const auto repeated = [&](const Tensor& x) {
    return x.detach().reshape({1, -1}).expand({copies, -1}).contiguous();
  };
  Tensor on_one_thread;
  for (const int count : {1, 2, 3}) {
    const Threads threads(count);
    const Params small = make_params(target);
    const Params large{repeated(small[0]), repeated(small[1]), repeated(small[2])};
    for (const Tensor& param : large) param.requires_grad_();
    auto optimizer = make(large);
    for (int step = 0; step < steps; ++step) {
      set_grads(small, step);
      for (size_t i = 0; i < small.size(); ++i) {
        large[i].set_grad(small[i].grad().defined() ? repeated(small[i].grad()) : Tensor());
      }
      optimizer.step();
    }
    const Tensor result = cat(large, 1);
    expect_close(result, repeated(expected.at("params").select(0, -1)));
    if (count == 1) on_one_thread = result;
    expect_same(result, on_one_thread);
  }
}

TEST_P(Optimizers, LargeParametersGiveTheSameOnAnyThreads) {
  expect_follows_when_large(fixture("optimizers/steps/sgd_nesterov"), target(), maker<SGD>(nesterov));
  expect_follows_when_large(fixture("optimizers/steps/adam_options"), target(), maker<Adam>(adam_options));
  expect_follows_when_large(fixture("optimizers/steps/rmsprop_options"), target(),
                            maker<RMSprop>(rmsprop_options));
}

/// One group of many sets of the parameters. Each set must end as the first does, and as PyTorch's.
template <class Make>
void expect_follows_when_many(const StateDict& expected, const Target& target, int sets, const Make& make) {
  const Params first = make_params(target);
  Params all = first;
  for (int set = 1; set < sets; ++set) {
    for (const Tensor& param : first) all.push_back(param.detach().clone().requires_grad_());
  }
  auto optimizer = make(all);
  constexpr int few_steps = 3;
  for (int step = 0; step < few_steps; ++step) {
    set_grads(first, step);
    for (size_t i = first.size(); i < all.size(); ++i) all[i].set_grad(first[i % first.size()].grad());
    optimizer.step();
  }
  expect_close(joined(first), expected.at("params").select(0, few_steps - 1));
  expect_same(joined(all).reshape({sets, -1}), joined(first).expand({sets, -1}));
}

// A GPU's launch takes a table of 64 tensors, or one of 511; RMSprop's has 454.
TEST_P(Optimizers, GroupsOfManyTensors) {
  for (const int sets : {22, 193}) {
    expect_follows_when_many(fixture("optimizers/steps/sgd_nesterov"), target(), sets, maker<SGD>(nesterov));
    expect_follows_when_many(fixture("optimizers/steps/adam_options"), target(), sets,
                             maker<Adam>(adam_options));
    expect_follows_when_many(fixture("optimizers/steps/rmsprop_options"), target(), sets,
                             maker<RMSprop>(rmsprop_options));
  }
}

TEST_P(Optimizers, SteadyStepAllocatesNoTensor) {
  for (const Layout layout : layouts) {
    const Params params = make_params(target(), layout);
    Adam adam(params);
    run(adam, params, 1, 3);
    reset_peak_memory_stats(target().device);
    const int64_t before = memory_stats(target().device).allocated;
    adam.step();
    EXPECT_EQ(memory_stats(target().device).peak_allocated, before);
  }
}

TEST_P(Optimizers, FollowAModuleThatIsConvertedMidway) {
  const auto train = [&](bool convert) {
    manual_seed(0);
    nn::Conv2d conv(3, 2, 2);
    Adam adam(conv.parameters(), {.lr = 0.1});
    run(adam, conv.parameters(), 0, 3);
    conv.to(convert ? target().dtype : DType::float64);
    conv.to(convert ? target().device : Device::cpu());
    run(adam, conv.parameters(), 3, 6);
    const Tensor mean = adam.state_dict().at("state.0.exp_avg");
    EXPECT_EQ(mean.dtype(), conv.weight().dtype() == DType::float64 ? DType::float64 : DType::float32);
    EXPECT_EQ(mean.strides(), conv.weight().strides());
    EXPECT_EQ(adam.state_dict().at("state.0.step").item<int64_t>(), 6);
    return joined(conv.parameters());
  };
  expect_close(train(true), train(false).to(Device::cpu()));
}

TEST_P(Optimizers, EmptyAndNonFiniteParameters) {
  const TensorOptions options = target().options();
  const Params params{zeros({0, 3}, options).requires_grad_(),
                      tensor({INFINITY, 1.0, 1.0}, options).requires_grad_()};
  params[0].set_grad(zeros({0, 3}, options));
  params[1].set_grad(tensor({1.0, NAN, 1.0}, options));
  SGD(params, {.lr = 0.5, .momentum = 0.9}).step();
  expect_same(params[1], tensor({INFINITY, NAN, 0.5}));
  Adam adam(params, {.lr = 0.25, .eps = 0});
  adam.step();
  expect_close(params[1], tensor({INFINITY, NAN, 0.25}));
  EXPECT_EQ(adam.state_dict().at("state.0.step").item<int64_t>(), 1);
}

/// A step of 2^-12 is a sixteenth of the gap below 1 in bfloat16, so rounding alone would undo each one.
TEST_P(Optimizers, Bfloat16LosesNoSmallUpdate) {
  const auto expect_moves = [&]<class Kind>() {
    const Tensor param =
        ones({37}, {.dtype = DType::bfloat16, .device = target().device, .requires_grad = true});
    param.set_grad(ones_like(param.detach()));
    StateDict state = Kind({param}, {.lr = 0x1p-12}).state_dict();
    for (int leg = 0; leg < 16; ++leg) {
      Kind resumed({param});
      resumed.load_state_dict(state);
      for (int step = 0; step < 4; ++step) resumed.step();
      state = resumed.state_dict();
    }
    EXPECT_EQ(param.to_vector<float>(), std::vector<float>(37, 1 - 0x1p-6F));
  };
  expect_moves.template operator()<SGD>();
  expect_moves.template operator()<Adam>();
}

TEST(Optimizer, Bfloat16FollowsFloat32) {
  const Params narrow = make_params({Device::cpu(), DType::bfloat16});
  const Params wide = make_params({Device::cpu(), DType::float32});
  Params both = narrow;
  both.insert(both.end(), wide.begin(), wide.end());
  Adam adam(both, adam_options);
  for (int step = 0; step < steps; ++step) {
    set_grads(narrow, step);
    set_grads(wide, step);
    adam.step();
  }
  expect_same(joined(narrow), joined(wide).to(DType::bfloat16));
  expect_close(adam.state_dict().at("state.0.exp_avg_sq"), adam.state_dict().at("state.3.exp_avg_sq"));

  // What was lost from an earlier value is no part of a new one.
  narrow[0].detach().zero_();
  adam.set_lr(0);
  adam.step();
  expect_same(narrow[0].detach(), zeros_like(narrow[0].detach()));
}

TEST(Optimizer, TrainsAModel) {
  manual_seed(0);
  nn::Linear model(2, 1);
  const Tensor x = randn({32, 2});
  const Tensor y = matmul(x, tensor({2.0, -3.0}).reshape({2, 1})) + 1;
  SGD sgd(model.parameters(), {.lr = 0.1, .momentum = 0.5});
  for (int step = 0; step < 100; ++step) {
    sgd.zero_grad();
    EXPECT_FALSE(model.weight().grad().defined());
    mse_loss(model(x), y).backward();
    sgd.step();
  }
  expect_close(joined(model.parameters()), tensor({2.0, -3.0, 1.0}));
}

TEST(Optimizer, StepInvalidatesAGraphThatSavedTheParameter) {
  const Tensor weight = ones({2}).requires_grad_();
  const Tensor loss = (weight * weight).sum();
  weight.set_grad(ones({2}));
  SGD({weight}).step();
  expect_error([&] { loss.backward(); }, "in place");
}

TEST(Optimizer, SetsTheRateOfOneGroupOrAll) {
  const Params p = make_params(exact);
  SGD sgd({{.params = {p[0]}}, {.params = {p[1]}, .lr = 2}}, {.lr = 1});
  sgd.set_lr(3, 1);
  EXPECT_EQ(std::pair(sgd.lr(), sgd.lr(1)), std::pair(1.0, 3.0));
  sgd.set_lr(4);
  EXPECT_EQ(std::pair(sgd.lr(), sgd.lr(1)), std::pair(4.0, 4.0));
  expect_error([&] { sgd.set_lr(NAN); }, "SGD: lr is nan, but must be finite and not negative");
  expect_error([&] { sgd.set_lr(1, 2); }, "SGD: got group 2, but its groups are 0 to 1");
  EXPECT_EQ(sgd.lr(), 4);
}

TEST(Optimizer, RefusesBadArguments) {
  const Params p = make_params(exact);
  expect_error([] { SGD(Params{}); }, "SGD: got no parameters");
  expect_error([&] { SGD({p[0], Tensor()}); }, "parameter 1 of group 0");
  expect_error([&] { SGD({arange(3)}); }, "int64");
  expect_error([&] { Adam({p[0] * 2}); }, "Adam: parameter 0 of group 0 is the result of an op");
  expect_error([&] { SGD(p).add_param_group({.params = {p[1]}}); },
               "parameter 0 of group 1 was given before, in group 0");
  expect_error([&] { SGD(p, {.lr = -1}); }, "SGD: lr is -1");
  expect_error([&] { SGD(p, {.momentum = -1}); }, "SGD: momentum is -1");
  expect_error([&] { SGD(p, {.nesterov = true}); }, "nesterov needs some momentum and no dampening");
  expect_error([&] { Adam(p, {.betas = {0.9, 1}}); }, "Adam: betas are 0.9 and 1, but must be in [0, 1)");
  expect_error([&] { AdamW(p, {.eps = -1}); }, "AdamW: eps is -1");
  expect_error([&] { AdamW(p, {.weight_decay = -1}); }, "AdamW: weight_decay is -1");
  expect_error([&] { SGD({{.params = p, .lr_scale = -1}}, {}); }, "SGD: lr_scale is -1");
  expect_error([&] { RMSprop(p, {.alpha = 1.5}); }, "RMSprop: alpha is 1.5");
  expect_error([&] { Muon(p, {}); }, "Muon: parameter 1 of group 0 is [5], but must have 2 dimensions");
  expect_error([&] { Muon({p[0]}, {.ns_steps = 100}); }, "Muon: ns_steps is 100");
}

TEST(Optimizer, RefusedStepChangesNothing) {
  const Params params{ones({3}).requires_grad_(), ones({1}).expand({3}).requires_grad_()};
  for (const Tensor& param : params) param.set_grad(ones({3}));
  SGD sgd({{.params = {params[0]}}, {.params = {params[1]}}});
  expect_error([&] { sgd.step(); }, "SGD: ");
  expect_same(joined(params), ones({6}));
}

}  // namespace
}  // namespace wick::test
