#include "tests/dist/replicas.h"
#include "wick/nn/checkpoint.h"
#include "wick/ops/loss.h"

namespace wick::test {
namespace {

using CheckpointedReplicas = JobSuite;
INSTANTIATE_TEST_SUITE_P(, CheckpointedReplicas, testing::ValuesIn(jobs({2}, {2})),
                         testing::PrintToStringParamName());

TEST_P(CheckpointedReplicas, HaveThePlainGradientsAndStatistics) {
  launch([](dist::World& world) {
    const auto play = [&](bool is_checkpointed) {
      Net net(world, true);
      dist::convert_sync_batchnorm(net, world);
      const dist::DataParallel model(net, world, tiny_buckets);
      // One rank leaves a layer out, so the two reach the second run at different places in their passes.
      const auto forward = [&](const Tensor& x) { return net.forward(x, world.rank() == 0); };
      for (int64_t step = 0; step < 2; ++step) {
        const auto [x, y] = part_of(world, step, world.rank());
        net.zero_grad();
        cross_entropy(is_checkpointed ? nn::checkpoint(forward, x) : forward(x), y).backward();
      }
      StateDict left = net.state_dict();
      for (const auto& [name, grad] : gradients(net)) left.set(name + " gradient", grad.clone());
      return left;
    };
    const StateDict expected = play(false);
    const StateDict actual = play(true);
    expect_all_close(actual, expected);
    expect_same_on_all_ranks(world, actual);
  });
}

}  // namespace
}  // namespace wick::test
