// Synchronised batch norm against the ordinary layer on the joined batch, which is itself held to PyTorch.
#include <numeric>

#include "tests/dist/replicas.h"
#include "tests/support/fixture.h"
#include "wick/nn/activation.h"
#include "wick/nn/sequential.h"
#include "wick/ops/binary.h"

namespace wick::test {
namespace {

using dist::World;

using SyncBatchNorm = JobSuite;
INSTANTIATE_TEST_SUITE_P(, SyncBatchNorm, testing::ValuesIn(jobs({3}, {3})),
                         testing::PrintToStringParamName());

/// Rank r has `sizes[r]` of the samples in `values`, which are float64 on the CPU, as the lone layer is.
void expect_as_joined(const World& world, const std::vector<int64_t>& sizes, const Tensor& values,
                      DType dtype) {
  const int64_t first = std::accumulate(sizes.begin(), sizes.begin() + world.rank(), int64_t{0});
  const auto rows = [&](const Tensor& whole) { return whole.slice(0, first, first + sizes[world.rank()]); };
  const auto mine = [&](const Tensor& whole) { return rows(whole.detach()).to(dtype).to(world.device()); };
  const Tensor x = values.clone().requires_grad_();
  const Tensor residual = pattern(x.shape(), 2).requires_grad_();
  const Tensor upstream = pattern(x.shape(), 3);
  nn::BatchNorm1d lone(x.size(1));
  lone.to(DType::float64);
  const Tensor expected = lone(x, residual, Activation::relu);
  expected.backward(upstream);

  nn::BatchNorm1d layer(x.size(1));
  layer.to(world.device());
  dist::convert_sync_batchnorm(layer, world);
  const Tensor own_x = mine(x).requires_grad_();
  const Tensor own_residual = mine(residual).requires_grad_();
  const Tensor y = layer(own_x, own_residual, Activation::relu);
  y.backward(mine(upstream));
  for (const auto& [name, grad] : gradients(layer)) world.all_reduce(grad);

  expect_close(y, rows(expected));
  expect_close(own_x.grad(), rows(x.grad()));
  expect_close(own_residual.grad(), rows(residual.grad()));
  expect_all_close(gradients(layer), gradients(lone));
  expect_all_close(layer.state_dict(), lone.state_dict());
  expect_same_on_all_ranks(world, layer.state_dict());
}

TEST_P(SyncBatchNorm, PartsMayBeOfAnySize) {
  launch([](World& world) {
    for (const DType dtype : {DType::float32, DType::bfloat16}) {
      expect_as_joined(world, {5, 1, 2}, pattern({8, 5, 3}, 1), dtype);
      expect_as_joined(world, {0, 1, 6}, pattern({7, 11}, 1), dtype);
      expect_as_joined(world, {1, 1, 1}, pattern({3, 2}, 1), dtype);
    }

    // In float32, a mean of squares would lose all of this variance.
    nn::BatchNorm1d layer(1, {.momentum = 1});
    layer.to(world.device());
    dist::convert_sync_batchnorm(layer, world);
    layer(tensor({-1.0, 1.0}, {.device = world.device()}).reshape({2, 1}) + (100'000 + world.rank()));
    expect_close(layer.running_var(), tensor({2.0}));

    const Tensor one_in_all = ones({world.rank() == 0 ? 1 : 0, 1}, {.device = world.device()});
    if (world.device().is_cpu()) {
      expect_error([&] { layer(one_in_all); }, "other ranks, has 1 value in each channel");
    } else {
      layer(one_in_all);
    }
    expect_close(layer.running_var(), tensor({2.0}));
  });
}

TEST_P(SyncBatchNorm, ConvertsInPlaceAndEvaluatesAlone) {
  launch([](World& world) {
    nn::Sequential net(nn::Sequential(nn::BatchNorm1d(1, {.track_running_stats = false}), nn::ReLU()));
    net.to(world.device());
    const StateDict before = net.state_dict();
    dist::convert_sync_batchnorm(net, world);
    expect_all_same(net.state_dict(), before);

    const Tensor x = tensor({0.0, 1.0}, {.device = world.device()}).reshape({2, 1});
    EXPECT_EQ(net(x + 10 * world.rank()).min().item() > 1, world.rank() == 2);
    net.eval();
    for (int64_t uneven = 0; uneven < world.rank(); ++uneven) EXPECT_NEAR(net(x).max().item(), 1, 1e-4);
  });
}

TEST_P(SyncBatchNorm, BucketsKeepTheirPlaceAmongItsCollectives) {
  launch([](World& world) {
    // The extra layer's gradient comes before the batch norm's collective or after it.
    const auto pass = [&](Net& net, bool is_ahead) {
      net.zero_grad();
      Tensor y = net.stem(part_of(world, 0, world.rank()).x).mean({2, 3});
      y = net.norm((is_ahead ? net.extra(y) : y).reshape({-1, 4, 1, 1})).reshape({-1, 4});
      pow(net.head(is_ahead ? y : net.extra(y)), 3).sum().backward();
    };
    Net unwrapped(world, true);
    Net net(world, true);
    Net settled(world, true);
    for (Net* each : {&unwrapped, &net, &settled}) dist::convert_sync_batchnorm(*each, world);
    const dist::DataParallel model(net, world, tiny_buckets);
    for (const int64_t odd_rank : {1, 0}) {
      for (Net* each : {&unwrapped, &net}) pass(*each, world.rank() == odd_rank);
      for (const auto& [name, grad] : gradients(unwrapped))
        world.all_reduce(grad, {.op = dist::ReduceOp::avg});
      expect_reduced(world, net, unwrapped);
    }

    const dist::DataParallel settled_model(settled, world, tiny_buckets);
    pass(settled, false);
    expect_error([&] { pass(settled, true); }, "is used ahead of more synchronised batch norms");
  });
}

}  // namespace
}  // namespace wick::test
