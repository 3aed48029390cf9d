// Looking up the rows of a table.
#pragma once

#include <optional>

#include "wick/tensor/tensor.h"

namespace wick {

struct EmbeddingOptions {
  /// This row gets no gradient. A negative number counts from the end.
  std::optional<int64_t> padding_idx{};
};

/// The rows of weight [rows, features] that the int64 `indices` [...] name, as [..., features].
Tensor embedding(const Tensor& indices, const Tensor& weight, const EmbeddingOptions& options = {});

}  // namespace wick
