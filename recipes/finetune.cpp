// Fine-tunes a pretrained ResNet-50 on CIFAR-10 or on photos of your own, in the manner of Horovod.
#include <wick/wick.h>

#include <algorithm>
#include <iostream>

using namespace wick;
namespace fs = std::filesystem;

namespace {

struct Options {
  std::string pretrained = "hf:timm/resnet50.tv_in1k";
  int64_t accumulate = 1;
  int64_t image_size = 224;
  bool skip_bad_images = false;
};

struct Sets {
  data::ImageDataset train;
  std::optional<data::ImageDataset> test;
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

bool holds_folders(const fs::path& path) {
  const auto is_folder = [](const fs::directory_entry& entry) { return entry.is_directory(); };
  return fs::is_directory(path) && std::ranges::any_of(fs::directory_iterator(path), is_folder);
}

Sets load_cifar(const Options& own, const training::Flags& flags) {
  const data::Resize enlarge({own.image_size, own.image_size});
  const data::Transform plain = normalised(data::Compose({data::ToTensor(), enlarge}), flags);
  Sets sets{data::Cifar10(flags.data, data::Split::train, {plain, flags.download}), std::nullopt, plain};
  if (flags.eval) sets.test = data::Cifar10(flags.data, data::Split::test, {plain, flags.download});
  return sets;
}

Sets load_photos(const Options& own, const training::Flags& flags) {
  const auto open = [&](const fs::path& root, const data::Transform& transform, const auto& classes) {
    data::ImageFolder photos(root, {transform, classes, own.skip_bad_images});
    for (const auto& [path, reason] : photos.skipped()) {
      if (flags.world.rank() == 0) std::cerr << "skipped " << path.string() << ": " << reason << '\n';
    }
    return photos;
  };
  const int64_t side = own.image_size;
  const data::Compose centre({data::Resize(side * 256 / 224), data::CenterCrop(side), data::ToTensor()});
  const data::Compose random(
      {data::RandomResizedCrop(side, {.scale = {0.35, 1}}), data::RandomHorizontalFlip(), data::ToTensor()});
  const bool is_split = holds_folders(flags.data / "train");  // Or else trains are one of the classes.
  Sets sets{open(is_split ? flags.data / "train" : flags.data,
                 normalised(flags.augment ? random : centre, flags), std::vector<std::string>()),
            std::nullopt, normalised(centre, flags)};
  if (sets.train.classes().size() < 2)
    throw Error("--data: it needs 2 classes, but has " + sets.train.describe());
  for (const char* name : {"val", "valid", "validation", "test"}) {
    if (flags.eval && is_split && !sets.test && fs::is_directory(flags.data / name))
      sets.test = open(flags.data / name, sets.preprocessing, sets.train.classes());
  }
  return sets;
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
  if (!flags.download && !fs::exists(flags.data))
    throw Error("--data: " + flags.data.string() + " is not there; name your photos, or --download CIFAR-10");

  std::optional<dist::RankZeroFirst> one_download(std::in_place, world);
  const Sets sets = means_cifar(flags) ? load_cifar(own, flags) : load_photos(own, flags);
  nn::models::ResNet net = nn::models::resnet50([&](int64_t features) {
    nn::Sequential head(nn::Linear(features, std::ssize(sets.train.classes())));
    if (!flags.fix_quirks) head.append(nn::Softmax(1));
    return head;
  });
  if (world.rank() == 0 && flags.init.empty() && own.pretrained != "none")
    net.load_pretrained(own.pretrained);
  one_download.reset();

  flags.place(net);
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
                     .model_name = "resnet50",
                     .preprocessing = sets.preprocessing});
  if (own.accumulate > 1) run.print("--accumulate: batch norm sees each part of a batch alone");
  if (flags.eval && !sets.test) run.print("nothing is evaluated: --data has no train/ with val/ or test/");
  while (run.next_epoch()) {
    for (auto [x, y] : run.batches()) run.record_step(step(x, y));
    run.print("epoch " + std::to_string(run.epoch()) + "  mean loss " + std::to_string(run.epoch_loss()));
  }
  loading.batch_size = 16;
  if (sets.test)
    run.record_test(training::evaluate(net, data::Loader(*sets.test, loading), world, {.loss = criterion}));
  run.finish();
}

}  // namespace

int main(int argc, char** argv) {
  Options own;
  return training::run_program(
      argc, argv,
      {.about = "Fine-tunes ResNet-50 on CIFAR-10 or a folder of images. The ranks share each batch.",
       .defaults = {.epochs = 4, .batch_size = 256, .lr = 0.001, .seed = 42},
       .flags = {{"--pretrained", &own.pretrained, "The trunk's weights: a file, hf:REPO or none"},
                 {"--accumulate", &own.accumulate, "Takes each batch in this many parts, to save memory"},
                 {"--image-size", &own.image_size, "The side of the images that the model sees"},
                 {"--skip-bad-images", &own.skip_bad_images, "Leave out files that cannot be decoded"}}},
      [&](const training::Flags& flags) { train(own, flags); });
}
