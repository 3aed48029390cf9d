// Real steps of all the recipes on the emulated GPU: a plain one, and then graphs.
#include <fmt/format.h>

#include <cmath>

#include "tests/cuda/event_log.h"
#include "tests/cuda/step_cost.h"
#include "tests/recipes/recipe.h"
#include "tests/recipes/small_sets.h"
#include "tests/recipes/striped_mnist.h"
#include "wick/data/transforms/fused_kernel.h"
#include "wick/nn/models/shortcut.h"
#include "wick/optim/update.h"
#include "wick/wick.h"

namespace wick::test {
namespace {

using testing::ElementsAreArray;

/// The bound of float32 parity with PyTorch.
constexpr double loss_tolerance = 5e-4;

struct RecipesOnGpu : RecipeTest {
  RecipesOnGpu() : RecipeTest({}) { write_small_cifar(dir / "cifar"); }

  /// In batches this small, float32 runs part within a step at any rate that changes the weights much. So the
  /// rate is tiny, and the backward pass shows in `trace`: a tensor of the checkpoint that starts at zero,
  /// and gathers the gradients of a bias in the first layers.
  void expect_to_follow_the_cpu(const Shape& batch, const std::string& trace) {
    command.insert(command.end(), {"--batch-size", std::to_string(batch[0]), "--lr", "1e-12", "--steps",
                                   std::to_string(steps), "--precision", "fp32", "--deterministic",
                                   "--workers", "0", "--keep-quirks"});
    const Records expected = train("cpu", {"--device", "cpu"});
    const Variable log("CUDA_EMULATOR_LOG", dir / "log");
    const Records records = train("cuda", {"--device", "cuda"});
    EXPECT_EQ(last.errors, "");
    ASSERT_GE(records.size(), steps);
    ASSERT_EQ(records.size(), expected.size());
    for (size_t i = 0; i < records.size(); ++i) {
      const double loss = loss_of(expected[i]);
      EXPECT_NEAR(loss_of(records[i]), loss, loss_tolerance * std::min(std::abs(loss), 1.0)) << i;
    }

    const auto traced = [&](const char* out) {
      return load(dir / out / "checkpoint.safetensors").at(trace).to(DType::float64);
    };
    const auto norm = [](const Tensor& x) { return std::sqrt((x * x).sum().item()); };
    const Tensor update = traced("cpu");
    EXPECT_LT(norm(traced("cuda") - update), update_tolerance * norm(update));
  }

  /// From the end of one graph's launch to the end of the next, there must be `uploads` of these sizes and
  /// then the `work`. Returns the number of launches in the graph.
  int64_t expect_last_step(const std::vector<int64_t>& uploads, const Words& work) const {
    std::vector<std::vector<LoggedEvent>> launches(1);
    for (const LoggedEvent& event : read_events(dir / "log")) {
      launches.back().push_back(event);
      if (event.kind == "graph") launches.emplace_back();
    }
    launches.pop_back();
    EXPECT_EQ(launches.size(), steps - 1);
    if (launches.empty()) return 0;
    Words seen;
    for (const LoggedEvent& event : launches.back()) {
      const bool is_recorded = !seen.empty() && seen.back() == "capture";
      if (is_recorded && (event.kind == "kernel" || event.kind == "library")) continue;
      seen.push_back(event.kind == "copy" ? fmt::format("{} {}", event.name, event.sizes.at(0)) : event.kind);
    }

    // The last step's loss leaves the GPU.
    Words expected{"device to pinned 4"};
    for (const int64_t bytes : uploads) expected.push_back(fmt::format("pinned to device {}", bytes));
    expected.insert(expected.end(), work.begin(), work.end());
    EXPECT_THAT(seen, ElementsAreArray(expected));
    return launches.back().back().sizes.at(0);
  }

  void expect_steady_step(const std::string& recipe, const Shape& batch,
                          const std::vector<int64_t>& uploads) const {
    // One kernel makes the batch.
    const int64_t launches = expect_last_step(uploads, {"kernel", "capture", "graph"});
    cuda::settings() = {.deterministic = true};
    EXPECT_EQ(launches, total(step_costs(recipe, batch, Fusion::as_in_recipe)).launches);
  }

  /// A label and an image's random choices.
  static constexpr int64_t sample_bytes = (1 + data::params_length) * sizeof(int64_t);

  /// The third step still refills the cache that the first graph has emptied, so the fourth is the first
  /// steady step.
  int steps = 4;
  /// In norm, also as for parity.
  double update_tolerance = 0.03;
  /// A device that keeps up, so that any wait is the program's own.
  Variable prompt_device{"CUDA_EMULATOR_STREAMS", "early"};
};

TEST_F(RecipesOnGpu, Mnist) {
  write_striped_mnist(dir / "mnist", "train", 10);
  write_striped_mnist(dir / "mnist", "t10k", 2);
  command = {EMULATED_MNIST, "--data", "mnist", "--model", "sequential"};
  const Shape batch{2, 1, 28, 28};
  expect_to_follow_the_cpu(batch, "optimizer.state.1.exp_avg");
  expect_steady_step("mnist", batch, {2 * sample_bytes});
}

TEST_F(RecipesOnGpu, Cifar) {
  command = {SMALL_CIFAR, "--data", "cifar"};
  const Shape batch{3, 3, 32, 32};
  steps = 5;  // The fourth begins an epoch.
  expect_to_follow_the_cpu(batch, "model.bn1.bias");
  expect_steady_step("cifar", batch, {3 * sample_bytes});
}

TEST_F(RecipesOnGpu, Finetune) {
  command = {SMALL_FINETUNE, "--data", "cifar", "--pretrained", "none", "--image-size", "64", "--no-eval"};
  const Shape batch{2, 3, 64, 64};
  update_tolerance = 0.1;  // Rounding alone moves the gradient of an untrained ResNet-50 by some per cent.
  expect_to_follow_the_cpu(batch, "optimizer.state.2.exp_avg");
  expect_steady_step("finetune", batch, {2 * sample_bytes});
}

TEST_F(RecipesOnGpu, Pbt) {
  command = {SMALL_PBT, "--data", "cifar", "--trials", "1", "--no-eval"};
  const Shape batch{1, 3, 32, 32};
  expect_to_follow_the_cpu(batch, "model.bn1.bias");
  expect_steady_step("pbt", batch, {sample_bytes});
}

TEST_F(RecipesOnGpu, Pets) {
  write_photos(dir / "photos", {"cat", "dog"}, 3, 128, 128);
  command = {SMALL_PETS, "--data", "photos"};
  const Shape batch{1, 1, 128, 128};
  expect_to_follow_the_cpu(batch, "model.conv_layer_1.2.bias");
  // Files are decoded on the host, and travel as bytes.
  expect_steady_step("pets", batch, {128 * 128, sample_bytes});
}

TEST_F(RecipesOnGpu, SpeedrunAugmentsWithinItsGraph) {
  command = {SMALL_SPEEDRUN, "--data", "cifar"};
  // Noise has eigenvalues so close that rounding turns the filters, but that leaves their Gram matrix alone.
  const auto whitening = [&](const std::string& device) {
    train("start-" + device, {"--steps", "0", "--batch-size", "2", "--no-eval", "--device", device});
    const Tensor filters = flatten(state("start-" + device).at("whiten.weight"), 1);
    return matmul(filters.transpose(0, 1), filters);
  };
  const Tensor expected = whitening("cpu");
  EXPECT_LT(abs(whitening("cuda") - expected).max().item(), 0.01 * expected.max().item());

  command.insert(command.end(), {"--init", "start-cpu/model.safetensors"});
  expect_to_follow_the_cpu({2, 3, 32, 32}, "model.groups.0.2.bias");
  // The settings of four groups go up, and for each sample its image's number, its view and its label.
  constexpr int64_t group = sizeof(optim::detail::Hyperparameters);
  EXPECT_LE(expect_last_step({group, 2 * group, group, 2 * 16, 2 * 8}, {"capture", "graph"}), 298);
}

TEST_F(RecipesOnGpu, SpeedrunPlansAWholeRunInBfloat16) {
  const Variable plan_only("CUDA_EMULATOR_PLAN_ONLY", "1");
  const Variable log("CUDA_EMULATOR_LOG", dir / "log");
  command = {SMALL_SPEEDRUN, "--data", "cifar", "--batch-size", "5", "--device", "cuda", "--deterministic"};
  EXPECT_EQ(train("out", {"--precision", "bf16", "--epochs", "4", "--no-eval"}).size(), 8);
  EXPECT_EQ(last.errors, "");
  // The first step has no graph, nor has the one at which the whitening's bias is frozen.
  EXPECT_EQ(std::ranges::count(read_events(dir / "log"), "graph", &LoggedEvent::kind), 8 - 2);
}

TEST_F(RecipesOnGpu, FinetunePlansItsStepsInPartsInBfloat16) {
  const Variable plan_only("CUDA_EMULATOR_PLAN_ONLY", "1");
  command = {SMALL_FINETUNE, "--data", "cifar", "--pretrained", "none", "--no-eval", "--device", "cuda"};
  EXPECT_EQ(
      train("out", {"--steps", "3", "--batch-size", "2", "--accumulate", "2", "--precision", "bf16"}).size(),
      3);
  EXPECT_EQ(last.errors, "");
}

TEST(StepCost, BatchNormMakesEightPassesOverItsInputAndAdamSeven) {
  const Device gpu = Device::cuda();
  const Shape shape{1 << 20, 64};
  const double pass = (1 << 20) * 64 * sizeof(float);
  const Cost norm = total(costs_of([&] {
    return [x = empty(shape, {.device = gpu, .requires_grad = true}), grad = empty(shape, {.device = gpu})] {
      x.set_grad({});
      batch_norm(x, {}, {}, {.training = true}).backward(grad);
    };
  }));
  EXPECT_EQ(norm.launches, 4);
  // Forward it reads x twice and writes y. Backward it reads x and the gradient twice, and writes x's.
  EXPECT_NEAR(static_cast<double>(norm.bytes) / pass, 8, 0.01);
  // It reads the weight, its gradient and two moments, and writes all but the gradient.
  const Cost adam = step_costs("mnist", {2, 1, 28, 28}, Fusion::as_in_recipe).at("adam");
  EXPECT_EQ(adam.launches, 1);
  EXPECT_NEAR(static_cast<double>(adam.bytes) / (34'826 * sizeof(float)), 7, 0.01);
}

TEST(StepCost, SqueezeAndExcitationMakesEightPassesAndTheEndOfABranchSix) {
  const TensorOptions gpu{.device = Device::cuda()};
  const auto images = [&] { return empty({64, 56, 56, 96}, gpu).permute({0, 3, 1, 2}); };
  const auto passes = [&](const std::function<Tensor(const Tensor&)>& forward) {
    const Cost cost = total(costs_of([&] {
      return [&, x = images().requires_grad_(), grad = images()] {
        x.set_grad({});
        forward(x).backward(grad);
      };
    }));
    return static_cast<double>(cost.bytes) / (64 * 56 * 56 * 96 * sizeof(float));
  };
  // The mean makes one pass and the product two. Backward they make two and three.
  EXPECT_NEAR(passes([](const Tensor& x) { return x * adaptive_avg_pool2d(x, 1); }), 8, 0.1);
  nn::StochasticDepth depth(0.1);
  const auto end_of_branch = [&](const Tensor& y) {
    return nn::models::add_to_shortcut(images(), depth, y, empty({96, 1, 1}, gpu).requires_grad_());
  };
  EXPECT_NEAR(passes(end_of_branch), 6, 0.1);
}

TEST(StepCost, ResNet50InBfloat16KeepsToItsBudget) {
  cuda::settings() = {.deterministic = true};
  const Cost cost = total(step_costs("resnet50", {256, 3, 224, 224}, Fusion::as_in_recipe, true));
  EXPECT_LE(cost.launches, 490);
  EXPECT_LE(cost.bytes, 76'959'000'000);
}

TEST(StepCost, FusionSavesWhatTheReLUsOfMnistWouldMove) {
  const Shape batch{128, 1, 28, 28};
  const Cost fused = total(step_costs("mnist", batch, Fusion::as_in_recipe));
  const Cost unfused = total(step_costs("mnist", batch, Fusion::none));
  // Two ReLUs and the log-softmax, in each direction.
  EXPECT_EQ(unfused.launches - fused.launches, 2 * 3);
  // In each direction a ReLU reads and writes a float and moves a bit.
  const double saved = 128 * (32 * 26 * 26 + 64 * 11 * 11) * 2 * (8 + 0.125);
  EXPECT_NEAR(static_cast<double>(unfused.bytes - fused.bytes), saved, saved / 1000);
}

}  // namespace
}  // namespace wick::test
