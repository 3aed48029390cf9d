// Wick's side of ddp_check.py, which gives it a folder with the first weights and the batches.
#include <wick/dist/data_parallel.h>
#include <wick/dist/launch.h>
#include <wick/nn/batch_norm.h>
#include <wick/nn/conv.h>
#include <wick/nn/linear.h>
#include <wick/ops/loss.h>
#include <wick/optim/sgd.h>
#include <wick/tensor/io/file.h>

using namespace wick;

namespace {

struct Net : nn::Module {
  nn::Conv2d& stem = add("stem", nn::Conv2d(3, 8, 3));
  nn::Conv2d& conv = add("conv", nn::Conv2d(8, 8, 3, {.padding = 1}));
  nn::BatchNorm2d& norm = add("norm", nn::BatchNorm2d(8));
  nn::Linear& extra = add("extra", nn::Linear(8, 8));
  nn::Linear& idle = add("idle", nn::Linear(8, 8));
  nn::Linear& head = add("head", nn::Linear(8, 4));

  Tensor forward(const Tensor& x, bool uses_extra) {
    Tensor y = stem(x);
    for (int i = 0; i < 3; ++i) y = norm(conv(y), y, Activation::relu);
    y = y.mean({2, 3});
    return head(uses_extra ? extra(y) : y);
  }
};

StateDict train(const dist::World& world, const StateDict& inputs, int64_t passes) {
  Net net;
  net.to(DType::float64);
  if (world.rank() == 0) net.load_state_dict(inputs, {.strict = false});
  dist::DataParallel model(net, world, {.bucket_cap_mb = 0.002, .first_bucket_cap_mb = 0.001});
  optim::SGD sgd(net.parameters(), {.lr = 0.1, .momentum = 0.9, .weight_decay = 0.01});
  for (int64_t step = 0; step < inputs.at("images").size(0); ++step) {
    sgd.zero_grad();
    for (int64_t pass = 0; pass < passes; ++pass) {
      const auto mine = [&](const char* key) {
        return inputs.at(key).select(0, step).select(0, pass).select(0, world.rank());
      };
      const dist::NoSync no_sync(pass + 1 < passes);
      cross_entropy(model(mine("images"), step % 3 == world.rank()), mine("labels")).backward();
    }
    sgd.step();
  }
  return net.state_dict();
}

}  // namespace

int main(int argc, char** argv) {
  if (argc != 2) return 2;
  const std::filesystem::path folder = argv[1];
  return dist::spawn(2, [&] {
    const dist::World world = dist::init({.device = dist::DeviceChoice::cpu, .timeout = 60});
    const StateDict inputs = load(folder / "inputs.safetensors");
    for (const int passes : {1, 2}) {
      save(train(world, inputs, passes),
           folder / ("wick-" + std::to_string(passes) + "-" + std::to_string(world.rank()) + ".safetensors"));
    }
  });
}
