#include "wick/nn/weights_file.h"

#include "wick/fetch/hub.h"
#include "wick/nn/state_part.h"
#include "wick/tensor/check.h"
#include "wick/tensor/io/checkpoint_format.h"
#include "wick/tensor/io/load_some.h"

namespace wick::nn {

std::optional<std::filesystem::path> file_of_run(const std::filesystem::path& folder) {
  // A run that was resumed and then stopped leaves its final weights behind its checkpoint.
  for (const std::string_view name : {best_name, checkpoint_name, weights_name}) {
    // Opening a file that cannot be looked at gives the system's reason.
    std::error_code unreadable;
    if (std::filesystem::exists(folder / name, unreadable) || unreadable) return folder / name;
  }
  return std::nullopt;
}

std::filesystem::path weights_file(const std::string& op, const std::filesystem::path& path) {
  std::error_code absent;
  if (!std::filesystem::is_directory(path, absent)) return path;
  const auto has = [&](const char* name) { return std::filesystem::exists(path / name, absent); };
  // A config marks the folder as another library's.
  if (const auto file = file_of_run(path); file && !has(io::config_file)) {
    // The checkpoint of a search that has not ended holds no model.
    if (file->filename() != checkpoint_name || io::is_checkpoint_file(*file, "model")) return *file;
  }
  for (const char* name : io::weight_files) {
    if (has(name)) return path / name;
  }
  fail(op,
       "the folder {} has neither {} nor {}, whole or in shards, nor a run's checkpoint; name the file of "
       "weights",
       path.string(), io::weight_files[0], io::weight_files[1]);
}

StateDict load_weights(const std::string& op, const std::filesystem::path& file, const StateDict& own,
                       LoadFileOptions options) {
  if (options.key.empty() && io::is_checkpoint_file(file, "model")) options.key = "model";
  const StatePart part(op, own, list_tensors(file, options), options.key);
  return part.of(io::load_some(file, options, [&](const std::string& name) { return part.contains(name); }));
}

}  // namespace wick::nn
