// A VGG-style net on a folder of photos, with widths and an image size that no recipe has.
#include "photo_training.h"

using namespace wick;

namespace {

nn::Sequential stage(int64_t in, int64_t out) {
  const nn::Conv2dOptions options{.padding = 1, .bias = false};
  return nn::Sequential(nn::Conv2d(in, out, 3, options), nn::BatchNorm2d(out), nn::ReLU(),   //
                        nn::Conv2d(out, out, 3, options), nn::BatchNorm2d(out), nn::ReLU(),  //
                        nn::MaxPool2d(2));
}

void train(int64_t side, const training::Flags& flags) {
  const data::ImageFolder photos = bench::photos_of(side, 16, flags);
  const data::Loader batches(photos, flags.loader_options());
  nn::Sequential net(stage(3, 48), stage(48, 96), stage(96, 200), stage(200, 320), nn::Flatten(),
                     nn::Linear(320 * (side / 16) * (side / 16), 256), nn::ReLU(),
                     nn::Linear(256, std::ssize(photos.classes())));
  optim::SGD sgd(net.parameters(), {.lr = flags.lr, .momentum = 0.9});
  bench::take_steps(net, sgd, batches, flags);
}

}  // namespace

int main(int argc, char** argv) {
  int64_t side = 75;
  return training::run_program(argc, argv,
                               {.about = "Trains a VGG-style net on a folder of photos, as a benchmark.",
                                .defaults = {.batch_size = 24},
                                .flags = {{"--image-size", &side, "Resize to this side"}}},
                               [&](const training::Flags& flags) { train(side, flags); });
}
