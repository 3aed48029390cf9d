// Data-parallel training in the manner of PyTorch's DistributedDataParallel: a wrapper round the model.
#pragma once

#include <concepts>
#include <memory>
#include <utility>

#include "wick/dist/world.h"
#include "wick/nn/module.h"

namespace wick::dist {

struct DataParallelOptions {
  /// Gradients are reduced in buckets of about this many MiB, while the backward pass goes on.
  double bucket_cap_mb = 25;
  /// The first is small, so that reducing starts early.
  double first_bucket_cap_mb = 1;
  /// Gives every rank the buffers of rank 0 before a training step's forward pass.
  bool broadcast_buffers = true;
};

/// While one lives, this thread's backward passes only add to the rank's own gradients. The next pass outside
/// it averages the sums.
class NoSync {
 public:
  [[nodiscard]] explicit NoSync(bool enabled = true);
  ~NoSync();
  NoSync(const NoSync&) = delete;
  NoSync& operator=(const NoSync&) = delete;

 private:
  bool before_;
};

}  // namespace wick::dist

namespace wick::detail {

class Replica {
 public:
  Replica(nn::Module& module, dist::World world, const dist::DataParallelOptions& options);
  void before_forward();

 private:
  struct State;
  std::shared_ptr<State> state_;
};

}  // namespace wick::detail

namespace wick::dist {

/// Gives `module` the weights of rank 0. From then on, backward() returns with each gradient averaged over
/// the ranks. Save, and make the optimiser from, the module itself, which must outlive the wrapper.
template <std::derived_from<nn::Module> M>
class DataParallel {
 public:
  DataParallel(M& module, const World& world, const DataParallelOptions& options = {})
      : module_(&module), replica_(module, world, options) {}

  template <class... Args>
  decltype(auto) operator()(Args&&... args) {
    replica_.before_forward();
    if constexpr (std::derived_from<M, nn::Layer> && std::invocable<nn::Layer&, Args...>) {
      return static_cast<nn::Layer&>(*module_)(std::forward<Args>(args)...);
    } else {
      return module_->forward(std::forward<Args>(args)...);
    }
  }
  M& module() const { return *module_; }

 private:
  M* module_;
  detail::Replica replica_;
};

/// Makes each batch-norm layer in `module` use, in training mode, the statistics of all ranks' batches
/// together.
void convert_sync_batchnorm(nn::Module& module, const World& world);

}  // namespace wick::dist
