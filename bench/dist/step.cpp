// Wick's side of scaling.py: for each line of input, it takes a data-parallel step of ResNet-18 and prints
// the seconds.
#include <wick/dist/data_parallel.h>
#include <wick/dist/launch.h>
#include <wick/nn/models/resnet.h>
#include <wick/ops/loss.h>
#include <wick/optim/sgd.h>
#include <wick/tensor/random.h>

#include <chrono>
#include <iostream>

using namespace wick;

int main(int argc, char** argv) {
  if (argc != 4) {
    std::cerr << "usage: wick-bench-step RANKS BATCH_SIZE BUCKET_CAP_MB\n";
    return 2;
  }
  return dist::spawn(std::stoi(argv[1]), [&] {
    const dist::World world = dist::init({.device = dist::DeviceChoice::cpu});
    set_num_threads(1);
    const int64_t batch_size = std::stoi(argv[2]);
    nn::models::ResNet net = nn::models::resnet18(10);
    dist::DataParallel model(net, world, {.bucket_cap_mb = std::stod(argv[3])});
    optim::SGD sgd(net.parameters(), {.lr = 0.01, .momentum = 0.9});
    const Tensor images = randn({batch_size, 3, 32, 32});
    const Tensor labels = randint(0, 10, {batch_size});

    const auto is_told_to_step = [&] {
      std::string line;
      const Tensor is_told = full({}, world.rank() == 0 && std::getline(std::cin, line));
      world.broadcast(is_told);
      return is_told.item<bool>();
    };
    while (is_told_to_step()) {
      const auto start = std::chrono::steady_clock::now();
      sgd.zero_grad();
      cross_entropy(model(images), labels).backward();
      sgd.step();
      const std::chrono::duration<double> time = std::chrono::steady_clock::now() - start;
      if (world.rank() == 0) std::cout << time.count() << '\n' << std::flush;
    }
  });
}
