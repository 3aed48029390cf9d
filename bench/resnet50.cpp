// ResNet-50 with ImageNet's 1,000 outputs. It trains on one batch of photos, which stays on the device, so
// that the time is that of the step alone.
#include "photo_training.h"

using namespace wick;

namespace {

constexpr int64_t steps_in_an_epoch = 200;

data::Batch first_batch(int64_t side, const training::Flags& flags) {
  const data::ImageFolder photos = bench::photos_of(side, 32, flags);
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
  const data::Batch batch = first_batch(side, flags);
  nn::models::ResNet net = nn::models::resnet50();
  bench::train_with_sgd(net, 1e-4, blanks(flags), flags, &batch);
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
