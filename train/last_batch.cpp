#include "wick/train/last_batch.h"

#include <algorithm>

#include "wick/data/shard_order.h"
#include "wick/nn/batch_norm.h"
#include "wick/nn/record.h"
#include "wick/ops/reshape.h"
#include "wick/tensor/check.h"

namespace wick::training {

void check_last_batch(nn::Module& model, data::Loader batches) {
  const data::LoaderOptions& options = batches.options();
  const int64_t samples = data::shard_size(batches.num_samples(), options.shard);
  auto* const layer = dynamic_cast<nn::Layer*>(&model);
  if (options.drop_last || samples % options.batch_size != 1 || layer == nullptr) return;
  const auto is_batch_norm = [](const nn::NamedModule& named) {
    return dynamic_cast<const nn::BatchNorm*>(&named.module) != nullptr;
  };
  if (std::ranges::none_of(model.named_modules(), is_batch_norm)) return;

  // Whether one sample leaves one value for each channel depends on the size of the maps, so record two.
  batches.set_epoch(0, batches.size() - 1);
  const Tensor sample = (*batches.begin())[0];
  graph::Graph ops;
  try {
    ops = nn::record(*layer, cat({sample, sample}));
  } catch (const Error&) {
    // That is for the program's own step to meet: it may not call the model in this way at all.
    return;
  }
  for (const graph::Node& node : ops.nodes) {
    if (node.op != "batch_norm") continue;
    const Shape& shape = ops.values[node.outputs.front()].shape;
    const auto needs_two = [&](const nn::NamedModule& named) {
      const auto* const norm = dynamic_cast<const nn::BatchNorm*>(&named.module);
      return norm != nullptr && norm->path() == node.layer &&
             (!norm->running_mean().defined() || (norm->is_training() && !norm->is_synchronized()));
    };
    if (shape[0] == 2 && shape.numel() == 2 * shape[1] &&
        std::ranges::any_of(model.named_modules(), needs_two)) {
      fail("Run",
           "{} samples in batches of {} leave a last batch of one, in which the batch norm {} has 1 value in "
           "each channel; "
           "change the batch size, or set drop_last",
           samples, options.batch_size, node.layer);
    }
  }
}

}  // namespace wick::training
