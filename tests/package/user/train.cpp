#include "train.h"

#include <wick/wick.h>

using namespace wick;

double train_and_score(const char* folder) {
  nn::Sequential net(nn::Conv2d(1, 8, 3, {.stride = 2, .padding = 1}), nn::ReLU(), nn::Flatten(),
                     nn::Linear(8 * 14 * 14, 10));
  optim::Adam adam(net.parameters(), {.lr = 1e-2});
  data::Loader batches(data::Mnist(folder, data::Split::train), {.batch_size = 512});
  for (auto [x, y] : batches) {
    adam.zero_grad();
    cross_entropy(net(x), y).backward();
    adam.step();
  }
  const data::Loader test(data::Mnist(folder, data::Split::test), {.batch_size = 512});
  return training::evaluate(net, test).accuracy;
}
