// Late streams, little memory and calls that fail.
#include <cublasLt.h>
#include <cuda_runtime_api.h>
#include <cudnn.h>

#include <future>

#include "tests/cuda/gpu_test.h"
#include "tests/cuda_emulator/emulator.h"
#include "wick/tensor/gpu.h"

namespace wick::test {
namespace {

constexpr int64_t mebibyte = 1 << 20;

struct Faults : GpuTest {
  emulator::Scope scope{{.streams = emulator::StreamOrder::late}};
};

/// Doubles a 3 on a side stream, while the main stream frees the 3 and makes a 7.
double read_on_a_side_stream(bool records_use) {
  const cuda::Stream side(gpu);
  const cuda::Stream main = cuda::Stream::current(gpu);
  Tensor made = full({}, 3.0, {.device = gpu});
  side.wait_stream(main);
  const Tensor doubled = [&] {
    const cuda::StreamGuard guard(side);
    return made * 2;
  }();
  if (records_use) side.record_use(made);
  made = {};
  const Tensor successor = full({}, 7.0, {.device = gpu});
  main.synchronize();
  side.synchronize();
  return doubled.item();
}

TEST_F(Faults, OnlyRecordUseKeepsMemoryForAnotherStream) {
  const int64_t before = memory_stats(gpu).allocated;
  EXPECT_EQ(read_on_a_side_stream(false), 14);
  EXPECT_EQ(read_on_a_side_stream(true), 6);
  EXPECT_EQ(memory_stats(gpu).allocated, before);
}

Tensor mebibytes(int64_t count) { return empty({count * mebibyte}, {.dtype = DType::uint8, .device = gpu}); }

TEST_F(Faults, OutOfMemoryFreesTheCacheThenSaysWhatIsHeld) {
  empty_cache(gpu);
  const MemoryStats before = memory_stats(gpu);
  emulator::configure({.capacity = before.reserved + 20 * mebibyte});
  mebibytes(12);
  EXPECT_EQ(memory_stats(gpu).reserved, before.reserved + 12 * mebibyte);
  // The second fits only once the side stream has let go of the first.
  cuda::Stream(gpu).record_use(mebibytes(14));
  Tensor kept = mebibytes(16);
  EXPECT_EQ(memory_stats(gpu).reserved, before.reserved + 16 * mebibyte);

  expect_error([] { mebibytes(6); },
               "cuda:0 is out of memory: 6.0 MiB were asked for, with 16.0 MiB in tensors and " +
                   std::to_string(before.reserved / mebibyte + 16) + ".0 MiB held");
  kept = {};
  EXPECT_EQ(mebibytes(6).slice(0, 0, 5).fill_(1).sum().item(), 5);
}

/// Leaves 20 MiB, of which a free block of a side stream takes 14.
void fill_memory_with_a_cached_block() {
  empty_cache(gpu);
  emulator::configure({.capacity = memory_stats(gpu).reserved + 20 * mebibyte});
  const cuda::StreamGuard guard{cuda::Stream(gpu)};
  mebibytes(14);
}

TEST_F(Faults, ARecordedStepThatRunsOutOfMemoryFreesTheCache) {
  int64_t needed = 1;
  auto step = capture([&](const Tensor& x) {
    const Tensor doubled = x * 2;
    const Tensor three = mebibytes(needed).slice(0, 0, 3).fill_(1).sum();
    EXPECT_EQ(cuda::is_recording_graph(), needed > 1);
    return doubled + three;
  });
  const Tensor x = ones({}, {.device = gpu});
  step(x);
  needed = 2;
  step(x);
  fill_memory_with_a_cached_block();
  needed = 12;
  EXPECT_EQ(step(x).item(), 5);
  needed = 30;
  expect_error([&] { step(x); }, "out of memory");
}

TEST_F(Faults, AThreadThatRunsOutOfMemoryWaitsForTheRecordingsEnd) {
  std::future<Tensor> made;
  bool starts_a_thread = false;
  auto step = capture([&](const Tensor& x) {
    if (starts_a_thread) {
      made = std::async(std::launch::async, mebibytes, 12);
      // Time for it to fail, if it would.
      made.wait_for(std::chrono::milliseconds(100));
    }
    return x * 2;
  });
  const Tensor x = ones({}, {.device = gpu});
  for (int i = 0; i < 2; ++i) step(x);
  fill_memory_with_a_cached_block();
  starts_a_thread = true;
  EXPECT_EQ(step(x).item(), 2);
  EXPECT_EQ(made.get().numel(), 12 * mebibyte);
}

TEST_F(Faults, AThreadThatReclaimsMemoryLeavesACaptureAlone) {
  const cuda::Stream side(gpu);
  std::promise<void> is_reclaiming;
  std::promise<void> has_forked;
  std::future<void> reclaimer;
  auto step = capture([&](const Tensor& x) {
    const cuda::Stream main = cuda::Stream::current(gpu);
    side.wait_stream(main);
    if (reclaimer.valid()) {
      has_forked.set_value();
      reclaimer.get();
    }
    main.wait_stream(side);
    return x * 2;
  });
  const Tensor x = ones({}, {.device = gpu});
  for (int i = 0; i < 2; ++i) step(x);

  const auto reclaim_late = [&] {
    side.record_use(mebibytes(1));
    emulator::before_call("cudaEventRecord", [&] {
      is_reclaiming.set_value();
      // Time for the side stream to join the capture, if that would begin.
      has_forked.get_future().wait_for(std::chrono::milliseconds(100));
    });
    memory_stats(gpu);
  };
  // Reclaiming this block is the last thing that the step's thread does before it begins to record.
  side.record_use(cuda::empty_pinned({1}));
  emulator::before_call("cudaEventRecord", [&] {
    reclaimer = std::async(std::launch::async, reclaim_late);
    is_reclaiming.get_future().wait();
  });
  EXPECT_EQ(step(x).item(), 2);
}

TEST_F(Faults, AConvolutionSettlesForASmallerWorkspace) {
  emulator::configure({.plan_only = true});
  const auto images = [](const Shape& shape) {
    return empty(shape, {.device = gpu}).contiguous(MemoryFormat::channels_last);
  };
  const Tensor x = images({65, 3, 224, 224});
  const Tensor weight = images({64, 3, 7, 7});
  const auto peak_of_a_call = [&] {
    empty_cache(gpu);
    reset_peak_memory_stats(gpu);
    const Tensor y = conv2d(x, weight, {}, {.stride = 2, .padding = 3});
    return memory_stats(gpu).peak_reserved;
  };
  peak_of_a_call();
  const int64_t at_ease = peak_of_a_call();
  emulator::configure({.capacity = at_ease - 4 * mebibyte, .plan_only = true});
  EXPECT_LT(peak_of_a_call(), at_ease);
}

TEST_F(Faults, AHostThatRunsAheadWaitsBeforeItPinsEverMoreMemory) {
  emulator::configure({.plan_only = true});
  const Tensor target = mebibytes(600);
  std::vector<Tensor> sources;
  for (int i = 0; i < 2; ++i) {
    sources.push_back(cuda::empty_pinned(target.shape(), DType::uint8));
    cuda::copy_async(target, sources.back());
  }
  sources.clear();
  emulator::reset_counters();
  cuda::empty_pinned(target.shape(), DType::uint8);
  EXPECT_EQ(emulator::counters().pinned_allocations, 0);
}

TEST_F(Faults, AProductThatItsAlgorithmTurnsDownIsComputedPlainly) {
  const Tensor x = randn({3, 13});
  const Tensor weight = randn({11, 13});
  for (const Tensor& bias : {randn({11}), Tensor()}) {
    emulator::fail_call("cublasLtMatmul", 1, CUBLAS_STATUS_NOT_SUPPORTED);
    expect_close(linear(x.to(gpu), weight.to(gpu), bias.defined() ? bias.to(gpu) : bias),
                 linear(x, weight, bias));
  }
}

TEST_F(Faults, AWeightsRoundedCopyIsNotTrustedAfterAGraphThatNeverRan) {
  const Autocast autocast;
  const Tensor x = ones({1, 1}, {.device = gpu});
  const Tensor weight = full({1, 1}, 3.0, {.device = gpu, .requires_grad = true});
  optim::SGD sgd({weight}, {.lr = 1});
  auto step = capture([&](const Tensor& input) {
    sgd.zero_grad();
    matmul(input, weight).sum().backward();
    sgd.step();
  });
  step(x);
  weight.detach().fill_(7);
  emulator::fail_call("cudaGraphLaunch");
  expect_error([&] { step(x); }, "graph launch");
  EXPECT_EQ(matmul(x, weight).item(), 7);
}

/// Captured steps at a batch size that no test has planned for, and a timed copy to a second GPU.
struct Workload {
  Workload() {
    cuda::settings().conv_tf32 = false;
    model.load_state_dict(on_cpu.state_dict());
    model.to(gpu);
  }

  double expected_loss() {
    const auto [x, y] = tiny_batch(0, Device::cpu(), batch_size);
    return cross_entropy(on_cpu(x), y).item();
  }

  double run() {
    const cuda::Event start(cuda::Stream::current(gpu));
    const auto [x, y] = tiny_batch(0, gpu, batch_size);
    Tensor loss;
    for (int i = 0; i < 3; ++i) loss = step(x, y);
    start.elapsed_time(cuda::Event(cuda::Stream::current(gpu)));
    synchronize(gpu);
    return loss.to(Device::cuda(1)).item();
  }

  int64_t batch_size = 5;
  nn::Sequential on_cpu = tiny_net(true, 0);
  nn::Sequential model = tiny_net(true, 0);
  /// At this rate only a gradient that is not finite changes the weights.
  optim::Adam adam{model.parameters(), {.lr = 0}};
  Step step = capture([this](const Tensor& x, const Tensor& y) { return train_step(model, adam, x, y); });
};

/// Makes each call of `function` fail for which `fails()` holds, until the test ends.
void fail_calls(const char* function, int status, const std::function<bool()>& fails) {
  emulator::before_call(function, [=] {
    if (fails()) emulator::fail_call(function, 1, status);
    fail_calls(function, status, fails);
  });
}

TEST_F(Faults, AConvolutionThatFailsWhileItIsRecordedTakesAnotherPlanOrIsAnError) {
  Workload workload;
  int failures_left = 1;
  fail_calls("cudnnBackendExecute", CUDNN_STATUS_EXECUTION_FAILED,
             [&] { return cuda::is_recording_graph() && failures_left-- > 0; });
  EXPECT_NEAR(workload.run(), workload.expected_loss(), 1e-5);
  EXPECT_LT(failures_left, 0);

  failures_left = 1000;
  expect_error([&] { workload.run(); }, "cuDNN reports CUDNN_STATUS_EXECUTION_FAILED");
  failures_left = 0;
  EXPECT_NEAR(workload.run(), workload.expected_loss(), 1e-5);
}

TEST_F(Faults, AConvolutionWithoutAPlanGivesTheLastEnginesReason) {
  // Three tensors, the window, the operation, the graph and the heuristic come before the engines.
  int calls = 0;
  fail_calls("cudnnBackendFinalize", CUDNN_STATUS_NOT_SUPPORTED_ARCH_MISMATCH, [&] { return ++calls > 7; });
  expect_error([] { conv2d(zeros({1, 4, 3, 23}, {.device = gpu}), zeros({4, 4, 3, 3}, {.device = gpu})); },
               "and weight [4, 4, 3, 3]: CUDNN_STATUS_NOT_SUPPORTED_ARCH_MISMATCH");
}

TEST_F(Faults, EveryFailedCallIsAnErrorAfterWhichTrainingGoesOn) {
  Workload workload;
  const auto expect_survived = [&](const std::string& call, int64_t nth, std::string_view reporter) {
    SCOPED_TRACE(call + " " + std::to_string(nth));
    emulator::fail_call(call, nth, call.starts_with("cuda") ? cudaErrorUnknown : 0);
    expect_error([&] { workload.run(); }, reporter);
    EXPECT_NEAR(workload.run(), workload.expected_loss(), 1e-5);
  };
  for (const char* call : {"cudnnBackendCreateDescriptor", "cudnnBackendSetAttribute", "cudnnBackendFinalize",
                           "cudnnBackendGetAttribute", "cublasLtMatmulAlgoGetHeuristic"}) {
    ++workload.batch_size;
    expect_survived(call, 1, call[2] == 'd' ? "cuDNN reports" : "cuBLASLt reports");
  }

  // After a batch of another size, a run starts with a plain step and records the next.
  const auto expect_survived_afresh = [&](const std::string& call, int64_t nth, std::string_view reporter) {
    workload.step(tiny_batch(0, gpu)[0], tiny_batch(0, gpu)[1]);
    expect_survived(call, nth, reporter);
  };
  for (const char* call :
       {"cudaSetDevice", "cudaMemcpyAsync", "cudaMemcpyPeerAsync", "cudaEventCreateWithFlags",
        "cudaEventRecord", "cudaEventQuery", "cudaEventSynchronize", "cudaEventElapsedTime",
        "cudaStreamWaitEvent", "cudaStreamSynchronize", "cudaStreamBeginCapture", "cudaStreamIsCapturing",
        "cudaGraphGetNodes", "cudaGraphInstantiate", "cudaGraphExecUpdate", "cudaGraphLaunch"}) {
    expect_survived_afresh(call, 1, "CUDA reports cudaErrorUnknown");
  }
  // An allocation is tried twice, so its second call fails too.
  workload.step(tiny_batch(0, gpu)[0], tiny_batch(0, gpu)[1]);
  emulator::before_call("cudaMalloc", [] {
    emulator::before_call("cudaMalloc", [] { emulator::fail_call("cudaMalloc", 1, cudaErrorUnknown); });
  });
  expect_survived("cudaMalloc", 1, "CUDA reports cudaErrorUnknown");
  // The later ones fail while the step is being recorded or launched.
  for (const int64_t nth : {1, 12, 30}) expect_survived_afresh("cudaLaunchKernelEx", nth, "CUDA reports");
  expect_survived_afresh("cudaGraphLaunch", 2, "graph launch: CUDA reports");
  for (const int64_t nth : {1, 4}) {
    expect_survived_afresh("cudnnSetStream", nth, "cuDNN reports");
    expect_survived_afresh("cublasLtMatmul", nth, "cuBLASLt reports");
  }
}

}  // namespace
}  // namespace wick::test
