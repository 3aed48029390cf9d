// Where gradients live, and the ways in which a pass can differ from the usual one.
#include "tests/dist/replicas.h"
#include "wick/autograd/function.h"
#include "wick/autograd/grad.h"
#include "wick/dist/data_parallel/buckets.h"
#include "wick/ops/autocast.h"
#include "wick/ops/binary.h"
#include "wick/ops/loss.h"
#include "wick/ops/matmul.h"
#include "wick/tensor/capture.h"
#include "wick/tensor/error.h"
#include "wick/tensor/gpu.h"
#include "wick/tensor/impl.h"
#include "wick/tensor/memory.h"

namespace wick::test {
namespace {

using dist::World;

using GradientReducer = JobSuite;
INSTANTIATE_TEST_SUITE_P(, GradientReducer, testing::ValuesIn(jobs({3}, {2})),
                         testing::PrintToStringParamName());

/// A wrapped model, and a lone one that is given all ranks' samples.
struct Twins {
  explicit Twins(const World& ranks, bool has_norm = false,
                 const dist::DataParallelOptions& options = tiny_buckets)
      : world(ranks), net(world, has_norm), lone(world, has_norm), model(net, world, options) {
    dist::convert_sync_batchnorm(net, world);
  }

  void zero_grad() {
    net.zero_grad();
    lone.zero_grad();
  }
  void pass(int step, std::optional<int64_t> extra_rank = {}) {
    own_loss(model, world, step, extra_rank.value_or(world.rank()) == world.rank()).backward();
    mean_loss(lone, world, step, extra_rank).backward();
  }
  void expect_step(int step, std::optional<int64_t> extra_rank = {},
                   std::source_location where = std::source_location::current()) {
    zero_grad();
    pass(step, extra_rank);
    expect_reduced(world, net, lone, where);
  }

  World world;
  Net net;
  Net lone;
  dist::DataParallel<Net> model;
};

constexpr int64_t nobody = -1;

uintptr_t address(const Tensor& tensor) { return reinterpret_cast<uintptr_t>(tensor.data_ptr()); }

TEST(Buckets, CloseAtTheirCapsAndKeepTypesApart) {
  const auto kib = [](int64_t size) { return empty({size * 256}); };
  const Tensor filters =
      empty({2, 3, 2, 2}, {.dtype = DType::float64}).contiguous(MemoryFormat::channels_last);
  const std::vector<Tensor> params{kib(1), kib(2), filters, kib(2), kib(9), empty({1}), kib(1), empty({0})};
  const dist::Buckets buckets(params, {6, 2, 3, 5, 1, 0, 7},
                              {.first_mb = 1.0 / 1024, .others_mb = 3.0 / 1024});

  std::vector<std::vector<size_t>> members;
  for (const dist::Bucket& bucket : buckets.list) members.push_back(bucket.members);
  EXPECT_EQ(members, (decltype(members){{6}, {2}, {3, 5, 1}, {0, 7}}));
  EXPECT_EQ(address(buckets.places[1]) - address(buckets.list[2].flat), 2048 + 256);
  EXPECT_EQ(buckets.places[2].strides(), filters.strides());
  EXPECT_FALSE(buckets.places[4].defined());
  EXPECT_EQ(buckets.list[3].flat.numel(), 256 + buckets.flags.numel());
}

TEST_P(GradientReducer, KernelsWriteStraightIntoBucketsInTheOrderOfReadiness) {
  launch([](World& world) {
    Net net(world, true);
    const auto [x, y] = part_of(world, 0, world.rank());
    struct Cost {
      uint64_t tensors;
      int64_t bytes_kept;
    };
    const auto cost_of_pass = [&, &x = x, &y = y](bool autocast) {
      const Autocast scope(autocast);
      net.zero_grad();
      const int64_t bytes = memory_stats(world.device()).allocated;
      const uint64_t first = impl(empty({0})).storage->serial;
      cross_entropy(net.forward(x), y).backward();
      return Cost{impl(empty({0})).storage->serial - first, memory_stats(world.device()).allocated - bytes};
    };
    const auto steady_cost = [&](bool autocast) {
      cost_of_pass(autocast);
      // The engine's own thread must not be counted.
      const dist::NoSync no_sync;
      return cost_of_pass(autocast);
    };
    const Cost plain[] = {steady_cost(false), steady_cost(true)};
    const dist::DataParallel model(net, world);
    for (const bool autocast : {false, true}) {
      // Each gradient is one tensor either way, so one that was copied in would be one more.
      const Cost bucketed = steady_cost(autocast);
      EXPECT_EQ(bucketed.tensors, plain[autocast].tensors);
      EXPECT_GT(plain[autocast].bytes_kept, 0);
      EXPECT_EQ(bucketed.bytes_kept, 0);
    }

    std::vector<std::pair<Tensor, uintptr_t>> written;
    for (const Tensor& param : net.parameters()) {
      param.register_post_accumulate_grad_hook(
          [&](const Tensor& leaf) { written.emplace_back(leaf, address(leaf.grad())); });
    }
    cost_of_pass(false);
    ASSERT_EQ(written.size(), net.parameters().size());
    uintptr_t next = written.front().second;
    for (const auto& [param, place] : written) {
      EXPECT_EQ(place, next);
      EXPECT_EQ(place % 256, 0);
      EXPECT_EQ(address(param.grad()), place);
      EXPECT_EQ(param.grad().strides(), param.strides());
      next += (param.numel() * element_size(param.dtype()) + 255) / 256 * 256;
    }
  });
}

TEST_P(GradientReducer, ParametersMayBeUnusedOnSomeRanksOrAll) {
  launch([](World& world) {
    for (const bool has_norm : {false, true}) {
      for (const auto first : {std::optional<int64_t>(), std::optional<int64_t>(1), std::optional(nobody)}) {
        Twins twins(world, has_norm);
        twins.expect_step(0, first);
        twins.expect_step(1, 0);
        twins.expect_step(2, nobody);
        EXPECT_FALSE(twins.net.extra.weight().grad().defined());
        twins.expect_step(3);
      }
    }

    Twins twins(world);
    twins.expect_step(0);
    twins.net.extra.bias().grad().fill_(world.rank());
    const Tensor before = twins.net.extra.weight().grad().clone();
    twins.pass(1, nobody);
    expect_all_same(gradients(twins.net.extra), {{"weight", before}, {"bias", full({4}, world.rank())}});

    twins.expect_step(2);
    twins.pass(3, 1);
    expect_reduced(world, twins.net, twins.lone);
  });
}

TEST_P(GradientReducer, PassesAccumulate) {
  launch([](World& world) {
    Twins twins(world);
    for (int round = 0; round < 2; ++round) {
      twins.zero_grad();
      {
        const dist::NoSync no_sync;
        twins.pass(0, 1);
        EXPECT_EQ(twins.net.extra.weight().grad().defined(), world.rank() == 1);
      }
      twins.pass(1, nobody);
      expect_reduced(world, twins.net, twins.lone);
      twins.pass(2);
      expect_reduced(world, twins.net, twins.lone);
    }

    // Neither a new pass nor autograd::grad, which is local, changes a gradient that the user still holds.
    const StateDict held = gradients(twins.net);
    const StateDict expected = gradients(twins.lone);
    if (world.rank() == 1) {
      const auto [x, y] = part_of(world, 0, 1);
      expect_close(autograd::grad(cross_entropy(twins.net.forward(x), y), {twins.net.stem.weight()})[0],
                   autograd::grad(cross_entropy(twins.lone.forward(x), y), {twins.lone.stem.weight()})[0]);
    }
    twins.expect_step(3);
    expect_all_close(held, expected);
  });
}

TEST_P(GradientReducer, ParametersMayBeFrozenThawedAndMoved) {
  launch([](World& world) {
    Twins twins(world);
    for (int step = 0; const bool is_thawed : {false, true, false}) {
      for (Net* net : {&twins.net, &twins.lone}) net->stem.requires_grad_(is_thawed);
      twins.expect_step(step++);
      EXPECT_EQ(twins.net.stem.weight().grad().defined(), is_thawed);
    }
    for (Net* net : {&twins.net, &twins.lone}) {
      net->to(DType::bfloat16);
      net->to(*reals(world).dtype);
    }
    twins.expect_step(3);
  });
}

TEST_P(GradientReducer, FreezingMidwayThroughAnAccumulationIsRefused) {
  launch([](World& world) {
    Twins twins(world);
    twins.expect_step(0);
    {
      const dist::NoSync no_sync;
      twins.pass(1);
    }
    for (Net* net : {&twins.net, &twins.lone}) net->stem.requires_grad_(false);
    expect_error([&] { twins.pass(2); }, "stem.weight is frozen, but has a gradient that was never reduced");
    twins.expect_step(3);

    // A gradient that has been reduced may stay.
    for (Net* net : {&twins.net, &twins.lone}) net->block.requires_grad_(false);
    twins.pass(4);
    expect_reduced(world, twins.net, twins.lone);
  });
}

TEST_P(GradientReducer, ASumThatOutlastsAStepCountsOnce) {
  launch([](World& world) {
    const Tensor weight = zeros({1}, reals(world)).requires_grad_();
    optim::SGD sgd({weight});
    dist::DistributedOptimizer optimizer(sgd, world, {.op = dist::ReduceOp::sum});
    for (int64_t passes = 1; passes <= 3; ++passes) {
      weight.sum().backward();
      EXPECT_EQ(weight.grad().item(), passes * world.size());
      optimizer.step();
    }
  });
}

/// Types differ, one weight is tied to another's transpose, and one has no elements.
struct Motley : nn::Module {
  explicit Motley(Device device) { to(device); }
  Tensor forward(const Tensor& x) {
    return (matmul(linear(x, tied), tied) + matmul(x, matmul(tied, tied)) + x * half).sum() + none.sum();
  }

  Tensor tied = add_parameter("tied", tensor({1.0, 2.0, 3.0, 4.0}).reshape({2, 2}));
  Tensor alias = add_parameter("alias", tied);
  Tensor half = add_parameter("half", ones({2}, {.dtype = DType::bfloat16}));
  Tensor none = add_parameter("none", ones({0}));
};

TEST_P(GradientReducer, ParametersMayBeSharedHookedAndOfSeveralTypes) {
  launch([](World& world) {
    Motley net(world.device());
    Motley lone(world.device());
    dist::DataParallel model(net, world);
    for (int step = 0; step < 3; ++step) {
      for (Motley* each : {&net, &lone}) {
        each->zero_grad();
        if (step == 2) each->tied.register_hook([](const Tensor& grad) { return grad * 2; });
      }
      model(full({1, 2}, 2.0 * world.rank(), {.device = world.device()})).backward();
      lone.forward(full({1, 2}, world.size() - 1.0, {.device = world.device()})).backward();
      // The loss is linear in x, whose mean over the ranks the lone model has.
      expect_reduced(world, net, lone);
    }
  });
}

TEST_P(GradientReducer, APassMayThrow) {
  launch([](World& world) {
    Twins twins(world, true);
    const HookHandle hook =
        twins.net.block.weight().register_hook([](const Tensor&) -> Tensor { throw Error("hook: gave up"); });
    expect_error([&] { twins.pass(0); }, "gave up");
    hook.remove();
    twins.expect_step(1);

    // A rank that throws alone and leaves ends the others' passes. On a GPU they hear of it at their next
    // wait.
    if (!world.device().is_cpu()) return;
    if (world.rank() == 1) {
      twins.net.block.weight().register_hook(
          [](const Tensor&) -> Tensor { throw Error("hook: rank 1 gave up"); });
    }
    expect_error([&] { twins.pass(2); }, "rank 1");
  });
}

TEST_P(GradientReducer, OnePassMayCrossTwoWrappers) {
  launch([](World& world) {
    Net net(world, false);
    Net lone(world, false);
    const dist::DataParallel first(net.stem, world, tiny_buckets);
    const dist::DataParallel second(net.head, world, tiny_buckets);
    optim::SGD sgd({net.extra.weight(), net.extra.bias(), net.block.weight()});
    const dist::DistributedOptimizer third(sgd, world, {.bucket_cap_mb = 0, .first_bucket_cap_mb = 0});
    const auto [x, y] = part_of(world, 0, world.rank());
    cross_entropy(net.forward(x, world.rank() == 1), y).backward();
    mean_loss(lone, world, 0, 1).backward();
    expect_reduced(world, net, lone);
  });
}

/// `layer(x)`, which keeps no graph, but runs again inside the backward pass.
Tensor recomputed(nn::Layer& layer, const Tensor& x) {
  return autograd::record("recomputed", layer(x).detach(), {x}, {x}, [&layer](autograd::Backward& b) {
    const EnableGrad recording;
    const Tensor input = b.saved(0).detach().requires_grad_();
    layer(input).backward(b.grad());
    b.set(0, input.grad());
  });
}

TEST_P(GradientReducer, APassMayRunInsideAnother) {
  launch([](World& world) {
    Twins twins(world);
    const auto features = [](Net& net, const Tensor& x) { return net.block(net.stem(x)).mean({2, 3}); };
    const auto [x, y] = part_of(world, 0, world.rank());
    const auto [all_x, all_y] = joined(world, 0);
    Net& net = twins.net;
    cross_entropy(net.head(recomputed(net.extra, features(net, x))), y).backward();
    cross_entropy(twins.lone.head(twins.lone.extra(features(twins.lone, all_x))), all_y).backward();
    expect_reduced(world, net, twins.lone);

    const Tensor early = recomputed(net.head, features(net, x));
    expect_error([&] { early.sum().backward(); }, "reaches head.");
  });
}

TEST_P(GradientReducer, CapturedStepsFollowNoSyncAndUnusedParameters) {
  launch([](World& world) {
    Twins twins(world);
    int graphs = 0;
    auto pass = capture([&](const Tensor& x, const Tensor& y) {
      if (cuda::is_recording_graph()) ++graphs;
      cross_entropy(twins.model(x, false), y).backward();
    });
    // Long enough for graphs on each side of the change, and again after the gradients were dropped.
    for (int round = 0; round < 2; ++round) {
      twins.zero_grad();
      for (int step = 0; step < 8; ++step) {
        const dist::NoSync no_sync(step < 4);
        const auto [x, y] = part_of(world, step, world.rank());
        pass(x, y);
        mean_loss(twins.lone, world, step, nobody).backward();
      }
      expect_reduced(world, twins.net, twins.lone);
    }
    // A plain run begins each half of a round, and one more follows the making of the buckets.
    EXPECT_EQ(graphs, world.device().is_cpu() ? 0 : 11);
  });
}

TEST_P(GradientReducer, ACapturedStepLearnsThatAnotherRankHasBegunToUseAParameter) {
  launch([](World& world) {
    Twins twins(world);
    bool uses_extra = false;
    auto pass = capture(
        [&](const Tensor& x, const Tensor& y) { cross_entropy(twins.model(x, uses_extra), y).backward(); });
    for (int step = 0; step < 5; ++step) {
      twins.zero_grad();
      uses_extra = step == 3 && world.rank() == 1;
      const auto [x, y] = part_of(world, step, world.rank());
      pass(x, y);
      EXPECT_EQ(twins.net.extra.parameters().front().grad().defined(), step == 3) << step;
    }
  });
}

}  // namespace
}  // namespace wick::test
