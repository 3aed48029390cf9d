// A ready-made model on CIFAR-10, in the manner of Ignite: a step function, and handlers for the trainer's
// events.
#include <wick/wick.h>

using namespace wick;

namespace {

constexpr int64_t side = 32;
constexpr int64_t epochs_between_evaluations = 3;

data::Transform plain(const training::Flags& flags) {
  const double green = flags.fix_quirks ? 0.224 : 0.23;
  return data::Compose({data::ToTensor(), data::Normalize({0.485, 0.456, 0.406}, {0.229, green, 0.225})});
}

data::Transform augmented(const training::Flags& flags) {
  return data::Compose({data::Pad(4, {.fill = flags.fix_quirks ? 128.0 : 0.0}), data::RandomCrop(side),
                        data::RandomHorizontalFlip(), plain(flags)});
}

data::Loader load_split(const training::Flags& flags, data::Split split) {
  const bool trains = split == data::Split::train;
  const data::Transform transform = trains && flags.augment ? augmented(flags) : plain(flags);
  data::LoaderOptions options = flags.loader_options();
  options.batch_size = flags.batch_size / flags.world.size() * (trains ? 1 : 2);
  options.drop_last = trains;
  if (options.batch_size == 0) throw Error("--batch-size: the ranks share it, so it needs a sample for each");

  const dist::RankZeroFirst one_download(flags.world);
  const data::Cifar10 images(flags.data, split, {.transform = transform, .download = flags.download});
  return data::Loader(images, options);
}

void train(const std::string& model_name, const training::Flags& flags) {
  nn::models::info(model_name).check_size(side);
  const data::Loader batches = load_split(flags, data::Split::train);
  const auto test_batches = flags.eval ? std::optional(load_split(flags, data::Split::test)) : std::nullopt;

  const auto net = nn::models::create(model_name, 10, {.image_size = side});
  // So the script makes GoogLeNet, unless the weights of --init say otherwise.
  net->set_transform_input(false);
  flags.place(*net);
  dist::DataParallel model(*net, flags.world);
  optim::SGD sgd(net->parameters(),
                 {.lr = flags.lr, .momentum = 0.9, .weight_decay = 1e-5, .nesterov = true});
  optim::StepLR schedule(sgd, 1, 0.9);
  auto step = capture([&](const Tensor& x, const Tensor& y) {
    Tensor loss =
        net->training_loss(model(x), [&](const Tensor& logits) { return cross_entropy(logits, y); });
    sgd.zero_grad();
    loss.backward();
    sgd.step();
    return loss;
  });

  training::Run run(flags, *net, sgd, batches,
                    {.also_save = {{"schedule", schedule}},
                     .quirks = {"images are padded with black, though the script asks for grey",
                                "green is normalised by 0.23, where ImageNet's deviation is 0.224"},
                     .model_name = model_name,
                     .preprocessing = plain(flags)});
  const auto evaluate = [&] {
    if (test_batches) run.record_test(training::evaluate(*net, *test_batches, flags.world));
  };

  training::Trainer trainer([&](const data::Batch& batch) { return step(batch[0], batch[1]); });
  trainer.on(training::Event::epoch_completed, [&] { schedule.step(); });
  trainer.on(training::Event::epoch_completed, {.every = epochs_between_evaluations}, evaluate);
  trainer.on(training::Event::completed, [&] {
    const bool is_scored = run.epoch_is_complete() && run.epoch() % epochs_between_evaluations == 0;
    if (!is_scored) evaluate();
  });
  trainer.run(run);
}

}  // namespace

int main(int argc, char** argv) {
  std::string model = "resnet18";
  return training::run_program(
      argc, argv,
      {.about = "Trains a model on CIFAR-10. The ranks share each batch.",
       .defaults = {.epochs = 3, .batch_size = 512, .lr = 0.1, .checkpoint_every = 200},
       .flags = {{"--model", &model, "A model that takes 32 x 32 images; see `wick models`",
                  nn::models::names(), /*is_fixed=*/true}},
       .has_quirks = true},
      [&](const training::Flags& flags) { train(model, flags); });
}
