#include "wick/cli/weight_file.h"

#include <algorithm>
#include <set>

#include "wick/cli/text.h"
#include "wick/tensor/io/checkpoint_format.h"
#include "wick/train/checkpoint.h"
#include "wick/train/checkpoint/trained_model.h"
#include "wick/train/out_folder.h"

namespace wick::cli {

WeightFile::WeightFile(std::filesystem::path file)
    : path(std::move(file)),
      tensors(list_tensors(path, {.key = "."})),
      is_checkpoint(io::is_checkpoint(tensors)) {}

void WeightFile::verify() const {
  if (is_checkpoint) training::load_checkpoint({}, path);
}

bool WeightFile::is_of_a_run() const { return io::is_checkpoint(tensors, io::key_of_a_run); }

std::filesystem::path checkpoint_of(const std::filesystem::path& run) {
  const std::filesystem::path checkpoint = run / training::checkpoint_name;
  std::error_code unreadable;
  return std::filesystem::exists(checkpoint, unreadable) ? checkpoint : training::served_file("load", run);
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
