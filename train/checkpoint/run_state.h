// The part "run" of a checkpoint: where the run stands, and what it was made of.
#pragma once

#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "wick/data/read_image.h"
#include "wick/tensor/io/checkpoint_format.h"
#include "wick/tensor/state_dict.h"
#include "wick/train/checkpoint/dataset_fingerprint.h"
#include "wick/train/task.h"

namespace wick::training {

using io::pack_texts;
using io::unpack_texts;
/// The first text, or an empty one.
std::string only_text(const Tensor& bytes);

/// Each flag's name and value.
using Settings = std::vector<std::pair<std::string, std::string>>;

Tensor pack_settings(const Settings& settings);
Settings unpack_settings(const Tensor& bytes);
/// The flag's value, which is empty if there is no such flag.
std::string value_of(const Settings& settings, const std::string& name);

std::string name_of(Task task);
std::optional<Task> task_named(const std::string& name);

struct RunState {
  int64_t step = 0;
  /// Whole epochs so far.
  int64_t epochs = 0;
  /// The next batch of the epoch, times the batch size of all ranks together. So counted, the place survives
  /// a change of either.
  int64_t epoch_samples = 0;
  std::vector<double> epoch_losses{};
  bool is_stopped = false;
  /// Whether it was stopped or had no epoch left, as against reaching --steps.
  bool has_ended = false;
  bool has_untrained_head = false;
  /// Such a run goes on with the photos that format 1 would have listed.
  bool began_in_format_1 = false;
  double seconds = 0;
  int64_t metrics_lines = 0;
  /// The confusion matrix of the last evaluation, if there was one.
  Tensor confusion{};
  /// A row for each rank.
  Tensor rng_states{};
  /// The result of ModelModes::changes().
  std::vector<std::string> mode_changes{};
  /// The task is unknown until the run has taken a step, and in format 1.
  std::optional<Task> task{};
  uint64_t loader_seed = 0;
  /// This is 0 in format 1.
  int64_t epoch_steps = 0;

  int64_t threads = 0;
  /// The rate, momentum and weight decay with which the program made each group: float64 [groups, 3].
  Tensor hyperparameters{};
  Settings settings{};
  /// The working directory.
  std::string directory{};
  std::vector<std::string> classes{};
  std::string model_name{};
  /// The result of describe_head().
  std::string head{};
  /// The result of describe_settings().
  std::string model_settings{};
  std::string preprocessing{};
  /// [C, H, W] of every training image before its transform; empty if they differ, or if it is not known.
  Shape image_shape{};
  /// These are unknown for a data set of the program's own, unless the program tells.
  std::optional<data::ReadImageOptions> read_options{};
  /// Format 1 has none.
  std::optional<DatasetFingerprint> samples{};

  StateDict state_dict() const;
  void load_state_dict(const StateDict& stored);
};

}  // namespace wick::training
