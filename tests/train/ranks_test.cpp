// Runs and evaluations on several ranks, on CPUs and on GPUs.
#include "tests/dist/ranks.h"

#include <gmock/gmock.h>

#include <cmath>
#include <csignal>
#include <set>

#include "tests/support/expect.h"
#include "tests/train/metrics.h"
#include "tests/train/toy.h"

namespace wick::test {
namespace {

struct OnRanks : testing::TestWithParam<dist::DeviceChoice> {
  static training::Flags flags_for(const dist::World& world, const std::string& out) {
    cuda::settings() = {.conv_tf32 = false, .deterministic = true};
    training::Flags flags = toy_flags(shared_folder() / out);
    flags.world = world;
    flags.resume = true;
    flags.batch_size = 4;
    flags.epochs = 2;
    return flags;
  }

  static void expect_same_run(const std::string& out, const std::string& other) {
    const std::filesystem::path folder = shared_folder();
    EXPECT_TRUE(read_file(folder / out / "model.safetensors") ==
                read_file(folder / other / "model.safetensors"));
    EXPECT_EQ(timeless_metrics(folder / out), timeless_metrics(folder / other));
  }
};

TEST_P(OnRanks, AResumedOrInterruptedRunIsTheUnbrokenOne) {
  on_ranks(3, {.device = GetParam()}, [](dist::World& world) {
    Toy(flags_for(world, "unbroken")).train();

    training::Flags in_parts = flags_for(world, "in parts");
    for (const int64_t steps : {1, 4, 6, 8}) {
      in_parts.steps = steps;
      Toy(in_parts).train();
    }
    expect_same_run("in parts", "unbroken");

    {
      Toy toy(flags_for(world, "interrupted"));
      const auto signal_one_rank = [&] {
        if (world.rank() == 2 && toy.run.step() == 1) std::raise(SIGINT);
      };
      EXPECT_THROW(toy.train(signal_one_rank), training::Interrupted);
      EXPECT_LE(toy.run.step(), 4);
    }
    Toy(flags_for(world, "interrupted")).train();
    expect_same_run("interrupted", "unbroken");
  });
}

TEST_P(OnRanks, TheLossIsTheMeanAndNanOnOneRankStopsAll) {
  on_ranks(2, {.device = GetParam()}, [](dist::World& world) {
    Toy toy(flags_for(world, "nan"));
    const auto train = [&] {
      while (toy.run.next_epoch()) {
        for ([[maybe_unused]] const data::Batch& batch : toy.run.batches()) {
          const bool diverges = world.rank() == 1 && toy.run.epoch() == 2;
          toy.run.record_step(
              full({}, diverges ? NAN : 1.0 + static_cast<double>(world.rank()), {.device = world.device()}));
        }
        EXPECT_EQ(toy.run.epoch_loss(), 1.5);
      }
    };
    expect_error(train, "the loss at step 7 is nan");
    world.barrier();
  });
}

TEST_P(OnRanks, AnEvaluationCountsEachSampleOnceWithTheBuffersOfRankZero) {
  on_ranks(3, {.device = GetParam()}, [](dist::World& world) {
    const training::Flags flags = flags_for(world, "");
    nn::Sequential net = Toy::make_net(flags);
    dist::broadcast_parameters(net.state_dict(), world);
    // With 2, one rank has no sample.
    for (const int64_t samples : {13, 2}) {
      const data::ImageDataset images = toy_images(samples);
      const training::Evaluation alone = training::evaluate(
          net, data::Loader(images, {.device = world.device()}), dist::World(), {.top_k = 2});
      net.state_dict().at("1.running_mean").add_(world.rank());
      const training::Evaluation shared =
          training::evaluate(net, data::Loader(images, flags.loader_options()), world, {.top_k = 2});
      EXPECT_EQ(shared.samples, samples);
      EXPECT_NEAR(shared.loss, alone.loss, 1e-6);
      EXPECT_EQ(shared.accuracy, alone.accuracy);
      EXPECT_EQ(shared.top_k_accuracy, alone.top_k_accuracy);
      expect_same(shared.confusion, alone.confusion);
    }
  });
}

TEST_P(OnRanks, AnotherNumberOfRanksGoesOnWithANotice) {
  on_ranks(2, {.device = GetParam()}, [](dist::World& world) {
    training::Flags flags = flags_for(world, "run");
    flags.steps = 2;
    Toy(flags).train();
    if (world.rank() != 0) return;
    testing::internal::CaptureStdout();
    Toy alone(flags_for(dist::World(world.device()), "run"));
    alone.train();
    EXPECT_THAT(testing::internal::GetCapturedStdout(),
                testing::HasSubstr("notice: the ranks were 2 and are now 1"));
    EXPECT_EQ(alone.run.step(), 2 + (44 - 16) / 4 + 44 / 4);
  });
}

TEST_P(OnRanks, NoTwoRanksOrEpochsShareACropOrADropoutMask) {
  on_ranks(2, {.device = GetParam()}, [](dist::World& world) {
    training::Flags flags = flags_for(world, "draws");
    flags.workers = 2;
    manual_seed(flags.seed);
    // Every sample is the same image, so only the crops can tell two batches apart.
    const Tensor image = arange(256).to(DType::uint8).reshape({1, 1, 16, 16});
    const data::ImageDataset images(image.expand({16, 1, 16, 16}).contiguous(), zeros({16}, {DType::int64}),
                                    data::Compose({data::RandomCrop(4), data::ToTensor()}));
    nn::Linear net(1, 1);
    optim::SGD sgd(net.parameters(), {.lr = 1});
    training::Run run(flags, net, sgd, data::Loader(images, flags.loader_options()));
    std::set<std::vector<float>> seen;
    while (run.next_epoch()) {
      for (const data::Batch& batch : run.batches()) {
        for (const Tensor& own : {batch[0].reshape({64}), dropout(ones({64}, {.device = world.device()}))}) {
          const Tensor all = empty({2, 64}, {.device = world.device()});
          world.all_gather(all, own);
          for (const int64_t rank : {0, 1}) seen.insert(all.select(0, rank).to_vector<float>());
        }
        run.record_step(ones({}, {.device = world.device()}));
      }
    }
    // Crops and masks, of two ranks, in two epochs of two steps.
    EXPECT_EQ(seen.size(), 2 * 2 * 2 * 2);
  });
}

TEST_P(OnRanks, RanksThatWouldRepeatEachOtherOrDriftApartAreRefused) {
  on_ranks(2, {.device = GetParam()}, [](dist::World& world) {
    const training::Flags flags = flags_for(world, "refused");
    nn::Sequential net = Toy::make_net(flags);
    dist::broadcast_parameters(net.state_dict(), world);
    optim::SGD sgd(net.parameters(), {.lr = 0.1});
    const auto start = [&](const data::Loader& loader) { training::Run(flags, net, sgd, loader); };
    expect_error([&] { start(data::Loader(toy_images(8), {.batch_size = 2})); }, "not sharded");
    expect_error([&] { start(data::Loader(data::TensorDataset({ones({4})}), {.batch_size = 2})); },
                 "not sharded");
    data::LoaderOptions options = flags.loader_options();
    options.seed = world.rank();
    expect_error([&] { start(data::Loader(toy_images(8), options)); }, "different seeds");
    options.shuffle = false;
    options.sampler = data::WeightedRandomSampler(ones({8}), 8);
    expect_error([&] { start(data::Loader(toy_images(8), options)); }, "different seeds");
    // A program may deal out the samples itself.
    start(data::Loader(data::Subset(toy_images(8), {world.rank(), 2 + world.rank()}), {.batch_size = 2}));

    training::Run run(flags, net, sgd, data::Loader(toy_images(24), flags.loader_options()));
    const auto train_unwrapped = [&] {
      while (run.next_epoch()) {
        for (auto [x, y] : run.batches()) {
          const Tensor loss = cross_entropy(net(x), y);
          loss.backward();
          sgd.step();
          run.record_step(loss);
        }
      }
    };
    expect_error(train_unwrapped, "wrap the model in dist::DataParallel");
    EXPECT_EQ(run.step(), 1);
    world.barrier();
  });
}

TEST_P(OnRanks, DriftIsFoundBeforeACheckpointAndAlsoWithoutARun) {
  on_ranks(2, {.device = GetParam()}, [](dist::World& world) {
    Toy toy(flags_for(world, "drift"));
    const auto nudge = [&] {
      if (toy.run.step() == 4) toy.net.state_dict().at("5.bias").add_(world.rank());
    };
    expect_error([&] { toy.train(nudge); }, "differs between the ranks");
    EXPECT_FALSE(std::filesystem::exists(toy.flags.out / "checkpoint.safetensors"));

    nn::Linear net(1, 1);
    net.to(world.device());
    dist::DataParallel model(net, world);
    optim::SGD sgd(net.parameters(), {.lr = 0.1});
    const auto step = [&] {
      sgd.zero_grad();
      model(ones({1, 1}, {.device = world.device()})).sum().backward();
      net.bias().set_grad(full({1}, 1.0 * static_cast<double>(world.rank()), {.device = world.device()}));
      sgd.step();
    };
    step();
    expect_error(step, "bias differs between the ranks");
    world.barrier();
  });
}

std::vector<dist::DeviceChoice> devices() {
  std::vector<dist::DeviceChoice> all{dist::DeviceChoice::cpu};
  if (WICK_HAS_NCCL) all.push_back(dist::DeviceChoice::cuda);
  return all;
}

INSTANTIATE_TEST_SUITE_P(, OnRanks, testing::ValuesIn(devices()), [](const auto& info) {
  return info.param == dist::DeviceChoice::cpu ? "cpu" : "cuda_float32";
});

}  // namespace
}  // namespace wick::test
