// Fine-tunes a pretrained model on CIFAR-10 or on photos of your own, in the manner of Horovod.
#include <wick/wick.h>

#include <algorithm>

using namespace wick;
using nn::models::Preprocessing;
namespace fs = std::filesystem;

namespace {

struct Options {
  std::string model = "resnet50";
  std::string pretrained;
  int64_t accumulate = 1;
  int64_t image_size = 0;
  std::string transform_input;
  training::PhotoOptions photos;
};

struct Sets {
  training::Photos photos;
  /// Without the random changes of training.
  data::Transform preprocessing;
};

data::Transform normalised(const data::Transform& transform, const Preprocessing& view) {
  return view.mean.empty() ? transform : data::Compose({transform, data::Normalize(view.mean, view.std)});
}

/// Any other file or folder is taken for a set of photos.
bool means_cifar(const training::Flags& flags) {
  if (fs::is_regular_file(flags.data)) return flags.data.filename().string().starts_with("cifar-10-");
  if (!fs::is_directory(flags.data) || (flags.download && flags.data == "data")) return true;
  const auto is_cifars = [](const fs::directory_entry& entry) {
    const std::string name = entry.path().filename();
    return name.starts_with("cifar-10-") || name.starts_with("data_batch_");
  };
  return fs::is_empty(flags.data) || std::ranges::any_of(fs::directory_iterator(flags.data), is_cifars);
}

Sets load_cifar(const Options& own, const Preprocessing& view, const training::Flags& flags) {
  const data::Resize enlarge({view.crop_size, view.crop_size});
  const data::Transform plain = normalised(data::Compose({data::ToTensor(), enlarge}), view);
  const auto open = [&](data::Split split) {
    return std::make_shared<data::Cifar10>(flags.data, split,
                                           data::StandardSetOptions{plain, flags.download});
  };
  if (own.photos.val_fraction != 0) throw Error("--val-fraction: it is for photos; CIFAR-10 has a test set");
  const dist::RankZeroFirst one_download(flags.world);
  const std::shared_ptr<const data::Cifar10> train = open(data::Split::train);
  return {{train, flags.eval ? open(data::Split::test) : nullptr, train->classes()}, plain};
}

Sets load_photos(const Options& own, const Preprocessing& view, const training::Flags& flags) {
  const auto filter = view.is_bicubic ? data::InterpolationMode::bicubic : data::InterpolationMode::bilinear;
  const data::Compose random(
      {data::RandomResizedCrop(view.crop_size, {.scale = {0.35, 1}, .interpolation = filter}),
       data::RandomHorizontalFlip(), data::ToTensor()});
  training::PhotoOptions options = own.photos;
  options.pretrained = own.pretrained;
  options.test_transform = training::eval_transform(view);
  options.train_transform = flags.augment ? normalised(random, view) : options.test_transform;
  const training::Photos photos = training::open_photos(flags, options);
  if (photos.classes.size() < 2)
    throw Error("--data: it needs 2 classes, but has " + photos.train->describe());
  if (photos.is_multilabel)
    throw Error("--data: its images have several labels, and this recipe learns one; use `wick train`");
  return {photos, options.test_transform};
}

/// A process that outgrows the machine is killed without a word. A GPU reports its own lack of memory.
void check_memory(const std::string& name, nn::models::Model& net, int64_t images,
                  const training::Flags& flags) {
  if (flags.device().is_cuda() || flags.steps == 0) return;
  const auto [each, room] = training::training_memory(name, net, flags);
  if (images * each <= room) return;
  throw Error("--batch-size: " + std::to_string(images) + " images at once need over " +
              std::to_string(images * each >> 30) + " GiB, but there are " + std::to_string(room >> 30) +
              "; lower it or --image-size, or take it in parts with --accumulate");
}

/// A part of a batch may be one image, which must leave each batch norm more than one value in a channel.
void check_lone_image(nn::models::Model& net, const training::Flags& flags) {
  const int64_t side = net.image_size();
  // From this side on, no model shrinks a map to one pixel.
  if (side >= 224) return;
  const graph::Graph ops = nn::record(net, zeros({1, 3, side, side}, {flags.dtype(), flags.device()}));
  for (const graph::Node& node : ops.nodes) {
    const Shape& shape = ops.values[node.outputs.front()].shape;
    if (node.op == "batch_norm" && shape.numel() == shape[1]) {
      throw Error("--accumulate: a part may be one image, for which batch norm needs an --image-size above " +
                  std::to_string(side));
    }
  }
}

void train(const Options& own, const training::Flags& flags) {
  const dist::World& world = flags.world;
  data::LoaderOptions loading = flags.loader_options();
  loading.batch_size /= world.size();
  if (own.accumulate < 1) throw Error("--accumulate: it must be at least 1");
  if (loading.batch_size < own.accumulate)
    throw Error("--batch-size: it needs a sample for each rank, and for each part of --accumulate");
  const nn::models::ModelInfo& info = nn::models::info(own.model);
  const std::string weights = own.pretrained.empty() ? info.weights : own.pretrained;
  const bool loads_weights = flags.init.empty() && !flags.resumes_checkpoint() && weights != "none";
  if (loads_weights && weights.empty())
    throw Error("--pretrained: " + own.model + " has no default weights; name a file, or none");
  if (!flags.download && !fs::exists(flags.data))
    throw Error("--data: " + flags.data.string() + " is not there; name your photos, or --download CIFAR-10");

  Preprocessing view =
      training::starting_preprocessing(flags, own.model, loads_weights ? weights : "", own.image_size);
  if (!flags.fix_quirks) view.mean = view.std = {};
  const Sets opened = means_cifar(flags) ? load_cifar(own, view, flags) : load_photos(own, view, flags);
  const training::Photos& sets = opened.photos;
  const auto make_head = [&](int64_t features) {
    nn::Sequential head(nn::Linear(features, std::ssize(sets.classes)));
    if (!flags.fix_quirks) head.append(nn::Softmax(1));
    return head;
  };
  const auto model = nn::models::create(own.model, make_head, {.image_size = view.crop_size});
  nn::models::Model& net = *model;
  const auto apply_flag = [&] {
    if (!own.transform_input.empty()) net.set_transform_input(own.transform_input == "on");
  };
  apply_flag();
  flags.place(net);
  if (own.accumulate > 1) check_lone_image(net, flags);
  check_memory(own.model, net,
               std::min(loading.batch_size, sets.train->size() / world.size()) / own.accumulate, flags);
  if (loads_weights) {
    // With these, the pretrained head is kept only for the very same classes.
    net.set_class_names(sets.classes);
    const dist::RankZeroFirst download(world);
    if (world.rank() == 0) net.load_pretrained(weights);
  }
  // The flag answers for weights that do not say, and overrules those that do.
  apply_flag();

  optim::Adam adam(net.parameters(), {.lr = flags.lr});
  dist::broadcast_parameters(net.state_dict(), world);
  dist::broadcast_optimizer_state(adam, world);
  dist::DistributedOptimizer optimizer(adam, world);
  const auto criterion = [&](const Tensor& scores, const Tensor& labels) {
    return flags.fix_quirks ? cross_entropy(scores, labels) : nll_loss(scores, labels);
  };
  const auto loss_of = [&](const Tensor& x, const Tensor& y) {
    return net.training_loss(net(x), [&](const Tensor& scores) { return criterion(scores, y); });
  };
  auto step = capture([&](const Tensor& x, const Tensor& y) {
    optimizer.zero_grad();
    Tensor loss = training::accumulate_gradients(own.accumulate, loss_of, x, y);
    optimizer.step();
    return loss;
  });

  training::Run run(
      flags, net, optimizer, data::Loader(sets.train, loading),
      {.quirks = {"softmax feeds nll_loss, so the loss is minus the true class's probability",
                  "images are not normalised, though the pretrained weights expect it",
                  "photos are read as torchvision reads them, without their rotation or transparency"},
       .model_name = own.model,
       .preprocessing = opened.preprocessing});
  if (own.accumulate > 1) run.print("--accumulate: batch norm sees each part of a batch alone");
  if (flags.eval && !sets.test)
    run.print("nothing is evaluated: --data has no val/ or test/; try --val-fraction 0.2");
  while (run.next_epoch()) {
    for (auto [x, y] : run.batches()) run.record_step(step(x, y));
    run.print("epoch " + std::to_string(run.epoch()) + "  mean loss " + std::to_string(run.epoch_loss()));
  }
  loading.batch_size = 16;
  if (sets.test)
    run.record_test(training::evaluate(net, data::Loader(sets.test, loading), world, {.loss = criterion}));
  run.finish();
}

}  // namespace

int main(int argc, char** argv) {
  Options own;
  constexpr bool fixed = true;
  return training::run_program(
      argc, argv,
      {.about = "Fine-tunes a model on CIFAR-10 or a folder of images. The ranks share each batch.",
       .defaults = {.epochs = 4, .batch_size = 256, .lr = 0.001, .seed = 42},
       .flags = {{"--model", &own.model, "A ready-made model; see `wick models`", nn::models::names(), fixed},
                 {"--pretrained",
                  &own.pretrained,
                  "A file, a folder, hf:REPO or none (default: the model's own)",
                  {},
                  fixed},
                 {"--accumulate", &own.accumulate, "Takes each batch in this many parts, to save memory"},
                 {"--image-size", &own.image_size,
                  "The side of the images that the model sees; 0 takes the weights'"},
                 {"--transform-input",
                  &own.transform_input,
                  "For GoogLeNet and Inception (default: as the weights say)",
                  {"on", "off"},
                  fixed},
                 {"--val-fraction",
                  &own.photos.val_fraction,
                  "Score on this share of each class, held out",
                  {},
                  fixed},
                 {"--apply-exif",
                  &own.photos.apply_exif,
                  "Turn photos upright even with --keep-quirks",
                  {},
                  fixed},
                 {"--labels", &own.photos.labels, "A CSV or TSV file of the images' names and labels"},
                 {"--labels-from-names",
                  &own.photos.labels_from_names,
                  "Take labels from names such as cat.12.jpg",
                  {},
                  fixed},
                 {"--no-splits", &own.photos.no_splits, "Take every folder of --data for a class", {}, fixed},
                 {"--white-level", &own.photos.white_level, "White in 16-bit images; 0 finds it", {}, fixed},
                 {"--skip-bad-images", &own.photos.skip_bad_images,
                  "Leave out files that cannot be decoded"}},
       .has_quirks = true},
      [&](const training::Flags& flags) { train(own, flags); });
}
