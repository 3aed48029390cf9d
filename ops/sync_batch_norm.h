// Batch norm over a batch of which other processes hold parts.
#pragma once

#include <memory>

#include "wick/ops/batch_norm.h"

namespace wick {

namespace detail {

/// The processes that share one layer's batches, this one included.
struct BatchPeers {
  BatchPeers() = default;
  virtual ~BatchPeers() = default;
  BatchPeers(const BatchPeers&) = delete;
  BatchPeers& operator=(const BatchPeers&) = delete;

  /// Everyone's `row` [n], as [processes, n].
  virtual Tensor gather(const Tensor& row) const = 0;
  /// Sums everyone's `tensor` in place.
  virtual void add_up(const Tensor& tensor) const = 0;
};

}  // namespace detail

using detail::BatchPeers;

/// batch_norm() with the statistics of the joined batch, in which this process's part may be of any size. The
/// weight and bias get the gradients of that part. `peers` is null for a batch that is whole, and always is
/// unless `options.training`. Training adds 1 to `batches`, a layer's count, within its own launches.
Tensor sync_batch_norm(const std::shared_ptr<const BatchPeers>& peers, const Tensor& x,
                       const Tensor& running_mean, const Tensor& running_var,
                       const BatchNormFuncOptions& options, Activation activation,
                       const Tensor& batches = {});

}  // namespace wick
