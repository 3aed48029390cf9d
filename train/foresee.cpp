#include "wick/train/foresee.h"

#include <algorithm>

#include "wick/data/sampler.h"
#include "wick/nn/batch_norm.h"
#include "wick/tensor/check.h"
#include "wick/tensor/random.h"

namespace wick::training {

void check_last_batch(nn::Module& model, data::Loader batches) {
  const data::LoaderOptions& options = batches.options();
  const int64_t samples = data::shard_size(batches.dataset().size(), options.shard);
  auto* const layer = dynamic_cast<nn::Layer*>(&model);
  if (options.drop_last || samples % options.batch_size != 1 || layer == nullptr) return;
  const auto is_batch_norm = [](const nn::NamedModule& named) {
    return dynamic_cast<const nn::BatchNorm*>(&named.module) != nullptr;
  };
  if (std::ranges::none_of(model.named_modules(), is_batch_norm)) return;

  // Whether one sample leaves one value for each channel depends on the size of the maps, so try it.
  const NoGrad no_grad;
  const Tensor rng_state = get_rng_state();
  std::vector<std::pair<Tensor, Tensor>> buffers;
  for (const Tensor& buffer : model.buffers()) buffers.emplace_back(buffer, buffer.clone());
  batches.set_epoch(0, batches.size() - 1);
  const data::Batch last = *batches.begin();
  std::string refusal;
  try {
    (*layer)(last[0]);
  } catch (const Error& error) {
    refusal = error.what();
  }
  for (const auto& [buffer, values] : buffers) buffer.copy_(values);
  set_rng_state(rng_state);
  // Any other error is for the program's own step to meet: it may not call the model in this way at all.
  if (refusal.starts_with("batch_norm")) {
    fail(
        "Run",
        "{} samples in batches of {} leave a last batch of one; change the batch size, or set drop_last ({})",
        samples, options.batch_size, refusal);
  }
}

}  // namespace wick::training
