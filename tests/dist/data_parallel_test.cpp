// The two fronts: that several ranks train as one does on the joined batch, and what each front adds.
#include "tests/dist/replicas.h"
#include "wick/nn/sequential.h"
#include "wick/ops/binary.h"
#include "wick/ops/loss.h"
#include "wick/optim/clip.h"
#include "wick/optim/schedule.h"
#include "wick/tensor/capture.h"
#include "wick/tensor/gpu.h"

namespace wick::test {
namespace {

using dist::World;

using JoinedBatch = JobSuite;
INSTANTIATE_TEST_SUITE_P(, JoinedBatch, testing::ValuesIn(jobs({1, 2, 3, 4}, {2, 3})),
                         testing::PrintToStringParamName());
using Fronts = JobSuite;
INSTANTIATE_TEST_SUITE_P(, Fronts, testing::ValuesIn(jobs({3}, {2})), testing::PrintToStringParamName());

/// Trains `net` through `forward` and `optimizer`, beside a lone model that gets all ranks' samples. On a GPU
/// the later steps are graphs.
void expect_trains_as_one(const World& world, Net& net, const std::function<Tensor(const Tensor&)>& forward,
                          optim::Optimizer& optimizer) {
  Net lone(world, net.has_norm);
  optim::SGD lone_sgd(lone.parameters(), with_decay);
  int graphs = 0;
  auto step = capture([&](const Tensor& x, const Tensor& y) {
    if (cuda::is_recording_graph()) ++graphs;
    optimizer.zero_grad();
    cross_entropy(forward(x), y).backward();
    optimizer.step();
  });
  constexpr int steps = 5;
  for (int i = 0; i < steps; ++i) {
    const auto [x, y] = part_of(world, i, world.rank());
    step(x, y);
    lone_sgd.zero_grad();
    mean_loss(lone, world, i).backward();
    lone_sgd.step();
  }
  EXPECT_EQ(graphs, world.device().is_cpu() ? 0 : steps - 2);
  expect_all_close(net.state_dict(), lone.state_dict());
  expect_same_on_all_ranks(world, net.state_dict());
}

TEST_P(JoinedBatch, IsWhatTheRanksTrainOn) {
  launch([](World& world) {
    for (const bool has_norm : {false, true}) {
      SCOPED_TRACE(has_norm ? "synchronised batch norm" : "no batch norm");
      Net wrapped(world, has_norm, world.rank());
      dist::convert_sync_batchnorm(wrapped, world);
      dist::DataParallel model(wrapped, world, tiny_buckets);
      optim::SGD sgd(wrapped.parameters(), with_decay);
      expect_trains_as_one(world, wrapped, model, sgd);

      Net net(world, has_norm, world.rank());
      dist::convert_sync_batchnorm(net, world);
      optim::SGD inner(net.parameters(), with_decay);
      dist::broadcast_parameters(net.state_dict(), world);
      dist::DistributedOptimizer outer(inner, world, {.gradient_predivide_factor = has_norm ? 1.0 : 3.0});
      expect_trains_as_one(world, net, [&](const Tensor& x) { return net.forward(x); }, outer);
    }
  });
}

TEST_P(Fronts, ResumeToTheBit) {
  launch([](World& world) {
    const auto train = [&](Net& net, optim::SGD& sgd, int first, int last) {
      dist::DataParallel model(net, world, tiny_buckets);
      for (int step = first; step < last; ++step) {
        sgd.zero_grad();
        for (const int pass : {0, 1}) {
          const dist::NoSync no_sync(pass == 0);
          own_loss(model, world, 2 * step + pass).backward();
        }
        sgd.step();
      }
    };
    Net unbroken(world, true);
    optim::SGD sgd(unbroken.parameters(), with_decay);
    train(unbroken, sgd, 0, 4);

    Net stopped(world, true);
    optim::SGD stopped_sgd(stopped.parameters(), with_decay);
    train(stopped, stopped_sgd, 0, 2);
    // Only rank 0 reads the checkpoint, so the other optimisers have no state and other settings.
    Net resumed(world, true, 1);
    optim::SGD resumed_sgd(resumed.parameters());
    if (world.rank() == 0) {
      resumed.load_state_dict(stopped.state_dict());
      resumed_sgd.load_state_dict(stopped_sgd.state_dict());
    }
    dist::broadcast_optimizer_state(resumed_sgd, world);
    train(resumed, resumed_sgd, 2, 4);
    expect_all_same(resumed.state_dict(), unbroken.state_dict());
  });
}

/// It saves one buffer for its gradient, and another is seen from outside.
class Scaled : public nn::Layer {
 public:
  explicit Scaled(const Tensor& outside) : seen(add_buffer("seen", outside.detach())) {}

  Tensor weight = add_parameter("weight", ones({2}));
  Tensor scale = add_buffer("scale", ones({2}));
  Tensor calls = add_buffer("calls", zeros({}, {.dtype = DType::int64}));
  Tensor seen;

 private:
  Tensor forward(const Tensor& x) override {
    calls.add_(1);
    return x * weight * scale;
  }
};

TEST_P(Fronts, BuffersComeFromRankZeroInTrainingOnly) {
  launch([](World& world) {
    const Tensor outside = full({3}, world.rank() == 0, {.device = world.device()});
    Scaled layer(outside);
    layer.to(world.device());
    layer.scale.fill_(2 + world.rank());
    dist::DataParallel model(layer, world);
    expect_same(outside, full({3}, true));
    const Tensor x = ones({2}, {.device = world.device()});
    int hooked = 0;
    layer.register_forward_hook([&](const Tensor&, const Tensor&) {
      ++hooked;
      return Tensor();
    });
    (model(x) + model(x)).sum().backward();
    EXPECT_EQ(hooked, 2);
    expect_same(layer.weight.grad(), full({2}, 4.0));

    layer.calls.fill_(10 * world.rank());
    for (int64_t uneven = 0; uneven < world.rank(); ++uneven) {
      layer.eval();
      model(x);
      layer.train();
      const NoGrad no_grad;
      model(x);
    }
    EXPECT_EQ(layer.calls.item(), 12 * world.rank());
    {
      const dist::NoSync no_sync;
      model(x);
      EXPECT_EQ(layer.calls.item(), 1);
      layer.calls.fill_(world.rank());
    }
    model(x);
    EXPECT_EQ(layer.calls.item(), world.rank() + 1);

    layer.to(DType::bfloat16);
    layer.scale.fill_(5 + world.rank());
    expect_same(model(x), full({2}, 5.0));

    Scaled apart(outside);
    apart.scale.fill_(world.rank());
    apart.to(world.device());
    expect_same(dist::DataParallel(apart, world, {.broadcast_buffers = false})(x), x * world.rank());
  });
}

TEST_P(Fronts, DifferentModelsAreNamedOnEveryRank) {
  launch([](World& world) {
    const bool is_odd = world.rank() == 1;
    nn::Sequential wider(nn::Linear(2, 3), nn::Linear(3, is_odd ? 5 : 4));
    expect_error([&] { dist::DataParallel(wider, world); }, "rank 0 has 1.weight [4, 3] float32");
    expect_error([&] { dist::broadcast_parameters(wider.state_dict(), world); },
                 "rank 1 has 1.weight [5, 3]");
    optim::SGD sgd(wider.parameters());
    expect_error([&] { dist::DistributedOptimizer(sgd, world); }, "rank 1 has parameter 2 of group 0 [5, 3]");

    nn::Linear shorter(2, 3, {.bias = !is_odd});
    expect_error([&] { dist::DataParallel(shorter, world); }, "rank 1 has nothing more");
    nn::BatchNorm1d untracked(2, {.track_running_stats = is_odd});
    expect_error([&] { dist::DataParallel(untracked, world); }, "rank 1 has running_mean [2]");

    Net net(world, false);
    net.head.bias().requires_grad_(!is_odd);
    expect_error([&] { dist::DataParallel(net, world); }, ", frozen");
    net.head.bias().requires_grad_();
    dist::DataParallel model(net, world);
    expect_error([&] { dist::DataParallel(net, world); }, "head.weight is already reduced");
    net.stem.bias().requires_grad_(!is_odd);
    expect_error([&] { own_loss(model, world, 0).backward(); }, "rank 1 has stem.bias");
  });
}

TEST_P(Fronts, TheOptimiserSumsAndSynchronises) {
  launch([](World& world) {
    Net net(world, false, world.rank() == 1 ? 0 : 1);
    Net lone(world, false);
    dist::broadcast_parameters(net.named_parameters(), world, 1);
    optim::SGD sgd(net.stem.parameters(), {.lr = 0});
    dist::DistributedOptimizer outer(sgd, world, {.op = dist::ReduceOp::sum, .bucket_cap_mb = 0});
    for (nn::Module* layer : std::initializer_list<nn::Module*>{&net.head, &net.block, &net.extra})
      outer.add_param_group({.params = layer->parameters()});
    const auto pass = [&](int step, bool no_sync) {
      const auto [x, y] = part_of(world, step, world.rank());
      const dist::NoSync scope(no_sync);
      cross_entropy(net.forward(x, step == 0), y).backward();
      (mean_loss(lone, world, step, step == 0 ? std::nullopt : std::optional(-1)) * world.size()).backward();
    };
    pass(0, false);
    pass(1, false);
    expect_reduced(world, net, lone);
    pass(2, true);
    outer.synchronize();
    for (const Net* each : {&net, &lone}) optim::clip_grad_norm_(each->parameters(), 0.1);
    outer.step();
    expect_reduced(world, net, lone);

    outer.zero_grad();
    if (world.rank() > 0) net.head.bias().set_grad(ones_like(net.head.bias()));
    outer.step();
    expect_all_same(gradients(net), {{"head.bias", full({3}, world.size() - 1)}});

    // As in PyTorch, what is set after a pass that reduced is not reduced again.
    outer.zero_grad();
    pass(3, false);
    net.head.bias().set_grad(ones_like(net.head.bias()));
    outer.step();
    expect_same(net.head.bias().grad(), ones({3}));

    outer.set_lr(1);
    optim::StepLR schedule(outer, 1, 0.5);
    schedule.step();
    EXPECT_EQ(sgd.lr(3), 0.5);
    sgd.add_param_group({.params = {ones({1})}});
    expect_error([&] { outer.step(); }, "group 4 was added to the optimiser inside");
  });
}

TEST(LoneFronts, LeaveTheModelAsItIsButCheckTheirOptions) {
  const World world;
  Net net(world, true);
  const void* buffer = net.norm.running_mean().data_ptr();
  optim::SGD sgd(net.parameters());
  dist::DataParallel model(net, world);
  const dist::DistributedOptimizer outer(sgd, world);
  own_loss(model, world, 0).backward();
  EXPECT_EQ(net.norm.running_mean().data_ptr(), buffer);
  EXPECT_EQ(gradients(net).size(), net.named_parameters().size());

  using dist::ReduceOp;
  const auto expect_refused = [&](const dist::DistributedOptimizerOptions& options, std::string_view text) {
    expect_error([&] { dist::DistributedOptimizer(sgd, world, options); }, text);
  };
  expect_refused({.op = ReduceOp::max}, "must be avg or sum");
  expect_refused({.gradient_predivide_factor = 0}, "must be positive");
  expect_refused({.op = ReduceOp::sum, .gradient_predivide_factor = 2}, "must be 1 unless op is avg");
  expect_refused({.first_bucket_cap_mb = -1}, "first_bucket_cap_mb is -1");
  expect_error([&] { dist::DataParallel(net, world, {.bucket_cap_mb = -1}); }, "bucket_cap_mb is -1");
  expect_error([&] { dist::broadcast_optimizer_state(sgd, world, 1); }, "root_rank is 1");
}

}  // namespace
}  // namespace wick::test
