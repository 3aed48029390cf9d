#include "wick/nn/weights_file.h"

#include <algorithm>

#include "wick/fetch/hub.h"
#include "wick/nn/state_part.h"
#include "wick/tensor/io/load_some.h"
#include "wick/tensor/io/safetensors.h"

namespace wick::nn {
namespace {

/// Whether it is a checkpoint of Wick's, with a tensor whose name starts so.
bool is_checkpoint_with(const std::filesystem::path& file, const std::string& start) {
  std::error_code absent;
  if (!std::filesystem::is_regular_file(file, absent) || !io::is_safetensors({"load", file})) return false;
  const std::vector<TensorInfo> listing = list_tensors(file);
  return std::ranges::count(listing, "wick_checkpoint_version", &TensorInfo::name) > 0 &&
         std::ranges::any_of(listing,
                             [&](const TensorInfo& tensor) { return tensor.name.starts_with(start); });
}

}  // namespace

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
    if (file->filename() != checkpoint_name || is_checkpoint_with(*file, "model.")) return *file;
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
  if (options.key.empty() && is_checkpoint_with(file, "model.")) options.key = "model";
  const StatePart part(op, own, list_tensors(file, options), options.key);
  return part.of(io::load_some(file, options, [&](const std::string& name) { return part.contains(name); }));
}

std::vector<std::string> checkpoint_texts(const std::filesystem::path& file, const std::string& key) {
  if (!is_checkpoint_with(file, key)) return {};
  // A zero ends each text.
  std::vector<std::string> texts(1);
  for (const uint8_t byte : load_tensor(file, {key}).to_vector<uint8_t>()) {
    if (byte == 0)
      texts.emplace_back();
    else
      texts.back() += static_cast<char>(byte);
  }
  texts.pop_back();
  return texts;
}

}  // namespace wick::nn
