// What wick-model and wick-vgg share.
#pragma once

#include <wick/wick.h>

namespace wick::bench {

/// The folder that --data names, for a net that takes no side under `least`.
inline data::ImageFolder photos_of(int64_t side, int64_t least, const training::Flags& flags) {
  if (side < least || side > 4096)
    throw Error("--image-size: the net takes sides of " + std::to_string(least) + " to 4096");
  return data::ImageFolder(flags.data,
                           {.transform = data::Compose({data::Resize({side, side}), data::ToTensor()})});
}

/// Takes a step for each of `batches`: on that batch, or on `fixed` if there is one.
inline void take_steps(nn::Layer& net, optim::Optimizer& optimizer, const data::Loader& batches,
                       const training::Flags& flags, const data::Batch* fixed = nullptr) {
  flags.place(net);
  dist::DataParallel model(net, flags.world);
  auto step = capture([&](const Tensor& x, const Tensor& y) {
    Tensor loss = cross_entropy(model(x), y);
    optimizer.zero_grad();
    loss.backward();
    optimizer.step();
    return loss;
  });

  training::Run run(flags, net, optimizer, batches);
  while (run.next_epoch()) {
    for (const data::Batch& batch : run.batches()) {
      const auto& [x, y] = fixed != nullptr ? *fixed : batch;
      run.record_step(step(x, y));
    }
  }
  run.finish();
}

}  // namespace wick::bench
