// A small run with everything that a resume could get wrong: crops, dropout, batch norm, momentum and a
// schedule.
#pragma once

#include "wick/wick.h"

namespace wick::test {

/// Noise, in which the brightest third tells the class.
inline data::ImageDataset toy_images(int64_t samples, const data::Transform& transform = data::ToTensor()) {
  const Tensor state = get_rng_state();
  manual_seed(samples);
  const Tensor images = randint(0, 128, {samples, 1, 6, 6}, {DType::uint8});
  const Tensor labels = randint(0, 3, {samples});
  set_rng_state(state);
  for (int64_t i = 0; i < samples; ++i) {
    const int64_t row = 2 * labels.data<int64_t>()[i];
    images.select(0, i).slice(1, row, row + 2).add_(127);
  }
  return {images, labels, transform};
}

struct Toy {
  explicit Toy(const training::Flags& given, int64_t samples = 44)
      : flags(given),
        net(make_net(given)),
        model(net, flags.world),
        sgd(net.parameters(), {.lr = flags.lr, .momentum = 0.9}),
        schedule(sgd, 1, 0.5),
        batches(toy_images(samples, data::Compose({data::RandomCrop(6, {.padding = 1}), data::ToTensor()})),
                flags.loader_options()),
        test_batches(toy_images(13), flags.loader_options()),
        run(flags, net, sgd, batches, {.also_save = {{"schedule", schedule}}}) {}

  static nn::Sequential make_net(const training::Flags& flags) {
    manual_seed(flags.seed + flags.world.rank());
    // Compilers differ in the order of arguments, and the stored run drew these weights first.
    nn::Linear head(64, 3);
    nn::Sequential net(nn::Conv2d(1, 4, 3), nn::BatchNorm2d(4), nn::ReLU(), nn::Flatten(), nn::Dropout(0.25),
                       std::move(head));
    flags.place(net);
    return net;
  }

  Tensor step(const data::Batch& batch) {
    Tensor loss = cross_entropy(model(batch[0]), batch[1]);
    sgd.zero_grad();
    loss.backward();
    sgd.step();
    return loss;
  }

  /// `after_step` stands for whatever else a program does.
  void train(const std::function<void()>& after_step = [] {}) {
    while (run.next_epoch()) {
      for (const data::Batch& batch : run.batches()) {
        run.record_step(step(batch));
        after_step();
      }
      if (!run.epoch_is_complete()) continue;
      schedule.step();
      run.record_test(training::evaluate(net, test_batches, flags.world));
    }
    run.finish();
  }

  training::Flags flags;
  nn::Sequential net;
  dist::DataParallel<nn::Sequential> model;
  optim::SGD sgd;
  optim::StepLR schedule;
  data::Loader batches;
  data::Loader test_batches;
  training::Run run;
};

/// Three epochs of six steps, for one rank.
inline training::Flags toy_flags(const std::filesystem::path& out) {
  training::Flags flags{{.epochs = 3, .batch_size = 8, .lr = 0.05}};
  flags.out = out;
  return flags;
}

}  // namespace wick::test
