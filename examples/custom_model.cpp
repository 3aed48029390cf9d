// A model of your own: a block that is a Layer, inside a Module with two inputs, two outputs and two losses.
#include <wick/wick.h>

#include <iostream>

using namespace wick;

namespace {

constexpr int64_t side = 8;
constexpr int64_t width = 16;

/// A depthwise and a pointwise convolution, added to the input.
struct Block : nn::Layer {
  nn::Conv2d& depthwise = add("depthwise", nn::Conv2d(width, width, 3, {.padding = 1, .groups = width}));
  nn::Conv2d& pointwise = add("pointwise", nn::Conv2d(width, width, 1, {.bias = false}));
  nn::BatchNorm2d& norm = add("norm", nn::BatchNorm2d(width));

  // Batch norm, the sum and the ReLU are one op.
  Tensor forward(const Tensor& x) override { return norm(pointwise(depthwise(x)), x, Activation::relu); }
};

/// Given a picture of a bar and the level of its background, tells the bar's direction and strength.
struct Net : nn::Module {
  nn::Sequential& trunk = add("trunk", nn::Sequential{nn::Conv2d(1, width, 3, {.padding = 1}), nn::ReLU(),
                                                      Block(), nn::AdaptiveAvgPool2d(1), nn::Flatten()});
  nn::Linear& direction = add("direction", nn::Linear(width, 2));
  nn::Linear& strength = add("strength", nn::Linear(width + 1, 1));

  std::pair<Tensor, Tensor> forward(const Tensor& images, const Tensor& background) {
    const Tensor features = trunk(images);
    return {direction(features), strength(cat({features, background}, 1))};
  }
};

data::TensorDataset make_bars(int64_t count) {
  const Tensor is_upright = randint(0, 2, {count, 1, 1, 1});
  const Tensor strength = 1 + rand({count, 1, 1, 1});
  const Tensor background = 0.5 * rand({count, 1, 1, 1});
  const Tensor column = (arange(side) == randint(0, side, {count, 1, 1, 1})).to(DType::float32);
  const Tensor bar = where(is_upright == 1, column, column.transpose(2, 3));
  return data::TensorDataset(
      {bar * strength + background, flatten(background, 1), flatten(is_upright), flatten(strength, 1)});
}

}  // namespace

int main() {
  Net net;
  std::cout << net << '\n';

  optim::Adam adam(net.parameters());
  data::Loader batches(make_bars(6400), {.batch_size = 32});
  optim::OneCycleLR schedule(adam, 0.03, batches.size());
  for (const data::Batch& batch : batches) {
    auto [images, background, direction, strength] = batch.unpack<4>();
    auto [scores, estimate] = net.forward(images, background);
    adam.zero_grad();
    (cross_entropy(scores, direction) + mse_loss(estimate, strength)).backward();
    adam.step();
    schedule.step();
  }

  net.eval();
  const NoGrad no_grad;
  for (const data::Batch& batch : data::Loader(make_bars(100), {.batch_size = 100})) {
    auto [images, background, direction, strength] = batch.unpack<4>();
    auto [scores, estimate] = net.forward(images, background);
    std::cout << "right directions: " << (scores.argmax(1) == direction).sum().item() << " of 100\n"
              << "mean error in strength: " << abs(estimate - strength).mean().item() << '\n';
  }
}
