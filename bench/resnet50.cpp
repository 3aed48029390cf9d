// ResNet-50 with ImageNet's 1,000 outputs. It trains on one batch of photos, which stays on the device, so
// that the time is that of the step alone.
#include <wick/wick.h>

using namespace wick;

namespace {

constexpr int64_t steps_in_an_epoch = 200;

data::Batch first_batch(int64_t side, const training::Flags& flags) {
  const data::ImageFolder photos(
      flags.data, {.transform = data::Compose({data::Resize({side, side}), data::ToTensor()})});
  if (photos.size() < flags.batch_size * flags.world.size())
    throw Error("--data: " + photos.describe() + " do not fill a batch");
  data::LoaderOptions options = flags.loader_options();
  options.num_workers = 0;
  return *data::Loader(photos, options).begin();
}

/// A Run counts its steps in batches, so it gets some that cost next to nothing.
data::Loader blanks(const training::Flags& flags) {
  const int64_t count = steps_in_an_epoch * flags.batch_size * flags.world.size();
  return data::Loader(data::TensorDataset({zeros({count, 1, 1, 1}), zeros({count}, {DType::int64})}),
                      flags.loader_options());
}

void train(int64_t side, const training::Flags& flags) {
  if (side < 32 || side > 4096) throw Error("--image-size: the net takes sides of 32 to 4096");
  const data::Batch batch = first_batch(side, flags);
  nn::models::ResNet net = nn::models::resnet50();
  flags.place(net);
  dist::DataParallel model(net, flags.world);
  optim::SGD sgd(net.parameters(), {.lr = flags.lr, .momentum = 0.9, .weight_decay = 1e-4});
  auto step = capture([&](const Tensor& x, const Tensor& y) {
    Tensor loss = cross_entropy(model(x), y);
    sgd.zero_grad();
    loss.backward();
    sgd.step();
    return loss;
  });

  training::Run run(flags, net, sgd, blanks(flags));
  while (run.next_epoch()) {
    for ([[maybe_unused]] const auto& blank : run.batches()) run.record_step(step(batch[0], batch[1]));
  }
  run.finish();
}

}  // namespace

int main(int argc, char** argv) {
  int64_t side = 224;
  return training::run_program(
      argc, argv,
      {.about = "Trains ResNet-50 on one batch of a folder of photos, as a benchmark.",
       .defaults = {.batch_size = 256},
       .flags = {{"--image-size", &side, "Resize to this side"}}},
      [&](const training::Flags& flags) { train(side, flags); });
}
