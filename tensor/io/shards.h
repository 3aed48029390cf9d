// Reading weights that are split over several files.
#pragma once

#include <functional>

#include "wick/tensor/io/selection.h"

namespace wick::io {

/// The tensors of all the shards that `index` lists. `read` offers those of one, whose path it is given.
StateDict read_shards(const InputFile& index, Selection selection,
                      const std::function<void(const std::filesystem::path& shard, Selection)>& read);

}  // namespace wick::io
