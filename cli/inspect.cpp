// `wick inspect`: the tensors of a file, or what a checkpoint is of.
#include <fmt/format.h>

#include <algorithm>

#include "wick/cli/subcommands.h"
#include "wick/cli/text.h"
#include "wick/cli/weight_file.h"
#include "wick/data/transforms/serialization.h"
#include "wick/nn/models/settings.h"
#include "wick/tensor/io/checkpoint_format.h"
#include "wick/train/checkpoint/trained_model.h"

namespace wick::cli {
namespace {

void print_tensors(const std::vector<TensorInfo>& tensors) {
  constexpr size_t widest = 60;
  size_t width = 1;
  for (const TensorInfo& tensor : tensors) width = std::clamp(tensor.name.size(), width, widest);
  for (const TensorInfo& tensor : tensors)
    print(fmt::format("{:<{}}  {:<8}  {}", tensor.name, width, tensor.stored_type, to_string(tensor.shape)));
  print(summary(tensors));
}

void print_model(const training::RunState& run) {
  print_row("Model", run.model_name.empty() ? "the program's own" : run.model_name);
  if (!run.model_settings.empty())
    print_row("Settings", describe(nn::models::parse_settings(run.model_settings)));
  print_row("Classes", run.classes.empty() ? "not recorded" : joined(run.classes));
  print_row("Preprocessing",
            run.preprocessing.empty() ? "not recorded" : data::describe_transform(run.preprocessing));
}

std::string step_and_score(const training::TrainedModel& weights) {
  const std::string score = weights.score ? fmt::format(", which scored {:.4g}", *weights.score) : "";
  return fmt::format("those of step {}{}", weights.record.step, score);
}

void print_checkpoint(const WeightFile& file) {
  file.verify();
  print_row("Checkpoint", fmt::format("format version {}, and its checksum matches",
                                      load_tensor(file.path, {io::checkpoint_version_key}).item<int64_t>()));
  if (file.is_of_a_run()) {
    training::RunState run;
    run.load_state_dict(load(file.path, {"run"}));
    print_row("Step", fmt::format("{}, after {}", run.step, counted(run.epochs, "whole epoch")));
    print_model(run);
  }
  for (const std::string& part : top_keys(file.tensors))
    print_row("Part", part + ": " + summary(list_tensors(file.path, {part})));
}

}  // namespace

int inspect(args::Parser& parser) {
  std::string key;
  parser.add_text("--key", "List the tensors under this name, or all of them for .", key, "NAME");
  const std::filesystem::path given = parser.parse()[0];
  const WeightFile file(checkpoint_of(given));
  if (!key.empty()) {
    print_tensors(list_tensors(file.path, {key}));
  } else if (file.is_checkpoint) {
    print_checkpoint(file);
    if (const auto best = training::read_description(training::served_file("inspect", given)))
      print_row("Best weights", step_and_score(*best));
  } else {
    print_tensors(file.tensors);
    if (const auto described = training::read_description(file.path)) {
      print_row("Weights", step_and_score(*described));
      print_model(described->record);
    }
  }
  return 0;
}

}  // namespace wick::cli
