#include "wick/tensor/io/shards.h"

#include <unordered_set>

#include "wick/fetch/shard_index.h"

namespace wick::io {

namespace fs = std::filesystem;

StateDict read_shards(const InputFile& index, Selection selection,
                      const std::function<void(const fs::path& shard, Selection)>& read) {
  const ShardIndex shards = read_shard_index(index);
  const fs::path folder = index.path().parent_path();
  for (const auto& [shard, tensors] : shards) {
    std::error_code unknown;
    if (!fs::exists(folder / shard, unknown) && !unknown)
      index.refuse("its shard {} is not beside it; fetch all {} into one folder", quote(shard),
                   shards.size());
  }
  for (const auto& [shard, tensors] : shards) {
    std::unordered_set<std::string> found;
    read(folder / shard, Selection([&](const std::string& name, const auto& values, const auto& form) {
           found.insert(name);
           selection.offer(name, values, form);
         }));
    for (const std::string& tensor : tensors) {
      if (!found.contains(tensor))
        index.refuse("its shard {} lacks the tensor {}; fetch the index and its shards from one source",
                     quote(shard), quote(tensor));
    }
  }
  return selection.finish(index);
}

}  // namespace wick::io
