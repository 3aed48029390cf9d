// Segmentation: a U-Net labels each pixel as background, disc or square, and saves one mask as mask.png.
#include <wick/wick.h>

#include <iomanip>
#include <iostream>

using namespace wick;

namespace {

constexpr int64_t side = 32;
constexpr int64_t classes = 3;
constexpr int64_t unlabelled = 255;

nn::Sequential two_convolutions(int64_t in, int64_t out) {
  return nn::Sequential{
      nn::Conv2d(in, out, 3, {.padding = 1, .bias = false}),  nn::BatchNorm2d(out), nn::ReLU(),
      nn::Conv2d(out, out, 3, {.padding = 1, .bias = false}), nn::BatchNorm2d(out), nn::ReLU()};
}

/// Each level works at half the size of the one above, and its result joins the detail that was kept there.
struct UNet : nn::Layer {
  nn::Sequential& down1 = add("down1", two_convolutions(1, 8));
  nn::Sequential& down2 = add("down2", two_convolutions(8, 16));
  nn::Sequential& bottom = add("bottom", two_convolutions(16, 32));
  nn::ConvTranspose2d& enlarge2 = add("enlarge2", nn::ConvTranspose2d(32, 16, 2, {.stride = 2}));
  nn::Sequential& up2 = add("up2", two_convolutions(32, 16));
  nn::ConvTranspose2d& enlarge1 = add("enlarge1", nn::ConvTranspose2d(16, 8, 2, {.stride = 2}));
  nn::Sequential& up1 = add("up1", two_convolutions(16, 8));
  nn::Conv2d& head = add("head", nn::Conv2d(8, classes, 1));

  Tensor forward(const Tensor& x) override {
    const Tensor fine = down1(x);
    const Tensor coarse = down2(max_pool2d(fine, 2));
    Tensor y = bottom(max_pool2d(coarse, 2));
    y = up2(cat({coarse, enlarge2(y)}, 1));
    return head(up1(cat({fine, enlarge1(y)}, 1)));
  }
};

/// Noisy images [count, 1, side, side] of a disc and a square that are equally bright, and their masks.
std::pair<Tensor, Tensor> make_shapes(int64_t count) {
  const auto offsets = [&](const Shape& along) {
    return abs(arange(side).reshape(along) - (4 + (side - 8) * rand({count, 1, 1})));
  };
  const Tensor in_disc = pow(offsets({side, 1}), 2) + pow(offsets({1, side}), 2) < 36;
  const Tensor in_square = maximum(offsets({side, 1}), offsets({1, side})) < 5;
  const Tensor images = (in_disc | in_square) + 0.2 * randn({count, side, side});
  // Where the two overlap, neither label would be right.
  const Tensor masks = where(in_disc & in_square, unlabelled, 1 * in_disc + 2 * in_square);
  return {images.unsqueeze(1), masks};
}

}  // namespace

int main() {
  const auto [images, masks] = make_shapes(2400);
  const auto [test_images, test_masks] = make_shapes(100);

  UNet net;
  optim::Adam adam(net.parameters());
  data::Loader batches(data::TensorDataset({images, masks}), {.batch_size = 8});
  optim::OneCycleLR schedule(adam, 0.02, batches.size());
  for (auto [x, y] : batches) {
    adam.zero_grad();
    cross_entropy(net(x), y, {.ignore_index = unlabelled}).backward();
    adam.step();
    schedule.step();
  }

  const data::Loader test(data::TensorDataset({test_images, test_masks}), {.batch_size = 50});
  const training::Evaluation result =
      training::evaluate(net, test, dist::World(), {.ignore_index = unlabelled});
  std::cout << std::fixed << std::setprecision(3) << "IoU of background " << result.iou[0] << ", discs "
            << result.iou[1] << ", squares " << result.iou[2] << "\nmean IoU: " << result.mean_iou << '\n';

  net.eval();
  const NoGrad no_grad;
  const Tensor mask = net(test_images.slice(0, 0, 1)).argmax(1);
  // Spread out, the labels can be told apart by eye.
  data::write_image((mask * 127).to(DType::uint8), "mask.png");
  std::cout << "wrote mask.png\n";
}
