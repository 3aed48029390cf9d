// Fine-tunes a pretrained model on CIFAR-10 or on photos of your own, in the manner of Horovod.
#include <wick/wick.h>

#include <algorithm>

using namespace wick;
namespace fs = std::filesystem;

namespace {

constexpr int64_t least_side = 32;
constexpr int64_t most_side = 4096;

struct Options {
  std::string model = "resnet50";
  std::string pretrained;
  int64_t accumulate = 1;
  int64_t image_size = 224;
  training::PhotoOptions photos;
};

struct Sets {
  training::Photos photos;
  /// Without the random changes of training.
  data::Transform preprocessing;
};

data::Transform normalised(const data::Transform& transform, const Options& own,
                           const training::Flags& flags) {
  if (!flags.fix_quirks) return transform;
  const nn::models::ModelInfo& info = nn::models::info(own.model);
  return data::Compose({transform, data::Normalize(info.mean, info.std)});
}

/// Any other folder is taken for one of images.
bool means_cifar(const training::Flags& flags) {
  if (!fs::is_directory(flags.data) || (flags.download && flags.data == "data")) return true;
  const auto is_cifars = [](const fs::directory_entry& entry) {
    const std::string name = entry.path().filename();
    return name.starts_with("cifar-10-") || name.starts_with("data_batch_");
  };
  return fs::is_empty(flags.data) || std::ranges::any_of(fs::directory_iterator(flags.data), is_cifars);
}

Sets load_cifar(const Options& own, const training::Flags& flags) {
  const data::Resize enlarge({own.image_size, own.image_size});
  const data::Transform plain = normalised(data::Compose({data::ToTensor(), enlarge}), own, flags);
  const auto open = [&](data::Split split) {
    return std::make_shared<data::Cifar10>(flags.data, split,
                                           data::StandardSetOptions{plain, flags.download});
  };
  if (own.photos.val_fraction != 0) throw Error("--val-fraction: it is for photos; CIFAR-10 has a test set");
  const dist::RankZeroFirst one_download(flags.world);
  const std::shared_ptr<const data::Cifar10> train = open(data::Split::train);
  return {{train, flags.eval ? open(data::Split::test) : nullptr, train->classes()}, plain};
}

Sets load_photos(const Options& own, const training::Flags& flags) {
  const int64_t side = own.image_size;
  const nn::models::ModelInfo& info = nn::models::info(own.model);
  const data::Compose centre(
      {data::Resize(side * info.resize_size / info.crop_size), data::CenterCrop(side), data::ToTensor()});
  const data::Compose random(
      {data::RandomResizedCrop(side, {.scale = {0.35, 1}}), data::RandomHorizontalFlip(), data::ToTensor()});
  training::PhotoOptions options = own.photos;
  options.train_transform = normalised(flags.augment ? random : centre, own, flags);
  options.test_transform = normalised(centre, own, flags);
  const training::Photos photos = training::open_photos(flags, options);
  if (photos.classes.size() < 2)
    throw Error("--data: it needs 2 classes, but has " + photos.train->describe());
  return {photos, options.test_transform};
}

/// A process that outgrows the machine is killed without a word, so weigh what a small image leaves for the
/// backward pass. A GPU reports its own lack of memory.
void check_memory(nn::Layer& net, int64_t images, int64_t side, const training::Flags& flags) {
  if (flags.device().is_cuda() || flags.steps == 0) return;
  constexpr int64_t small_side = 64;
  const auto bytes_for = [&](int64_t count) {
    const Tensor scores = net(zeros({count, 3, small_side, small_side}, {flags.dtype()}));
    return memory_stats().allocated;
  };
  net.eval();
  const int64_t each = (bytes_for(2) - bytes_for(1)) * side * side / (small_side * small_side);
  net.train();
  const int64_t room = memory_limit() / flags.world.local_size();
  if (images * each <= room) return;
  throw Error("--batch-size: " + std::to_string(images) + " images at once need over " +
              std::to_string(images * each >> 30) + " GiB, but there are " + std::to_string(room >> 30) +
              "; lower it or --image-size, or take it in parts with --accumulate");
}

void train(const Options& own, const training::Flags& flags) {
  const dist::World& world = flags.world;
  data::LoaderOptions loading = flags.loader_options();
  loading.batch_size /= world.size();
  if (own.accumulate < 1) throw Error("--accumulate: it must be at least 1");
  if (loading.batch_size < own.accumulate)
    throw Error("--batch-size: it needs a sample for each rank, and for each part of --accumulate");
  if (own.image_size < least_side || own.image_size > most_side)
    throw Error("--image-size: it must be from 32 to 4096");
  const nn::models::ModelInfo& info = nn::models::info(own.model);
  const std::string weights = own.pretrained.empty() ? info.weights : own.pretrained;
  const bool loads_weights = flags.init.empty() && !flags.resumes_checkpoint() && weights != "none";
  if (loads_weights && weights.empty())
    throw Error("--pretrained: " + own.model + " has no default weights; name a file, or none");
  if (own.image_size == 32 && own.accumulate > 1)
    throw Error("--accumulate: a part may be one image, for which batch norm needs an --image-size above 32");
  if (!flags.download && !fs::exists(flags.data))
    throw Error("--data: " + flags.data.string() + " is not there; name your photos, or --download CIFAR-10");

  const Sets opened = means_cifar(flags) ? load_cifar(own, flags) : load_photos(own, flags);
  const training::Photos& sets = opened.photos;
  const auto model = nn::models::create(own.model, [&](int64_t features) {
    nn::Sequential head(nn::Linear(features, std::ssize(sets.classes)));
    if (!flags.fix_quirks) head.append(nn::Softmax(1));
    return head;
  });
  nn::models::Model& net = *model;
  flags.place(net);
  check_memory(net, std::min(loading.batch_size, sets.train->size() / world.size()) / own.accumulate,
               own.image_size, flags);
  if (loads_weights) {
    // With these, the pretrained head is kept only for the very same classes.
    net.set_class_names(sets.classes);
    const dist::RankZeroFirst download(world);
    if (world.rank() == 0) net.load_pretrained(weights);
  }

  optim::Adam adam(net.parameters(), {.lr = flags.lr});
  dist::broadcast_parameters(net.state_dict(), world);
  dist::broadcast_optimizer_state(adam, world);
  dist::DistributedOptimizer optimizer(adam, world);
  const auto criterion = [&](const Tensor& scores, const Tensor& labels) {
    return flags.fix_quirks ? cross_entropy(scores, labels) : nll_loss(scores, labels);
  };
  auto step = capture([&](const Tensor& x, const Tensor& y) {
    optimizer.zero_grad();
    Tensor total;
    for (int64_t parts = std::min(own.accumulate, y.numel()), begin = 0; parts > 0; --parts) {
      const dist::NoSync until_the_last(parts > 1);
      const int64_t end = begin + (y.numel() - begin + parts - 1) / parts;
      const double share = static_cast<double>(end - begin) / static_cast<double>(y.numel());
      const Tensor loss = criterion(net(x.slice(0, begin, end)), y.slice(0, begin, end)) * share;
      loss.backward();
      total = total.defined() ? total + loss.detach() : loss.detach();
      begin = end;
    }
    optimizer.step();
    return total;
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
  std::vector<std::string> models = nn::models::names();
  std::erase_if(models, [](const std::string& name) {
    return nn::models::info(name).min_size > least_side || nn::models::info(name).max_size < most_side;
  });
  return training::run_program(
      argc, argv,
      {.about = "Fine-tunes a model on CIFAR-10 or a folder of images. The ranks share each batch.",
       .defaults = {.epochs = 4, .batch_size = 256, .lr = 0.001, .seed = 42},
       .flags = {{"--model", &own.model, "One of torchvision's models", models, fixed},
                 {"--pretrained",
                  &own.pretrained,
                  "A file, hf:REPO or none (default: the model's own)",
                  {},
                  fixed},
                 {"--accumulate", &own.accumulate, "Takes each batch in this many parts, to save memory"},
                 {"--image-size", &own.image_size, "The side of the images that the model sees"},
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
                 {"--no-splits", &own.photos.no_splits, "Take every folder of --data for a class", {}, fixed},
                 {"--white-level", &own.photos.white_level, "White in 16-bit images; 0 finds it", {}, fixed},
                 {"--skip-bad-images", &own.photos.skip_bad_images,
                  "Leave out files that cannot be decoded"}},
       .has_quirks = true},
      [&](const training::Flags& flags) { train(own, flags); });
}
