// The flat buffers in which gradients are reduced.
#pragma once

#include <vector>

#include "wick/tensor/tensor.h"

namespace wick::dist {

struct BucketCaps {
  double first_mb;
  double others_mb;
};

struct Bucket {
  /// A 1-D buffer. What lies between the gradients is zero.
  Tensor flat;
  /// Indices of parameters.
  std::vector<size_t> members;
};

struct Buckets {
  Buckets() = default;
  /// Makes room for the gradients of `params[i]`, for each i in `order`. A bucket holds one
  /// type on one device, and is closed once it has reached its cap. They are listed as they become whole.
  Buckets(const std::vector<Tensor>& params, const std::vector<size_t>& order, BucketCaps caps);

  std::vector<Bucket> list;
  /// For each parameter, its gradient's memory, laid out as the parameter is; undefined if it has none.
  std::vector<Tensor> places;
  /// An element for each parameter. They end the last bucket, and so cost no collective of their own.
  Tensor flags;
};

}  // namespace wick::dist
