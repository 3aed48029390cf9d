// What a data-parallel step asks of the GPU beyond a lone one, as the emulator counts it.
#include "tests/cuda_emulator/emulator.h"
#include "tests/dist/replicas.h"
#include "wick/ops/loss.h"

namespace wick::test {
namespace {

using Counted = JobSuite;
INSTANTIATE_TEST_SUITE_P(, Counted, testing::ValuesIn(jobs({}, {2})), testing::PrintToStringParamName());

TEST_P(Counted, ASteadyStepAddsCollectivesButNoCopyOrWait) {
  // Without the cache, freeing any tensor waits.
  if (std::getenv("RANK") != nullptr) unsetenv("WICK_NO_CACHE");
  launch([](dist::World& world) {
    Net net(world, true);
    const Samples samples = part_of(world, 0, world.rank());
    const auto steady_pass = [&](const std::function<Tensor(const Tensor&)>& forward) {
      // The first pass lays out the buckets, and the second compares the weights.
      for (int i = 0; i < 3; ++i) {
        emulator::reset_counters();
        net.zero_grad();
        cross_entropy(forward(samples.x), samples.y).backward();
      }
      return emulator::counters();
    };
    const emulator::Counters lone = steady_pass([&](const Tensor& x) { return net.forward(x); });
    const auto expect_extra = [&](const emulator::Counters& counted, int64_t collectives, int64_t kernels) {
      EXPECT_EQ(counted.library_calls - lone.library_calls, collectives);
      EXPECT_EQ(counted.kernel_launches - lone.kernel_launches, kernels);
      EXPECT_EQ(counted.host_synchronisations, 0);
      EXPECT_EQ(counted.device_allocations, 0);
      EXPECT_EQ(counted.bytes_to_host + counted.bytes_to_device + counted.bytes_within_device, 0);
    };
    expect_extra(steady_pass(dist::DataParallel(net, dist::World(world.device()))), 0, 0);

    // The buffers and the one bucket; a kernel sets the flags, and another divides the sum.
    const dist::DataParallel model(net, world);
    expect_extra(steady_pass(model), 2, 2);
    // The layer is called twice.
    dist::convert_sync_batchnorm(net, world);
    expect_extra(steady_pass(model), 2 + 2 * 2, 2 + 2 * 3);
  });
}

}  // namespace
}  // namespace wick::test
