#include "wick/cli/weight_file.h"

#include <algorithm>
#include <set>

#include "wick/cli/text.h"
#include "wick/tensor/error.h"
#include "wick/train/checkpoint.h"

namespace wick::cli {

WeightFile::WeightFile(const std::filesystem::path& given) : path(given) {
  std::error_code unreadable;
  if (std::filesystem::is_directory(given, unreadable)) {
    path /= "checkpoint.safetensors";
    if (!std::filesystem::exists(path, unreadable) && !unreadable)
      throw Error(given.string() +
                  " has no checkpoint.safetensors; give a file, or the --out folder of a run");
  }
  tensors = list_tensors(path, {.key = "."});
  is_checkpoint = std::ranges::count(tensors, std::string(checkpoint_version_key), &TensorInfo::name) > 0;
}

void WeightFile::verify() const {
  if (is_checkpoint) training::load_checkpoint({}, path);
}

std::string summary(const std::vector<TensorInfo>& tensors) {
  // A listing does not check that the file holds what its shapes claim.
  int64_t values = 0;
  for (const TensorInfo& tensor : tensors) values += std::min(tensor.shape.numel(), INT64_MAX - values);
  return counted(std::ssize(tensors), "tensor") + ", " + counted(values, "value");
}

std::vector<std::string> top_keys(const std::vector<TensorInfo>& tensors) {
  std::vector<std::string> keys;
  std::set<std::string> seen;
  for (const TensorInfo& tensor : tensors) {
    const size_t dot = tensor.name.find('.');
    if (dot != std::string::npos && seen.insert(tensor.name.substr(0, dot)).second)
      keys.push_back(tensor.name.substr(0, dot));
  }
  return keys;
}

}  // namespace wick::cli
