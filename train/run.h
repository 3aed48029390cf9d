// One training run: its place in the data, its checkpoints, and its logs.
//
//   training::Run run(flags, model, optimizer, loader);
//   while (run.next_epoch()) {
//     for (auto [x, y] : run.batches()) run.record_step(step(x, y));
//   }
//   run.finish();
#pragma once

#include <filesystem>
#include <iterator>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "wick/data/read_image.h"
#include "wick/data/transforms.h"
#include "wick/optim/optimizer.h"
#include "wick/tensor/error.h"
#include "wick/train/checkpoint.h"
#include "wick/train/flags.h"
#include "wick/train/metrics.h"
#include "wick/train/task.h"

namespace wick::training {

/// Makes the folder for the results, and returns it: --out, or else a new one under runs/. Throws if it
/// cannot be written, or if it holds a run and neither --resume nor --overwrite was given. A program that
/// trains several models names a subfolder for each, and those are made and checked instead. Only rank 0 uses
/// the disk.
std::filesystem::path prepare_out(const Flags& flags, const std::vector<std::string>& subfolders = {});

/// Makes the folder for a copy of the final weights, which the program will save outside the run's. Throws if
/// the file cannot be written, or if it exists, unless --overwrite was given or it is this run's own.
void claim_weights_file(const Flags& flags, const std::filesystem::path& path);

struct RunOptions {
  /// What a checkpoint holds beside the model and the optimiser, such as `{{"stopping", stopping}}`.
  std::vector<CheckpointPart> also_save{};
  /// The default is prepare_out()'s. A folder that holds a run needs --resume or --overwrite.
  std::filesystem::path folder{};
  /// Prints the mean loss of every so many steps of an epoch; 0 prints none.
  int64_t print_every = 0;
  /// Where the program follows its original script to a fault. Each is printed under --keep-quirks.
  std::vector<std::string> quirks{};
  /// The checkpoint keeps the model's name in nn::models, if it has one.
  std::string model_name{};
  /// What prepares an image for the trained model, for the checkpoint. The default is the training set's
  /// transform.
  std::optional<data::Transform> preprocessing{};
  /// The name of each of the model's outputs. By default, the classes of a training set that is one of
  /// Wick's.
  std::vector<std::string> classes{};
  /// By default the run tells it from the losses that its steps take, and from their labels.
  std::optional<Task> task{};
  /// How a data set of your own reads its image files, for the checkpoint. Wick's own sets tell the run.
  std::optional<data::ReadImageOptions> read_options{};
  /// The images from which the loader's samples were computed, as features are. The run then takes its
  /// classes, its preprocessing and the record of its samples from these.
  std::shared_ptr<const data::Dataset> source{};
};

/// A signal, such as that of Ctrl-C, has stopped a run, after it saved a checkpoint.
class Interrupted : public Error {
 public:
  Interrupted(const std::string& message, int signal) : Error(message), signal_(signal) {}
  int signal() const { return signal_; }

 private:
  int signal_;
};

/// Every rank makes the same calls; rank 0 writes and prints. Checkpoints are saved when the loop comes
/// round, so they hold all that its body has done.
class Run {
 public:
  /// The rest of an epoch, for a range-based `for`.
  class Batches {
   public:
    Batches begin() const { return {run_, true}; }
    static std::default_sentinel_t end() { return {}; }
    data::Batch operator*() const { return batch_.value(); }
    void operator++();
    bool operator==(std::default_sentinel_t /*end*/) const { return !batch_; }

   private:
    friend class Run;
    Batches(Run* run, bool is_started) : run_(run) {
      if (is_started) ++*this;
    }

    Run* run_;
    std::optional<data::Batch> batch_;
  };

  /// With --resume, it loads the checkpoint. The model, the optimiser and `also_save` must outlive it.
  Run(const Flags& flags, nn::Module& model, optim::Optimizer& optimizer, const data::Loader& batches,
      RunOptions options = {});
  ~Run();
  Run(const Run&) = delete;
  Run& operator=(const Run&) = delete;

  /// Ends the epoch under way, and begins the next, if the run has one.
  bool next_epoch();
  [[nodiscard]] Batches batches() { return {this, false}; }
  /// The loss of the batch that was handed out last. On a GPU it does not wait for that step. It throws, on
  /// all ranks together, once a loss turns out not to be finite.
  void record_step(const Tensor& loss);
  /// Throws if its labels do not mean the run's classes and, after recording it, if the loss is not finite.
  void record_test(const Evaluation& evaluation);
  /// Makes the report show `evaluation` in place of the last test, with pictures of its mistakes and of where
  /// `model` looked. It must be of this model, as it is now, on `scored`. The model, its gradients and the
  /// random state stay as they are.
  void record_mistakes(nn::Layer& model, const data::Dataset& scored, const Evaluation& evaluation);
  /// Logs any other figure, such as "val/mae", at the current step. Only rank 0's value is kept.
  void record_scalar(std::string_view tag, double value);
  /// Saves the model's weights as best.safetensors, unless that holds some with a higher score. The run's
  /// folder then serves those.
  void keep_best(double score);
  /// Gives the model the weights that keep_best() kept, and returns their step; 0 if there are none. Call it
  /// after the loop. The checkpoint keeps the last weights, to resume from.
  int64_t load_best();
  /// Saves the model's weights as they are now, in a safetensors file that serves alone.
  void save_weights(const std::filesystem::path& path);
  /// Ends the run after this step.
  void stop();
  /// Writes model.safetensors and report.html. Then it throws Interrupted if a signal came after the last
  /// step.
  void finish();

  /// Steps so far, those before a resume included.
  int64_t step() const;
  /// The epoch under way, counted from 1. Outside the loop, these three speak of the last one begun.
  int64_t epoch() const;
  /// Whether this epoch's last batch has been handed out. --steps and stop() can end an epoch before that.
  bool epoch_is_complete() const;
  /// The mean over the ranks and this epoch's steps so far. It waits for the device.
  double epoch_loss();
  /// The run's folder, which means something only on rank 0.
  const std::filesystem::path& folder() const;
  /// Prints a line on rank 0, above the progress bar.
  void print(const std::string& line);

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace wick::training
