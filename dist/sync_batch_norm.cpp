// Batch-norm layers whose peers are the ranks of a World.
#include "wick/ops/sync_batch_norm.h"

#include "wick/dist/data_parallel.h"
#include "wick/nn/batch_norm.h"
#include "wick/tensor/layout.h"
#include "wick/tensor/modes.h"

namespace wick::nn {

struct SyncAccess {
  static auto& peers(BatchNorm& layer) { return layer.peers_; }
};

}  // namespace wick::nn

namespace wick::dist {
namespace {

class Ranks final : public BatchPeers {
 public:
  explicit Ranks(World world) : world_(std::move(world)) {}

  Tensor gather(const Tensor& row) const override {
    Tensor rows = allocate({world_.size(), row.numel()}, row.dtype(), row.device());
    world_.all_gather(rows, row);
    return rows;
  }

  void add_up(const Tensor& tensor) const override { world_.all_reduce(tensor); }

 private:
  World world_;
};

}  // namespace

void convert_sync_batchnorm(nn::Module& module, const World& world) {
  for (const nn::NamedModule& named : module.named_modules()) {
    if (auto* layer = dynamic_cast<nn::BatchNorm*>(&named.module))
      nn::SyncAccess::peers(*layer) = world.size() > 1 ? std::make_shared<Ranks>(world) : nullptr;
  }
  note_change();
}

}  // namespace wick::dist
