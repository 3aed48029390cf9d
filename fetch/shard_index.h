// The JSON file that lists the parts of weights that are split over several files, such as
// model.safetensors.index.json.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "wick/base/input_file.h"

namespace wick::io {

/// The names of the tensors in each shard, by the shard's path from the index's folder.
using ShardIndex = std::map<std::string, std::vector<std::string>>;

/// Whether it starts as a JSON object does.
bool is_shard_index(const InputFile& file);
/// It has at least one shard, and none whose path leaves the folder.
ShardIndex read_shard_index(const InputFile& file);

}  // namespace wick::io
