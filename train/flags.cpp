#include "wick/train/flags.h"

#include "wick/tensor/io/file.h"

namespace wick::training {

std::string to_string(Precision precision) {
  switch (precision) {
    case Precision::tf32: return "tf32";
    case Precision::bf16: return "bf16";
    case Precision::fp64: return "fp64";
    default: return "fp32";
  }
}

data::LoaderOptions Flags::loader_options() const {
  return {.batch_size = batch_size,
          .shuffle = shuffle,
          .seed = seed,
          .shard = world.shard(),
          .device = device(),
          .dtype = dtype(),
          .num_workers = workers};
}

void Flags::place(nn::Module& model) const {
  model.to(dtype());
  model.to(device());
  if (!init.empty()) model.load_state_dict(load(init));
}

}  // namespace wick::training
