// Fine-tunes a pretrained ResNet on CIFAR-10 or on photos of your own, in the manner of Horovod.
#include <strings.h>
#include <unistd.h>
#include <wick/wick.h>

#include <algorithm>
#include <cmath>
#include <iostream>

using namespace wick;
namespace fs = std::filesystem;

namespace {

struct Options {
  std::string model = "resnet50";
  std::string pretrained;
  int64_t accumulate = 1;
  int64_t image_size = 224;
  double val_fraction = 0;
  bool skip_bad_images = false;
  bool apply_exif = false;
};

struct Sets {
  std::shared_ptr<const data::Dataset> train;
  std::shared_ptr<const data::Dataset> test;
  int64_t classes;
  /// Without the random changes of training.
  data::Transform preprocessing;
};

data::Transform normalised(const data::Transform& transform, const training::Flags& flags) {
  if (!flags.fix_quirks) return transform;
  return data::Compose({transform, data::Normalize({0.485, 0.456, 0.406}, {0.229, 0.224, 0.225})});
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

/// The first of `names`, in any case, that holds folders. With only photos, "train" is a class.
std::optional<fs::path> find_split(const fs::path& root, std::initializer_list<const char*> names) {
  const auto is_class = [](const fs::directory_entry& entry) {
    return entry.is_directory() && !entry.path().filename().string().starts_with('.');
  };
  for (const char* name : names) {
    for (const fs::directory_entry& entry : fs::directory_iterator(root)) {
      if (strcasecmp(entry.path().filename().c_str(), name) != 0 || !entry.is_directory()) continue;
      if (std::ranges::any_of(fs::directory_iterator(entry), is_class)) return entry.path();
    }
  }
  return std::nullopt;
}

Sets load_cifar(const Options& own, const training::Flags& flags) {
  const data::Resize enlarge({own.image_size, own.image_size});
  const data::Transform plain = normalised(data::Compose({data::ToTensor(), enlarge}), flags);
  const auto open = [&](data::Split split) {
    return std::make_shared<data::Cifar10>(flags.data, split,
                                           data::StandardSetOptions{plain, flags.download});
  };
  if (own.val_fraction > 0) throw Error("--val-fraction: it is for photos; CIFAR-10 has a test set");
  return {open(data::Split::train), flags.eval ? open(data::Split::test) : nullptr, 10, plain};
}

/// Scores on a random part of `photos`, and trains on the rest.
void hold_out(const data::ImageFolder& photos, double fraction, uint64_t seed, Sets& sets) {
  const int64_t held =
      std::clamp<int64_t>(std::llround(fraction * static_cast<double>(photos.size())), 1, photos.size() - 1);
  const auto [rest, part] = data::random_split(photos, {photos.size() - held, held}, seed);
  sets.train = std::make_shared<data::Subset>(rest);
  sets.test = std::make_shared<data::Subset>(photos.with_transform(sets.preprocessing), part.indices());
}

Sets load_photos(const Options& own, const training::Flags& flags) {
  const auto open = [&](const fs::path& root, const data::Transform& transform, const auto& classes) {
    data::ImageFolder photos(root, {transform, classes, own.skip_bad_images, own.apply_exif});
    for (const auto& [path, reason] : photos.skipped()) {
      if (flags.world.rank() == 0) std::cerr << "skipped " << path.string() << ": " << reason << '\n';
    }
    return photos;
  };
  const int64_t side = own.image_size;
  const data::Compose centre({data::Resize(side * 256 / 224), data::CenterCrop(side), data::ToTensor()});
  const data::Compose random(
      {data::RandomResizedCrop(side, {.scale = {0.35, 1}}), data::RandomHorizontalFlip(), data::ToTensor()});
  const std::optional<fs::path> split = find_split(flags.data, {"train", "training"});
  const data::ImageFolder photos =
      open(split.value_or(flags.data), normalised(flags.augment ? random : centre, flags),
           std::vector<std::string>());
  Sets sets{std::make_shared<data::ImageFolder>(photos), nullptr, std::ssize(photos.classes()),
            normalised(centre, flags)};
  if (sets.classes < 2) throw Error("--data: it needs 2 classes, but has " + photos.describe());
  if (own.val_fraction > 0) hold_out(photos, own.val_fraction, flags.seed, sets);
  if (!flags.eval || !split || sets.test) return sets;
  if (const auto scored = find_split(flags.data, {"val", "valid", "validation", "test", "testing"}))
    sets.test = std::make_shared<data::ImageFolder>(open(*scored, sets.preprocessing, photos.classes()));
  return sets;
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
  const int64_t room = sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE) / flags.world.local_size();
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
  if (own.image_size < 32 || own.image_size > 4096) throw Error("--image-size: it must be from 32 to 4096");
  if (own.image_size == 32 && own.accumulate > 1)
    throw Error("--accumulate: a part may be one image, for which batch norm needs an --image-size above 32");
  if (own.val_fraction < 0 || own.val_fraction >= 1)
    throw Error("--val-fraction: it must be from 0 to below 1");
  if (!flags.download && !fs::exists(flags.data))
    throw Error("--data: " + flags.data.string() + " is not there; name your photos, or --download CIFAR-10");

  std::optional<dist::RankZeroFirst> one_download(std::in_place, world);
  const Sets sets = means_cifar(flags) ? load_cifar(own, flags) : load_photos(own, flags);
  const std::unique_ptr<nn::Layer> model = nn::models::create(own.model, [&](int64_t features) {
    nn::Sequential head(nn::Linear(features, sets.classes));
    if (!flags.fix_quirks) head.append(nn::Softmax(1));
    return head;
  });
  auto& net = dynamic_cast<nn::models::ResNet&>(*model);
  if (world.rank() == 0 && flags.init.empty() && own.pretrained != "none")
    net.load_pretrained(own.pretrained.empty() ? "hf:timm/" + own.model + ".tv_in1k" : own.pretrained);
  one_download.reset();

  flags.place(net);
  check_memory(net, std::min(loading.batch_size, sets.train->size() / world.size()) / own.accumulate,
               own.image_size, flags);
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

  training::Run run(flags, net, optimizer, data::Loader(sets.train, loading),
                    {.quirks = {"softmax feeds nll_loss, so the loss is minus the true class's probability",
                                "images are not normalised, though the pretrained weights expect it"},
                     .model_name = own.model,
                     .preprocessing = sets.preprocessing});
  if (own.accumulate > 1) run.print("--accumulate: batch norm sees each part of a batch alone");
  if (flags.eval && !sets.test)
    run.print("nothing is evaluated: --data has no val/ or test/; try --val-fraction 0.2");
  while (run.next_epoch()) {
    for (auto [x, y] : run.batches()) run.record_step(step(x, y));
    run.print("epoch " + std::to_string(run.epoch()) + "  mean loss " + std::to_string(run.epoch_loss()));
  }
  loading.batch_size = 16;
  if (flags.eval && sets.test)
    run.record_test(training::evaluate(net, data::Loader(sets.test, loading), world, {.loss = criterion}));
  run.finish();
}

}  // namespace

int main(int argc, char** argv) {
  Options own;
  const std::vector<std::string> models = {"resnet18", "resnet34", "resnet50", "resnet101", "resnet152"};
  return training::run_program(
      argc, argv,
      {.about = "Fine-tunes a ResNet on CIFAR-10 or a folder of images. The ranks share each batch.",
       .defaults = {.epochs = 4, .batch_size = 256, .lr = 0.001, .seed = 42},
       .flags = {{"--model", &own.model, "One of torchvision's ResNets", models},
                 {"--pretrained", &own.pretrained,
                  "A file, hf:REPO or none (default: hf:timm/MODEL.tv_in1k)"},
                 {"--accumulate", &own.accumulate, "Takes each batch in this many parts, to save memory"},
                 {"--image-size", &own.image_size, "The side of the images that the model sees"},
                 {"--val-fraction", &own.val_fraction,
                  "Score on this share of the training photos, held out"},
                 {"--apply-exif", &own.apply_exif, "Turn each photo upright, as its EXIF tag says"},
                 {"--skip-bad-images", &own.skip_bad_images, "Leave out files that cannot be decoded"}}},
      [&](const training::Flags& flags) { train(own, flags); });
}
