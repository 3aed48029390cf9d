// The weights that a run serves, with what is needed to use them. They come from its checkpoint, or from a
// file of weights whose metadata describes them.
#pragma once

#include <filesystem>
#include <optional>

#include "wick/nn/module.h"
#include "wick/tensor/io/metadata.h"
#include "wick/train/checkpoint/run_state.h"

namespace wick::training {

inline constexpr const char* description_key = "wick_run";

struct TrainedModel {
  std::filesystem::path path;
  StateDict weights{};
  /// A file of weights gives only the step, and what describes the model, its classes and its images.
  RunState record{};
  /// What Run::keep_best was given for these weights.
  std::optional<double> score{};
  int64_t samples_crc32 = 0;
};

/// Tells the training sets of two runs apart, and nothing else of them. It is 0 if they are not known.
int64_t samples_crc32(const RunState& record);

/// nn::file_of_run() of a folder, which must have one. Any other path is returned as it is.
std::filesystem::path served_file(std::string_view op, const std::filesystem::path& run);
/// Reads served_file(run).
TrainedModel read_trained(std::string_view op, const std::filesystem::path& run);
/// All but the weights, if `file` is one of weights that describe themselves.
std::optional<TrainedModel> read_description(const std::filesystem::path& file);

/// The metadata with which weights serve alone. It holds no path or flag, as such files are passed around.
io::Metadata describe_weights(const RunState& record, int64_t step, std::optional<double> score = {});

}  // namespace wick::training
