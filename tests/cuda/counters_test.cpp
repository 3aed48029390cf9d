// What steps ask of the runtime and of cuDNN, as the emulator counts it.
#include <latch>

#include "tests/cuda/gpu_test.h"
#include "tests/cuda_emulator/emulator.h"
#include "tests/data/counting.h"
#include "tests/train/metrics.h"
#include "wick/nn/inference.h"

namespace wick::test {
namespace {

using emulator::Counters;

Counters count(const std::function<void()>& work) {
  emulator::reset_counters();
  work();
  return emulator::counters();
}

struct Counted : GpuTest {
  /// Four steps of an ordinary loop, after four that warm it up.
  Counters steady_steps(nn::Sequential model, const Shape& sample, int64_t classes, bool is_captured) {
    const auto [images, labels] = striped_batch({18, sample[0], sample[1], sample[2]}, classes, 0);
    data::Loader batches(data::TensorDataset({images, labels}),
                         {.batch_size = 2, .shuffle = true, .device = gpu});
    model.to(gpu);
    optim::Adam adam(model.parameters());
    optim::StepLR schedule(adam, 1, 0.9);
    Step step = [&](const Tensor& x, const Tensor& y) { return train_step(model, adam, x, y); };
    if (is_captured) step = capture(step);

    training::Run run(flags(), model, adam, batches);
    run.next_epoch();
    auto batch = run.batches().begin();
    const auto four_steps = [&] {
      for (int i = 0; i < 4; ++i, ++batch) {
        const auto [x, y] = *batch;
        run.record_step(step(x, y));
        schedule.step();
      }
    };
    four_steps();
    const Counters counters = count(four_steps);
    EXPECT_EQ(counters.device_allocations, 0);
    EXPECT_EQ(counters.pinned_allocations, 0);
    EXPECT_EQ(counters.host_synchronisations, 0);
    EXPECT_EQ(counters.pageable_copies, 0);
    EXPECT_EQ(counters.bytes_to_host, 4 * sizeof(float));
    return counters;
  }

  training::Flags flags() const {
    training::Flags flags;
    flags.out = dir.path();
    flags.overwrite = true;
    return flags;
  }

  /// A run of one epoch, in which `loss_at` makes each step's loss.
  void run_steps(int64_t steps, const std::function<Tensor(int64_t step)>& loss_at) const {
    nn::Linear model(1, 1);
    optim::SGD sgd(model.parameters(), {.lr = 0.1});
    training::Run run(flags(), model, sgd, data::Loader(data::TensorDataset({arange(steps)})));
    while (run.next_epoch()) {
      for (const data::Batch& batch : run.batches()) run.record_step(loss_at(batch[0].item<int64_t>() + 1));
    }
  }

  TempDir dir;
  emulator::Scope scope;
};

TEST_F(Counted, ASteadyEagerStepNeitherAllocatesNorWaits) {
  const Counters mnist = steady_steps(mnist_net(), {1, 28, 28}, 10, false);
  EXPECT_EQ(mnist.kernel_launches, 4 * 16);
  // Three products for each of three layers, less the gradient of the images.
  EXPECT_EQ(mnist.library_calls, 4 * 8);
  const Autocast autocast;
  steady_steps(narrow_resnet(), {3, 16, 16}, 4, false);
}

TEST_F(Counted, ASteadyPredictionIsOneLaunch) {
  nn::Sequential model = narrow_resnet();
  const nn::InferenceModel predict = nn::optimize_for_inference(model);
  model.to(gpu);
  const Tensor on_gpu = randn({1, 3, 16, 16}, {.device = gpu});
  for (int i = 0; i < 2; ++i) predict(on_gpu);
  Tensor y;
  const Counters counters = count([&] { y = predict(on_gpu); });
  EXPECT_EQ(counters.graph_launches, 1);
  EXPECT_EQ(counters.graph_instantiations, 0);
  EXPECT_EQ(counters.work_outside_graphs, 0);
  EXPECT_EQ(counters.host_synchronisations, 0);
  const NoGrad no_grad;
  expect_same(y, model(on_gpu));
}

TEST_F(Counted, AModelThatReadsFromTheGpuPredictsWithoutAGraph) {
  nn::Lambda model([](const Tensor& x) { return x / x.max().item(); });
  const nn::InferenceModel predict = nn::optimize_for_inference(model);
  for (const double last : {2, 4, 8, 16})
    expect_close(predict(tensor({1.0, last}, {.device = gpu})), tensor({1 / last, 1.0}));
}

TEST_F(Counted, ASteadyCapturedStepIsOneLaunch) {
  const Counters mnist = steady_steps(mnist_net(), {1, 28, 28}, 10, true);
  EXPECT_EQ(mnist.graph_launches, 4);
  EXPECT_EQ(mnist.graph_instantiations, 0);
  // The images, the labels and the new rate go up, and the loss comes down.
  EXPECT_EQ(mnist.work_outside_graphs, 4 * 4);
  const Autocast autocast;
  EXPECT_EQ(steady_steps(narrow_resnet(), {3, 16, 16}, 4, true).graph_launches, 4);
}

TEST_F(Counted, ALoaderSendsTheNextBatchBeforeItIsAskedFor) {
  std::latch second_is_made(1);
  const auto make = [&](int64_t i) -> data::Sample {
    if (i == 2) second_is_made.count_down();
    return {zeros({100})};
  };
  data::Loader loader(Computed(make), {.device = gpu, .num_workers = 1, .prefetch_factor = 3});
  const auto batch = loader.begin();
  second_is_made.wait();
  const Counters counters = count([&] { *batch; });
  EXPECT_EQ(counters.bytes_to_device, 2 * 100 * sizeof(float));
  EXPECT_EQ(counters.pageable_copies, 0);
  EXPECT_EQ(counters.host_synchronisations, 0);
}

TEST_F(Counted, AnOptimiserStepIsOneLaunchForAllGroups) {
  std::vector<optim::ParamGroup> groups(2);
  // As many as ResNet-152 has.
  for (int i = 0; i < 3 + 467; ++i) {
    const Tensor param = ones({5}, {.device = gpu, .requires_grad = true});
    param.set_grad(ones_like(param));
    groups[i < 3 ? 0 : 1].params.push_back(param);
  }
  optim::SGD sgd(groups, {.lr = 0.25, .momentum = 0.5});
  optim::AdamW adam(groups, {.lr = 0.125, .weight_decay = 0});
  for (optim::Optimizer* optimizer : std::initializer_list<optim::Optimizer*>{&sgd, &adam}) {
    optimizer->step();
    const Counters counters = count([&] { optimizer->step(); });
    EXPECT_EQ(counters.kernel_launches, 1);
    EXPECT_EQ(counters.bytes_to_device + counters.bytes_within_device, 0);
  }
  expect_close(groups[1].params.back(), full({5}, 1 - 0.25 - 0.375 - 2 * 0.125));
}

TEST_F(Counted, ARunLogsWithoutWaitingAndByTheDevicesClock) {
  emulator::configure({.streams = emulator::StreamOrder::early});
  const Tensor loss = zeros({}, {.device = gpu});
  const Tensor ballast = empty({100'000}, {.device = gpu});
  std::vector<cuda::Event> ends;
  run_steps(601, [&](int64_t step) {
    if (step > 1) ends.emplace_back(cuda::Stream::current(gpu));
    if (step == 2) emulator::reset_counters();
    if (step % 100 == 2) ballast.zero_();
    return loss.add_(1);
  });
  ends.emplace_back(cuda::Stream::current(gpu));
  EXPECT_EQ(emulator::counters().host_synchronisations, 0);

  const std::vector<nlohmann::json> records = read_metrics(dir.path());
  ASSERT_EQ(records.size(), 601);
  for (size_t i = 0; i < records.size(); ++i) {
    EXPECT_EQ(records[i].at("loss"), i + 1);
    EXPECT_NEAR(records[i].at("seconds").get<double>() - records[0].at("seconds").get<double>(),
                ends[0].elapsed_time(ends[i]) / 1000, 2e-6);
  }
}

TEST_F(Counted, ARunThatIsFarAheadOfTheDeviceLosesNoLoss) {
  emulator::configure({.streams = emulator::StreamOrder::late});
  const Tensor loss = zeros({}, {.device = gpu});
  run_steps(600, [&](int64_t) { return loss.add_(1); });
  const std::vector<nlohmann::json> records = read_metrics(dir.path());
  ASSERT_EQ(records.size(), 600);
  for (size_t i = 0; i < records.size(); ++i) EXPECT_EQ(records[i].at("loss"), i + 1);
}

TEST_F(Counted, ABadLabelStopsARunThatNeverWaits) {
  emulator::configure({.streams = emulator::StreamOrder::early});
  const Tensor logits = zeros({1, 4}, {.device = gpu});
  int64_t last_step = 0;
  const auto loss_at = [&](int64_t step) {
    last_step = step;
    if (step == 2) emulator::reset_counters();
    return cross_entropy(logits, tensor({step == 2 ? 7 : 2}, {.device = gpu}));
  };
  expect_error([&] { run_steps(1000, loss_at); }, "the label 7");
  EXPECT_EQ(emulator::counters().host_synchronisations, 0);
  EXPECT_LT(last_step, 20);
  EXPECT_GE(read_metrics(dir.path()).size(), 2);
}

TEST_F(Counted, AnEvaluationReadsOnlyAtItsEnd) {
  const auto [images, labels] = tiny_batch(0, {}, 10);
  nn::Sequential model = tiny_net(true);
  data::Loader on_cpu(data::TensorDataset({images, labels}), {.batch_size = 4});
  const training::Evaluation expected = training::evaluate(model, on_cpu);

  cuda::settings().conv_tf32 = false;
  model.to(gpu);
  data::Loader batches(data::TensorDataset({images, labels}), {.batch_size = 4, .device = gpu});
  training::Evaluation result = training::evaluate(model, batches);
  const Counters counters = count([&] { result = training::evaluate(model, batches); });
  // The losses, the classes, and the probabilities of the predictions.
  EXPECT_EQ(counters.pageable_copies, 3);
  // Each copy to pageable memory, and the wait for it.
  EXPECT_EQ(counters.host_synchronisations, 6);
  EXPECT_NEAR(result.loss, expected.loss, 1e-5);
  EXPECT_EQ(result.accuracy, expected.accuracy);
}

/// Passes a batch forward and backward in each precision, and throws if cuDNN has no plan for some part.
/// `problems` are three for each of the model's different convolutions, and one more where the same one both
/// writes its input's gradient and adds to it. Timing plans other forms too: two paddings for each pass of
/// the first convolution, and one form for each problem that adds to a sum. In bfloat16 no weight's gradient
/// does, since each use rounds the weight anew.
void expect_plans(nn::Layer&& model, const Shape& batch, int64_t problems, int64_t input_sums = 0,
                  int64_t weight_sums = 0) {
  emulator::configure({.plan_only = true});
  model.to(gpu);
  for (const std::string_view precision : {"fp32", "tf32", "bf16"}) {
    for (const bool deterministic : {false, true}) {
      SCOPED_TRACE(std::string(precision) + (deterministic ? ", deterministic" : ""));
      // Otherwise some convolutions in bfloat16 would go to cuBLASLt.
      cuda::settings() = {.conv_tf32 = precision == "tf32",
                          .deterministic = deterministic,
                          .prefer_cudnn = precision == "bf16"};
      const Autocast autocast(precision == "bf16");
      model.zero_grad();
      const Tensor x = empty(batch, {.device = gpu, .requires_grad = true});
      const Counters counters = count([&] { model(x).sum().backward(); });
      const int64_t other_forms = 2 * 3 + input_sums + (precision == "bf16" ? 0 : weight_sums);
      EXPECT_EQ(counters.convolutions_planned, problems + (deterministic ? 0 : other_forms));
    }
  }
}

struct H100Plans : GpuTest {
  ~H100Plans() override { empty_cache(gpu); }
  emulator::Scope scope;
};

TEST_F(H100Plans, Mnist) { expect_plans(mnist_net(), {128, 1, 28, 28}, 3 * 2); }

TEST_F(H100Plans, Cifar) { expect_plans(nn::models::resnet18(10), {512, 3, 32, 32}, 3 * 11 + 4, 7); }

TEST_F(H100Plans, Finetune) { expect_plans(nn::models::resnet50(10), {256, 3, 224, 224}, 3 * 23, 8); }

TEST_F(H100Plans, Pbt) { expect_plans(nn::models::cifar_resnet18(), {64, 3, 32, 32}, 3 * 11 + 4, 7); }

TEST_F(H100Plans, Pets) {
  int64_t parameters = 0;
  for (const Tensor& parameter : PetsNet().parameters()) parameters += parameter.numel();
  EXPECT_EQ(parameters, 2'662'146);
  expect_plans(PetsNet(), {32, 1, 180, 180}, 3 * 6, 0, PetsNet::passes - 1);
}

}  // namespace
}  // namespace wick::test
