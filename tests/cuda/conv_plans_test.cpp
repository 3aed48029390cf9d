// Choosing, keeping and replacing the plans of convolutions. Each test has shapes of its own, since a process
// plans a problem only once.
#include <cudnn.h>
#include <gmock/gmock.h>

#include "tests/cuda/event_log.h"
#include "tests/cuda/gpu_test.h"
#include "tests/cuda_emulator/emulator.h"
#include "tests/support/files.h"
#include "tests/support/variable.h"
#include "wick/ops/cuda/conv_search.h"

namespace wick::test {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

Tensor images(const Shape& shape) { return randn(shape).contiguous(MemoryFormat::channels_last); }

struct ConvPlans : GpuTest {
  ConvPlans() { cuda::settings() = {.conv_tf32 = false}; }

  /// The names of the kernels and library calls that `work` queues, and "wait" for each wait of the host.
  std::vector<std::string> calls_of(const std::function<void()>& work) const {
    write_file(dir / "log", "");
    {
      const Variable log("CUDA_EMULATOR_LOG", dir / "log");
      work();
    }
    std::vector<std::string> names;
    for (const LoggedEvent& event : read_events(dir / "log")) {
      if (event.kind == "kernel" || event.kind == "library") names.push_back(event.name);
      if (event.kind == "wait") names.push_back(event.kind);
    }
    return names;
  }

  TempDir dir;
  emulator::Scope scope;
};

constexpr const char* execute = "cudnnBackendExecute";

TEST_F(ConvPlans, AreTimedOnceBehindADelayAndNeverInTheDeterministicMode) {
  emulator::configure({.plan_only = true});
  const Tensor x = images({4, 32, 17, 19}).to(gpu);
  const Tensor weight = images({32, 32, 3, 3}).to(gpu);
  const auto convolve = [&] {
    emulator::reset_counters();
    conv2d(x, weight);
  };
  cuda::settings() = {.deterministic = true};
  for (const int64_t planned : {1, 0}) {
    EXPECT_THAT(calls_of(convolve), ElementsAre(execute));
    EXPECT_EQ(emulator::counters().convolutions_planned, planned);
  }

  cuda::settings() = {};
  const std::vector<std::string> timed = calls_of(convolve);
  ASSERT_GT(std::ranges::count(timed, "wait"), 4);
  EXPECT_THAT(std::vector(timed.begin(), timed.begin() + 6),
              ElementsAre(execute, HasSubstr("delay"), execute, execute, execute, "wait"));
  EXPECT_EQ(emulator::counters().convolutions_planned, 1);
  EXPECT_THAT(calls_of(convolve), ElementsAre(execute));
  EXPECT_EQ(emulator::counters().convolutions_planned, 0);
}

TEST_F(ConvPlans, AreKeptForTheNextRun) {
  emulator::configure({.plan_only = true});
  const Variable file("WICK_PLAN_CACHE", dir / "new/plans");
  const Window window{.in = 34, .out = 32, .kernel = 3, .stride = 1, .padding = 0, .dilation = 1};
  cuda::ConvProblem problem{
      ConvPass::forward, {8, 3, 32, 1, window, window}, DType::float32, 32, false, true, false};
  const cuda::ConvTensors tensors{images({8, 3, 34, 34}).to(gpu), images({32, 3, 3, 3}).to(gpu),
                                  images({8, 32, 32, 32}).to(gpu)};
  const auto choice = [&](bool is_timed) {
    const cuda::Cudnn cudnn("test", gpu);
    emulator::reset_counters();
    const cuda::ConvAlgorithm algorithm =
        cuda::choose_algorithm(cudnn, problem, tensors, cuda::PlanCache(gpu));
    EXPECT_EQ(emulator::counters().library_calls > 0, is_timed);
    return std::pair(algorithm.allocate_scratch(tensors).tensors.x.size(1), algorithm.plan().position());
  };
  const auto timed = choice(true);
  EXPECT_EQ(timed.first, 4);
  EXPECT_EQ(choice(false), timed);

  const std::string line = read_file(dir / "new/plans");
  const std::string key = line.substr(0, line.rfind('\t') + 1);
  for (const std::string& damaged :
       {key + "9 0\n", key + "0 9999\n", key + "0 -1\n", key + "\n", "Other " + line}) {
    write_file(dir / "new/plans", damaged);
    EXPECT_EQ(choice(true), timed) << damaged;
    EXPECT_EQ(choice(false), timed) << damaged;
  }
  problem.allow_tf32 = false;
  choice(true);

  const cuda::PlanCache read_once(gpu);
  write_file(dir / "new/plans", "");
  EXPECT_TRUE(read_once.find(problem));
}

/// The result, and the gradients after two passes, the second of which adds.
std::vector<Tensor> two_passes(const Tensor& given_x, const Tensor& given_weight, Device device) {
  const Tensor x = given_x.to(device).detach().requires_grad_();
  const Tensor weight = given_weight.to(device).detach().requires_grad_();
  const Tensor y = conv2d(x, weight, {}, {.padding = 1});
  for (int pass = 0; pass < 2; ++pass) y.backward(y.detach(), {.retain_graph = true});
  return {y, x.grad(), weight.grad()};
}

void expect_as_on_the_cpu(const Tensor& x, const Tensor& weight) {
  const std::vector<Tensor> expected = two_passes(x, weight, Device::cpu());
  const std::vector<Tensor> actual = two_passes(x, weight, gpu);
  for (size_t i = 0; i < actual.size(); ++i) expect_close(actual[i], expected[i]);
}

TEST_F(ConvPlans, PadThreeChannelsWhereThatIsFaster) {
  const Tensor x = images({2, 3, 36, 36});
  const Tensor weight = images({64, 3, 3, 3});
  expect_as_on_the_cpu(x, weight);
  const Tensor x_there = x.to(gpu);
  const Tensor weight_there = weight.to(gpu);
  EXPECT_THAT(calls_of([&] { conv2d(x_there, weight_there, {}, {.padding = 1}); }),
              ElementsAre(HasSubstr("pad_channels"), HasSubstr("pad_channels"), execute));
}

// A transform would be the fastest here, and miss the tolerance.
TEST_F(ConvPlans, AddApartWhereThatIsFasterAndNeverTransform) {
  const Tensor x = images({2, 32, 16, 16});
  const Tensor weight = images({32, 32, 3, 3});
  expect_as_on_the_cpu(x, weight);
  const Tensor leaf = x.to(gpu).requires_grad_();
  const Tensor y = conv2d(leaf, weight.to(gpu), {}, {.padding = 1});
  y.backward(y.detach(), {.retain_graph = true});
  EXPECT_THAT(calls_of([&] { y.backward(y.detach()); }), ElementsAre(execute, HasSubstr("map_")));
}

TEST_F(ConvPlans, AreReplacedIfTheyFailToRun) {
  for (const int status : {CUDNN_STATUS_NOT_SUPPORTED, CUDNN_STATUS_EXECUTION_FAILED}) {
    for (const int64_t pass : {1, 2, 3}) {
      emulator::fail_call(execute, pass, status);
      expect_as_on_the_cpu(images({1, 4, 5, 11}), images({4, 4, 3, 3}));
    }
  }
  emulator::fail_call(execute, 4, CUDNN_STATUS_NOT_SUPPORTED);
  expect_as_on_the_cpu(images({1, 4, 5, 11}), images({4, 4, 3, 3}));
  // This one may have added part of its result.
  emulator::fail_call(execute, 4, CUDNN_STATUS_EXECUTION_FAILED);
  expect_error([] { two_passes(images({1, 4, 5, 11}), images({4, 4, 3, 3}), gpu); },
               "cuDNN reports CUDNN_STATUS_EXECUTION_FAILED");
}

TEST_F(ConvPlans, AreBuiltDuringACapture) {
  const Tensor x = images({3, 4, 13, 5});
  const Tensor weight = images({4, 4, 3, 3});
  const Tensor matrix = randn({7, 3});
  int64_t rows = 0;
  const auto step = [&](const Tensor& input, const Tensor& filters, const Tensor& last) {
    return linear(conv2d(input.slice(0, 0, rows), filters), last);
  };
  auto captured = capture(step);
  emulator::reset_counters();
  for (rows = 1; rows <= 3; ++rows)
    expect_close(captured(x.to(gpu), weight.to(gpu), matrix.to(gpu)), step(x, weight, matrix));
  EXPECT_EQ(emulator::counters().graph_launches, 2);
}

TEST_F(ConvPlans, RunBothGradientsAtOnceInAGraph) {
  emulator::configure({.plan_only = true});
  cuda::settings().deterministic = true;
  const Tensor x = images({8, 32, 16, 18}).to(gpu).requires_grad_();
  const Tensor weight = images({32, 32, 3, 3}).to(gpu).requires_grad_();
  const Tensor y = conv2d(x, weight);
  const auto step = [&](const Tensor& grad) {
    for (const Tensor& leaf : {x, weight}) leaf.set_grad({});
    y.backward(grad, {.retain_graph = true});
  };
  const auto time_of = [&](auto&& work) {
    work(y.detach());
    const cuda::Event start(cuda::Stream::current(gpu));
    work(y.detach());
    return start.elapsed_time(cuda::Event(cuda::Stream::current(gpu)));
  };
  // By the emulator's clock, which counts work and not time.
  EXPECT_LT(time_of(capture(step)), 0.6 * time_of(step));
}

}  // namespace
}  // namespace wick::test
