// Accumulated gradients, and a whole step of layer-wise groups, accumulation and a moving average.
#include <map>

#include "tests/support/files.h"
#include "tests/support/suite.h"
#include "tests/train/toy.h"
#include "wick/optim/rmsprop.h"
#include "wick/train/accumulate.h"
#include "wick/train/model_ema.h"
#include "wick/train/param_groups.h"

#if WICK_HAS_GLOO
#include "tests/dist/ranks.h"
#endif
#if WICK_EMULATES_GPU
#include "tests/cuda_emulator/emulator.h"
#endif

namespace wick::test {
namespace {

using training::accumulate_gradients;

/// A linear model under the mean squared error, whose loss and gradient have a closed form.
struct Regression {
  Regression(const Target& target, int64_t samples)
      : exact_x(pattern({samples, 3}, 1)),
        exact_y(pattern({samples, 1}, 2)),
        x(target.place(exact_x)),
        y(target.place(exact_y)) {
    model.weight().detach().copy_(exact_weight);
    model.to(target.dtype);
    model.to(target.device);
  }

  Tensor errors() const { return matmul(exact_x, exact_weight.transpose(0, 1)) - exact_y; }
  Tensor loss() const { return (errors() * errors()).mean(); }
  Tensor gradient() const { return (errors() * exact_x).mean(0, {.keepdim = true}) * 2; }

  Tensor exact_weight = pattern({1, 3}, 0);
  Tensor exact_x;
  Tensor exact_y;
  Tensor x;
  Tensor y;
  nn::Linear model{3, 1, {.bias = false}};
};

WICK_TARGET_SUITE(Accumulating);

TEST_P(Accumulating, GivesTheWholeBatchsLossAndGradient) {
  const std::map<int64_t, std::vector<int64_t>> sizes_by_parts{
      {1, {7}}, {3, {3, 2, 2}}, {9, {1, 1, 1, 1, 1, 1, 1}}};
  for (const auto& [count, expected_sizes] : sizes_by_parts) {
    Regression problem(target(), 7);
    std::vector<int64_t> sizes;
    const auto loss_of = [&](const Tensor& x, const Tensor& y) {
      sizes.push_back(x.size(0));
      return mse_loss(problem.model(x), y);
    };
    auto step = capture([&, parts = count](const Tensor& x, const Tensor& y) {
      problem.model.zero_grad();
      Tensor loss = accumulate_gradients(parts, loss_of, x, y);
      EXPECT_FALSE(loss.requires_grad());
      return loss;
    });
    for (int call = 0; call < 3; ++call) {
      sizes.clear();
      expect_close(step(problem.x, problem.y), problem.loss());
      expect_close(problem.model.weight().grad(), problem.gradient());
      EXPECT_EQ(sizes, expected_sizes);
    }
  }
}

TEST(Accumulate, RefusesBadArguments) {
  const Tensor x = ones({4, 2}).requires_grad_();
  const auto sum = [](const auto&... part) { return (part.sum() + ...); };
  expect_error([&] { accumulate_gradients(0, sum, x); }, "parts is 0");
  expect_error([&] { accumulate_gradients(2, sum, x, ones({3})); }, "the batch has tensors [4, 2] and [3]");
  expect_error([&] { accumulate_gradients(2, sum, x, ones({})); }, "needs a row for each sample");
  expect_error([&] { accumulate_gradients(2, [](const Tensor& part) { return part; }, x); },
               "the loss is [2, 2]");
}

/// Trains up to `flags.steps`, and ends with the averaged weights in the model.
void train_toy(const training::Flags& flags) {
  nn::Sequential net = Toy::make_net(flags);
  training::ModelEma ema(net, {.use_warmup = true});
  dist::DataParallel model(net, flags.world);
  optim::RMSprop rmsprop(training::param_groups_layer_decay(net), {.lr = 0.01, .momentum = 0.5});
  optim::ReduceLROnPlateau plateau(rmsprop, {.factor = 0.5, .patience = 0, .threshold = 0.9});
  const auto loss_of = [&](const Tensor& x, const Tensor& y) { return cross_entropy(model(x), y); };
  training::Run run(flags, net, rmsprop, data::Loader(toy_images(48), flags.loader_options()),
                    {.also_save = {{"ema", ema}}});
  while (run.next_epoch()) {
    for (auto [x, y] : run.batches()) {
      rmsprop.zero_grad();
      const Tensor loss = accumulate_gradients(3, loss_of, x, y);
      rmsprop.step();
      ema.update();
      run.record_step(loss);
    }
    if (!run.epoch_is_complete()) continue;
    const training::AveragedWeights averaged(ema);
    plateau.step(
        training::evaluate(net, data::Loader(toy_images(13), flags.loader_options()), flags.world).loss);
  }
  const training::AveragedWeights averaged(ema);
  run.finish();
}

void expect_resumes(const std::filesystem::path& folder, const dist::World& world) {
  training::Flags flags = toy_flags(folder / "unbroken");
  flags.world = world;
  flags.resume = true;
  flags.epochs = 4;
  train_toy(flags);
  flags.out = folder / "in parts";
  for (const int64_t steps : {1, 6, 8, 100}) {
    flags.steps = steps;
    train_toy(flags);
  }
  if (world.rank() > 0) return;
  EXPECT_TRUE(read_file(folder / "in parts/model.safetensors") ==
              read_file(folder / "unbroken/model.safetensors"));
}

TEST(WholeStep, ResumesExactly) { expect_resumes(TempDir().path(), dist::World()); }

#if WICK_HAS_GLOO
TEST(WholeStep, OnRanks) {
  on_ranks(2, [](dist::World& world) {
    Regression problem({Device::cpu(), DType::float64}, 10);
    dist::DataParallel model(problem.model, world);
    const Tensor weight = problem.model.weight();
    const auto is_shared = [&] {
      const Tensor grad = weight.grad().clone();
      world.broadcast(grad, 0);
      return difference(weight.grad(), grad, 0).empty();
    };
    const auto loss_of = [&](const Tensor& x, const Tensor& y) {
      if (weight.grad().defined()) {
        EXPECT_EQ(is_shared(), world.rank() == 0);
      }
      return mse_loss(model(x), y);
    };
    const Tensor x = problem.x.chunk(2)[world.rank()];
    const Tensor y = problem.y.chunk(2)[world.rank()];
    accumulate_gradients(3, loss_of, x, y);
    expect_close(weight.grad(), problem.gradient());
    {
      const dist::NoSync no_sync;
      problem.model.zero_grad();
      accumulate_gradients(2, loss_of, x, y);
      EXPECT_EQ(is_shared(), world.rank() == 0);
    }
    expect_resumes(shared_folder(), world);
  });
}
#endif

#if WICK_EMULATES_GPU
TEST(WholeStep, ManyGroupsTakeOneLaunchAndOneUploadAndTheAverageOneLaunch) {
  nn::Sequential net;
  for (int i = 0; i < 16; ++i) net.append(nn::Sequential(nn::Linear(2, 2), nn::BatchNorm1d(2)));
  net.to(Device::cuda());
  for (const Tensor& param : net.parameters()) param.set_grad(ones_like(param.detach()));
  optim::AdamW adamw(training::param_groups_layer_decay(net));
  ASSERT_EQ(adamw.group_count(), 32);
  optim::CosineAnnealingLR schedule(adamw, 10);
  training::ModelEma ema(net);
  for (int step = 0; step < 2; ++step) {
    emulator::reset_counters();
    adamw.step();
    schedule.step();
    ema.update();
  }
  EXPECT_EQ(emulator::counters().kernel_launches, 2);
  EXPECT_EQ(emulator::counters().work_outside_graphs, 3);
}
#endif

}  // namespace
}  // namespace wick::test
