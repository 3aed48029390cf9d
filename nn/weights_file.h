// Weights to start from, in a file of any library's, in a run's checkpoint, or in a folder.
#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <string_view>

#include "wick/tensor/io/file.h"

namespace wick::nn {

inline constexpr std::string_view checkpoint_name = "checkpoint.safetensors";
inline constexpr std::string_view weights_name = "model.safetensors";
inline constexpr std::string_view best_name = "best.safetensors";

/// The first that a run's folder has of its best weights, its checkpoint and its final weights.
std::optional<std::filesystem::path> file_of_run(const std::filesystem::path& folder);

/// `path` itself, unless it is a folder. That of a run gives its best weights, or else its newest. `op` opens
/// the errors.
std::filesystem::path weights_file(const std::string& op, const std::filesystem::path& path);

/// The part of `file` that is meant for a module with the state `own`, as StatePart finds it. Nothing else is
/// read.
StateDict load_weights(const std::string& op, const std::filesystem::path& file, const StateDict& own,
                       LoadFileOptions options = {});

}  // namespace wick::nn
