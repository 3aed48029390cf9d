// Networks, batches and a training step for the GPU's tests.
#pragma once

#include "wick/wick.h"

namespace wick::test {

/// The network of wick-mnist, for [N, 1, 28, 28] and 10 classes.
nn::Sequential mnist_net();
/// ResNet's stem, an identity block and a projecting block, at 8 and 16 channels. For [N, 3, H, W], 4
/// classes.
nn::Sequential narrow_resnet();
/// A convolution, optionally batch norm, dropout and a Linear, for [N, 3, 6, 6] and 4 classes.
nn::Sequential tiny_net(bool has_batch_norm = false, double dropout = 0.25);

/// The classifier of cats and dogs, whose third block runs four times.
struct PetsNet : nn::Layer {
  static constexpr int passes = 4;

  static nn::Sequential block(int64_t in, int64_t out) {
    return nn::Sequential(nn::Conv2d(in, out, 3, {.padding = 1}), nn::ReLU(), nn::BatchNorm2d(out),
                          nn::MaxPool2d(2));
  }

  Tensor forward(const Tensor& x) override {
    Tensor y = stem(x);
    for (int i = 0; i < passes; ++i) y = repeated(y);
    return head(flatten(y, 1));
  }

  nn::Sequential& stem = add("stem", nn::Sequential(block(1, 64), block(64, 512)));
  nn::Sequential& repeated = add("repeated", block(512, 512));
  nn::Linear& head = add("head", nn::Linear(2048, 2));
};

/// Noise with a bright row that tells the class. The same `seed` gives the same batch, and the random state
/// is left alone.
data::Batch striped_batch(const Shape& shape, int64_t classes, uint64_t seed, Device device = {});
inline data::Batch tiny_batch(uint64_t seed, Device device, int64_t size = 4) {
  return striped_batch({size, 3, 6, 6}, 4, seed, device);
}

/// Returns the loss.
Tensor train_step(nn::Layer& model, optim::Optimizer& optimizer, const Tensor& x, const Tensor& y);

using Step = std::function<Tensor(const Tensor&, const Tensor&)>;

}  // namespace wick::test
