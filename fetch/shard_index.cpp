#include "wick/fetch/shard_index.h"

#include <nlohmann/json.hpp>

#include <algorithm>

#include "wick/base/text.h"

namespace wick::io {
namespace {

namespace fs = std::filesystem;
using Json = nlohmann::json;

/// The same as huggingface_hub's.
constexpr int64_t max_index_bytes = 10 << 20;

bool stays_in_folder(const std::string& name) {
  const fs::path path(name);
  return path.has_filename() && path.is_relative() && name.find('\0') == std::string::npos &&
         std::find(path.begin(), path.end(), "..") == path.end();
}

}  // namespace

bool is_shard_index(const InputFile& file) {
  return trimmed(file.head(256), " \t\r\n\xEF\xBB\xBF").starts_with('{');
}

ShardIndex read_shard_index(const InputFile& file) {
  if (file.size() > max_index_bytes)
    file.refuse("it has {} bytes, but the limit for an index of shards is {}", file.size(), max_index_bytes);
  Json index;
  try {
    index = Json::parse(file.head(file.size()));
  } catch (const Json::exception& error) {
    file.refuse("it is not valid JSON, as an index of shards is: {:.200}", error.what());
  }
  const auto map = index.find("weight_map");
  if (map == index.end() || !map->is_object() || map->empty())
    file.refuse(
        "it is JSON, but has no \"weight_map\" of tensors and their shards; give a file of weights or their "
        "index");

  ShardIndex shards;
  for (const auto& [tensor, shard] : map->get_ref<const Json::object_t&>()) {
    if (!shard.is_string() || !stays_in_folder(shard.get<std::string>()))
      file.refuse("the shard of tensor {} is not the name of a file in its folder", quote(tensor));
    shards[shard.get<std::string>()].push_back(tensor);
  }
  return shards;
}

}  // namespace wick::io
