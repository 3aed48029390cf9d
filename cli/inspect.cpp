// `wick inspect`: the tensors of a file, or what a checkpoint is of.
#include <fmt/format.h>

#include <algorithm>

#include "wick/cli/subcommands.h"
#include "wick/cli/text.h"
#include "wick/cli/weight_file.h"
#include "wick/data/transforms/serialization.h"
#include "wick/nn/models/settings.h"
#include "wick/train/checkpoint/run_state.h"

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

void print_run(const StateDict& run, const std::optional<nn::models::Settings>& settings) {
  const auto print_texts = [&](const char* label, const char* key, const char* otherwise) {
    std::vector<std::string> texts = training::unpack_texts(run.at(key));
    std::erase(texts, "");
    print_row(label, texts.empty() ? otherwise : joined(texts));
  };
  print_row("Step", fmt::format("{}, after {}", run.at("step").item<int64_t>(),
                                counted(run.at("epochs").item<int64_t>(), "whole epoch")));
  print_texts("Model", "model_name", "the program's own");
  if (settings) print_row("Settings", describe(*settings));
  print_texts("Classes", "classes", "not recorded");
  const std::string preprocessing = joined(training::unpack_texts(run.at("preprocessing")));
  print_row("Preprocessing",
            preprocessing.empty() ? "not recorded" : data::describe_transform(preprocessing));
}

void print_checkpoint(const WeightFile& file) {
  file.verify();
  print_row("Checkpoint", fmt::format("format version {}, and its checksum matches",
                                      load_tensor(file.path, {checkpoint_version_key}).item<int64_t>()));
  // Without a Run, a program may call any part "run".
  if (std::ranges::count(file.tensors, std::string("run.model_name"), &TensorInfo::name) > 0)
    print_run(load(file.path, {"run"}), nn::models::stored_settings(file.path));
  for (const std::string& part : top_keys(file.tensors))
    print_row("Part", part + ": " + summary(list_tensors(file.path, {part})));
}

}  // namespace

int inspect(args::Parser& parser) {
  std::string key;
  parser.add_text("--key", "List the tensors under this name, or all of them for .", key, "NAME");
  const WeightFile file(parser.parse()[0]);
  if (!key.empty()) {
    print_tensors(list_tensors(file.path, {key}));
  } else if (file.is_checkpoint) {
    print_checkpoint(file);
  } else {
    print_tensors(file.tensors);
  }
  return 0;
}

}  // namespace wick::cli
