#include "wick/tensor/io/checkpoint_format.h"

#include <algorithm>

#include "wick/tensor/creation.h"
#include "wick/tensor/io/safetensors.h"

namespace wick::io {

bool is_checkpoint(const std::vector<TensorInfo>& listing, const std::string& key) {
  const auto is_under_key = [&, prefix = key + "."](const TensorInfo& stored) {
    return stored.name == key || stored.name.starts_with(prefix);
  };
  return std::ranges::count(listing, std::string_view(checkpoint_version_key), &TensorInfo::name) > 0 &&
         std::ranges::any_of(listing, is_under_key);
}

bool is_checkpoint_file(const std::filesystem::path& file, const std::string& key) {
  std::error_code absent;
  return std::filesystem::is_regular_file(file, absent) && is_safetensors({"load", file}) &&
         is_checkpoint(list_tensors(file), key);
}

Tensor pack_texts(const std::vector<std::string>& texts) {
  std::vector<uint8_t> bytes;
  for (const std::string& text : texts) {
    bytes.insert(bytes.end(), text.begin(), text.end());
    bytes.push_back(0);
  }
  return tensor(bytes);
}

std::vector<std::string> unpack_texts(const Tensor& bytes) {
  const std::vector<uint8_t> all = bytes.to_vector<uint8_t>();
  std::vector<std::string> texts;
  for (auto start = all.begin(), stop = start; (stop = std::find(start, all.end(), 0)) != all.end();
       start = stop + 1)
    texts.emplace_back(start, stop);
  return texts;
}

std::vector<std::string> checkpoint_texts(const std::filesystem::path& file, const std::string& key) {
  if (!is_checkpoint_file(file, key)) return {};
  return unpack_texts(load_tensor(file, {key}));
}

}  // namespace wick::io
