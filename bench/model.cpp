// A ready-made model with ImageNet's 1,000 outputs. It trains on one batch of photos, which stays on the
// device, so that the time is that of the step alone.
#include "photo_training.h"

using namespace wick;

namespace {

constexpr int64_t steps_in_an_epoch = 200;

struct Options {
  std::string model = "resnet50";
  std::string optimizer = "sgd";
  int64_t image_size = 224;
};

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

void train(const Options& own, const training::Flags& flags) {
  const data::Batch batch = first_batch(own.image_size, flags);
  const auto net = nn::models::create(own.model, 1000, {.image_size = own.image_size});
  if (own.optimizer == "sgd") {
    optim::SGD sgd(net->parameters(), {.lr = flags.lr, .momentum = 0.9, .weight_decay = 1e-4});
    bench::take_steps(*net, sgd, blanks(flags), flags, &batch);
  } else {
    optim::AdamW adamw(net->parameters(), {.lr = flags.lr});
    bench::take_steps(*net, adamw, blanks(flags), flags, &batch);
  }
}

}  // namespace

int main(int argc, char** argv) {
  Options own;
  return training::run_program(
      argc, argv,
      {.about = "Trains a model on one batch of a folder of photos, as a benchmark.",
       .defaults = {.batch_size = 256},
       .flags = {{"--model", &own.model, "A name that `wick models` lists"},
                 {"--optimizer", &own.optimizer, "SGD with momentum, or AdamW", {"sgd", "adamw"}},
                 {"--image-size", &own.image_size, "Resize to this side"}}},
      [&](const training::Flags& flags) { train(own, flags); });
}
