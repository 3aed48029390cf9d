// Runs that take no step, so that a test knows their weights, and so their predictions.
#pragma once

#include <cmath>

#include "wick/data/image_dataset.h"
#include "wick/optim/sgd.h"
#include "wick/tensor/creation.h"
#include "wick/train/run.h"

namespace wick::test {

inline void save_run(const std::filesystem::path& out, nn::Module& model, const data::ImageDataset& images,
                     const training::RunOptions& options = {}) {
  training::Flags flags;
  flags.out = out;
  flags.steps = 0;
  optim::SGD sgd(model.parameters(), {.lr = 1});
  training::Run(flags, model, sgd, data::Loader(images, {.batch_size = images.size()}), options).finish();
}

/// Makes the softmax of the Linear at `path` these `odds`, whatever it is given.
inline void set_odds(nn::Module& model, const std::string& path, std::vector<double> odds) {
  for (double& value : odds) value = std::log(value);
  model.state_dict().at(path + ".weight").zero_();
  model.state_dict().at(path + ".bias").copy_(tensor(odds));
}

}  // namespace wick::test
