// `wick train`: from labelled photos to a classifier. It is a training program like any user's.
#include <fmt/format.h>

#include <algorithm>

#include "wick/base/utf8.h"
#include "wick/cli/subcommands.h"
#include "wick/cli/train/features.h"
#include "wick/cli/train/plan.h"
#include "wick/cli/train/time_left.h"
#include "wick/dist/data_parallel.h"
#include "wick/dist/distributed_optimizer.h"
#include "wick/nn/models/create.h"
#include "wick/ops/autocast.h"
#include "wick/ops/binary.h"
#include "wick/ops/loss.h"
#include "wick/ops/unary.h"
#include "wick/optim/adam.h"
#include "wick/optim/schedule.h"
#include "wick/tensor/capture.h"
#include "wick/tensor/error.h"
#include "wick/train/preprocessing.h"
#include "wick/train/program.h"
#include "wick/train/run.h"

namespace wick::cli {
namespace {

namespace fs = std::filesystem;
using nn::models::Model;
using training::Flags;

struct TrainOptions {
  std::string model = "efficientnet_b0";
  std::string pretrained;
  int64_t image_size = 0;
  bool freeze = false;
  bool no_flip = false;
  bool no_balance = false;
  training::PhotoOptions photos{.default_val_fraction = 0.2, .skip_copies = true};
};

/// All that is settled before the first step.
struct Job {
  Regime regime = Regime::fine_tune;
  /// Where the weights came from, in words.
  std::string origin{};
  training::Photos photos{};
  data::Transform preprocessing = data::ToTensor();
  std::unique_ptr<Model> net{};
  /// Images that a rank scores at once.
  int64_t scoring_batch = 0;
};

training::Photos open_training_photos(const TrainOptions& own, const Job& job,
                                      const nn::models::Preprocessing& view, const Flags& flags) {
  training::PhotoOptions options = own.photos;
  options.pretrained = own.pretrained;
  options.test_transform = job.preprocessing;
  options.train_transform = flags.augment ? augmentation(job.regime, view, !own.no_flip) : job.preprocessing;
  training::Photos photos = training::open_photos(flags, options);
  if (photos.classes.size() < 2 && !photos.is_multilabel)
    throw Error("--data: it needs 2 classes, but has " + photos.train->describe());
  const fs::path out = fs::relative(fs::absolute(flags.out.empty() ? "runs" : flags.out), flags.data);
  if (*out.begin() != ".." && fs::is_directory(flags.data / photos.classes.front()))
    throw Error("--out: inside --data it would be taken for a class; choose another folder");
  return photos;
}

void check_flags(const TrainOptions& own, const Flags& flags) {
  if (!fs::exists(flags.data)) {
    const bool lost_its_run = flags.resume && !flags.resumes_checkpoint();
    throw Error((lost_its_run ? "--resume: " + flags.out.string() + " has no checkpoint, and " : "--data: ") +
                flags.data.string() + " is not there; name your photos with --data");
  }
  if (!own.photos.val.empty() && own.photos.val_fraction != 0)
    throw Error("--val-fraction: it would take the place of --val; give one of them");
  if (!flags.eval && flags.resumes_checkpoint() && fs::exists(flags.out / "best.safetensors"))
    throw Error("--no-eval: the run keeps its best epoch, so an epoch that is not scored would go unused");
}

void check_batch(const Job& job, const training::TrainingMemory& memory, const Flags& flags) {
  const int64_t ranks = flags.world.size();
  if (flags.batch_size < ranks) throw Error("--batch-size: it needs a photo for each rank");
  const int64_t images = std::min(flags.batch_size, job.photos.train->size()) / ranks;
  if (job.regime == Regime::frozen || flags.steps == 0 || images * memory.per_image <= memory.room) return;
  throw Error(fmt::format(
      "--batch-size: {} images at once need over {} MiB, but there are {}; lower it or --image-size", images,
      images * memory.per_image >> 20, memory.room >> 20));
}

/// A frozen backbone also keeps batch norm's statistics, and drops nothing.
void set_frozen(Model& net, bool is_frozen) {
  is_frozen ? net.freeze_backbone() : net.requires_grad_(true);
  net.train(!is_frozen);
}

Job prepare_job(const TrainOptions& own, Flags& flags) {
  const dist::World& world = flags.world;
  const std::string weights = own.pretrained.empty() ? nn::models::info(own.model).weights : own.pretrained;
  const bool is_pretrained = flags.init.empty() && weights != "none";
  if (is_pretrained && weights.empty())
    throw Error("--pretrained: " + own.model + " has no default weights; name a file, or none");
  Job job{.regime = own.freeze ? Regime::frozen : Regime::fine_tune,
          .origin = is_pretrained ? weights : flags.init.string()};
  if (job.origin.empty()) {
    if (own.freeze) throw Error("--freeze: it needs trained weights, but --pretrained is none");
    job = {.regime = Regime::from_scratch, .origin = "scratch"};
  }

  const bool loads = is_pretrained && !flags.resumes_checkpoint();
  const auto view = training::starting_preprocessing(flags, own.model, loads ? weights : "", own.image_size);
  job.preprocessing = training::eval_transform(view);
  job.photos = open_training_photos(own, job, view, flags);
  job.net = nn::models::create(own.model, std::ssize(job.photos.classes), {.image_size = view.crop_size});
  Model& net = *job.net;
  flags.place(net);

  const bool takes_bfloat16 = !own.freeze && training::is_bfloat16_faster(flags.device());
  flags.choose({.precision = takes_bfloat16 ? training::Precision::bf16 : flags.precision});
  const training::TrainingMemory memory = training::training_memory(own.model, net, flags);
  const int64_t count = job.photos.train->size();
  flags.choose({.epochs = choose_epochs(job.regime, count),
                .batch_size = choose_batch_size(job.regime, count, world.size(), memory)});
  check_batch(job, memory, flags);
  // A CPU is fastest while a batch's maps stay in its caches.
  job.scoring_batch = std::min<int64_t>(flags.device().is_cpu() ? 16 : 128, images_that_fit(memory));

  if (loads) {
    // With these, the pretrained head is kept only for the very same classes.
    net.set_class_names(job.photos.classes);
    const dist::RankZeroFirst download(world);
    if (world.rank() == 0 && !net.load_pretrained(weights) && flags.steps != 0) reset_head(net, job.photos);
  }
  dist::broadcast_parameters(net.state_dict(), world);
  flags.choose({.lr = choose_lr(job.regime, net, flags.batch_size)});
  set_frozen(net, own.freeze);
  return job;
}

/// With each class's log share added to its logit, the model learns the odds that it would have on balanced
/// photos.
Tensor logit_offsets(const Tensor& counts, const Flags& flags) {
  return log(clamp(counts, 1) / counts.mean()).to(flags.dtype()).to(flags.device());
}

void print_choices(training::Run& run, const TrainOptions& own, const Job& job, const Flags& flags) {
  const bool probes = probes_first(job.regime, job.photos.train->size());
  run.print(fmt::format("{} from {}, at {} pixels{}{}", own.model, io::printable(job.origin),
                        job.net->image_size(), own.freeze || probes ? "; only the head learns" : "",
                        probes ? " in epoch 1" : ""));
  run.print(fmt::format("--epochs {} --batch-size {} --lr {} --precision {}", flags.epochs, flags.batch_size,
                        flags.lr, to_string(flags.precision)));
  const Tensor counts = class_counts(job.photos);
  if (!job.photos.is_multilabel && !own.no_balance && counts.max().item() > 1.5 * counts.min().item()) {
    run.print(
        fmt::format("the classes have from {} to {} photos, and are learnt as if they were equally common",
                    counts.min().item(), counts.max().item()));
  }
  if (!job.photos.test) return run.print("nothing is scored, so the last weights are kept");
  run.print(fmt::format("each epoch is scored on {} other photos, and the best by {} is kept",
                        job.photos.test->size(),
                        job.photos.is_multilabel ? "mean average precision" : "balanced accuracy"));
}

/// Plain accuracy would pick a model that ignores the rare classes.
double kept_by(const training::Evaluation& result) {
  return result.is_multilabel ? result.mean_average_precision : result.balanced_accuracy;
}

std::string summary_of(const training::Evaluation& result, int64_t epoch) {
  const auto [low, high] = result.accuracy_interval();
  return fmt::format("best is epoch {}: accuracy {:.2f}% (95% interval {:.1f} to {:.1f}), {} {:.2f}%", epoch,
                     100 * result.accuracy, 100 * low, 100 * high, result.is_multilabel ? "mAP" : "balanced",
                     100 * kept_by(result));
}

void fit(const TrainOptions& own, const Job& job, const Flags& flags) {
  Model& net = *job.net;
  const training::Photos& photos = job.photos;
  std::optional<Features> train_features;
  std::optional<Features> test_features;
  if (own.freeze) train_features.emplace(net, photos.plain_train, flags);
  if (own.freeze && photos.test) test_features.emplace(net, photos.test, flags);
  nn::Layer& learner = own.freeze ? net.head() : net;

  data::LoaderOptions loading = flags.loader_options();
  loading.batch_size /= flags.world.size();
  // A short batch would jolt batch norm's statistics. Shuffling leaves out other photos each time.
  loading.drop_last = flags.shuffle && photos.train->size() >= flags.batch_size;
  const data::Loader batches(train_features ? train_features->dataset() : photos.train, loading);
  loading.batch_size = job.scoring_batch;
  const auto score = [&] {
    const Autocast as_predictions_are_made(false);
    const data::Loader scored(test_features ? test_features->dataset() : photos.test, loading);
    return training::evaluate(learner, scored, flags.world);
  };

  optim::AdamW adamw(param_groups(job.regime, net), {.lr = flags.lr});
  const int64_t steps = flags.epochs * batches.size();
  const bool probes = probes_first(job.regime, photos.train->size());
  optim::SequentialLR schedule = make_schedule(adamw, steps, probes ? batches.size() : 0);
  dist::DataParallel model(learner, flags.world);
  const Tensor offsets = logit_offsets(class_counts(photos), flags);
  auto step = capture([&](const Tensor& x, const Tensor& y) {
    const auto criterion = [&](const Tensor& logits) {
      if (photos.is_multilabel) return binary_cross_entropy_with_logits(logits, y);
      return cross_entropy(own.no_balance ? logits : logits + offsets, y);
    };
    adamw.zero_grad();
    const Tensor loss = own.freeze ? criterion(model(x)) : net.training_loss(model(x), criterion);
    loss.backward();
    adamw.step();
    return loss;
  });

  training::Run run(flags, net, adamw, batches,
                    {.model_name = own.model,
                     .preprocessing = job.preprocessing,
                     .task = photos.is_multilabel ? training::Task::multilabel : training::Task::multiclass,
                     .source = photos.train});
  print_choices(run, own, job, flags);
  if (run.step() >= steps)
    run.print("the run has had all its epochs; to train on, give a higher total as --epochs");
  if (train_features) run.print("computing each photo's features, which is most of the work");
  for (const auto& features : {train_features, test_features}) {
    if (features) features->compute(job.scoring_batch);
  }
  TimeLeft time_left(run, {.last_step = std::min(steps, flags.steps.value_or(steps)),
                           .probe_steps = probes ? batches.size() : 0,
                           .scored_per_trained = photos.test ? static_cast<double>(photos.test->size()) /
                                                                   static_cast<double>(photos.train->size())
                                                             : 0});

  training::Evaluation last;
  while (run.next_epoch()) {
    if (probes) set_frozen(net, run.epoch() == 1);
    for (auto [x, y] : run.batches()) {
      run.record_step(step(x, y));
      schedule.step();
      time_left.after_step();
    }
    run.print(fmt::format("epoch {}/{}  mean loss {:.4f}", run.epoch(), flags.epochs, run.epoch_loss()));
    if (!photos.test || !run.epoch_is_complete()) continue;
    last = score();
    run.record_test(last);
    run.keep_best(kept_by(last));
  }

  if (photos.test) {
    const int64_t best_step = run.load_best();
    if (best_step != run.step() || last.samples == 0) last = score();
    best_step > 0 ? run.print(summary_of(last, best_step / batches.size())) : run.record_test(last);
    if (const auto unscored = std::ranges::find(last.support, 0); unscored != last.support.end()) {
      run.print(
          fmt::format("the scores say nothing of {} of the classes, such as {}, which had no photo to score",
                      std::ranges::count(last.support, 0),
                      io::printable(photos.classes[unscored - last.support.begin()])));
    }
    run.record_mistakes(net, *photos.test, last);
  }
  run.finish();
  run.print("see " + io::printable((run.folder() / "report.html").string()));
}

}  // namespace

int train(std::span<const char* const> words) {
  std::vector<const char*> arguments(words.begin(), words.end());
  arguments.front() = "wick train";
  TrainOptions own;
  training::PhotoOptions& photos = own.photos;
  const auto fixed = [](training::Flag flag) {
    flag.is_fixed = true;
    return flag;
  };
  return training::run_program(
      static_cast<int>(arguments.size()), arguments.data(),
      {.about = "Trains a classifier on labelled photos, and chooses whatever you leave out.",
       .flags = {fixed({"--model", &own.model, "A ready-made model; see `wick models`", nn::models::names()}),
                 fixed({"--pretrained", &own.pretrained,
                        "A file, a run, hf:REPO or none (default: the model's own)"}),
                 fixed({"--image-size", &own.image_size,
                        "The side of the images that the model sees; 0 takes the weights'"}),
                 fixed({"--freeze", &own.freeze, "Train only the head, on features that are computed once"}),
                 {"--no-flip", &own.no_flip, "Never mirror a photo, as for text or for left and right"},
                 fixed({"--no-balance", &own.no_balance,
                        "Let the model favour the classes that have more photos"}),
                 fixed({"--val", &photos.val, "Photos to score on, in place of a split of --data"}),
                 fixed({"--val-fraction", &photos.val_fraction,
                        "Hold out this share of each class; 0 takes a split of --data, or else a fifth"}),
                 {"--labels", &photos.labels, "A CSV or TSV file of the images' names and labels"},
                 fixed({"--labels-from-names", &photos.labels_from_names,
                        "Take labels from names such as cat.12.jpg"}),
                 fixed({"--no-splits", &photos.no_splits, "Take every folder of --data for a class"}),
                 fixed({"--white-level", &photos.white_level, "White in 16-bit images; 0 finds it"}),
                 {"--skip-bad-images", &photos.skip_bad_images, "Leave out files that cannot be decoded"}},
       .chooses_defaults = true},
      [&](Flags flags) {
        check_flags(own, flags);
        const Job job = prepare_job(own, flags);
        fit(own, job, flags);
      });
}

}  // namespace wick::cli
