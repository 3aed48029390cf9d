// Inference inside another program, which has its pixels in a buffer of its own.
#include <wick/wick.h>

#include <iostream>

using namespace wick;

namespace {

nn::Sequential make_model() {
  return nn::Sequential{nn::AdaptiveAvgPool2d(1), nn::Flatten(), nn::Linear(3, 3)};
}

/// Stands in for your training program. The class of an image is its strongest channel: red, green or blue.
void train(const std::filesystem::path& folder) {
  const Tensor colours = 255 * rand({1000, 3});
  const Tensor pixels = colours.to(DType::uint8).reshape({-1, 3, 1, 1}).expand({-1, 3, 8, 8});
  const data::ImageDataset images(pixels, colours.argmax(1),
                                  data::Compose({data::ToTensor(), data::Normalize({0.5}, {0.25})}));
  nn::Sequential model = make_model();
  optim::SGD sgd(model.parameters(), {.lr = 1});
  training::Flags flags;
  flags.out = folder;
  flags.overwrite = true;
  training::Run run(flags, model, sgd, data::Loader(images, {.batch_size = 20}));
  while (run.next_epoch()) {
    for (auto [x, y] : run.batches()) {
      const Tensor loss = cross_entropy(model(x), y);
      sgd.zero_grad();
      loss.backward();
      sgd.step();
      run.record_step(loss);
    }
  }
  run.finish();
}

}  // namespace

int main() try {
  const std::filesystem::path run = "runs/inference-example";
  train(run);

  // Load once. The run brings the weights, the class names and the preprocessing. A run of one of
  // nn::models, such as wick-finetune's, needs no model: `training::Classifier classifier(run)`.
  nn::Sequential model = make_model();
  const training::Classifier classifier(run, model);

  // A green frame as a camera or a decoder gives it: rows of RGB pixels.
  constexpr int64_t height = 48;
  constexpr int64_t width = 64;
  std::vector<uint8_t> frame;
  for (int64_t i = 0; i < height * width; ++i) frame.insert(frame.end(), {30, 220, 60});

  // This is a view of the buffer as [3, H, W], and copies nothing.
  const Tensor image =
      from_blob(frame.data(), {height, width, 3}, {.dtype = DType::uint8}).permute({2, 0, 1});
  auto [probability, index] = classifier.probabilities(image).max(0);
  std::cout << "class " << classifier.classes()[index.item<int64_t>()] << ", with probability "
            << probability.item() << '\n';
} catch (const std::exception& error) {
  // Wick never ends its host program: a failure, such as a missing or damaged run, is an exception.
  std::cerr << error.what() << '\n';
  return 1;
}
