// Times one training step, plain and captured, and prints the milliseconds as JSON. A captured step is
// recorded in every call, so it can cost the host more than a plain one.
#include <wick/wick.h>

#include <algorithm>
#include <chrono>
#include <iostream>

using namespace wick;

namespace {

/// The first call plans, the second makes the graph and the third updates it.
constexpr int warm_up_steps = 3;

double milliseconds_for(const std::function<void()>& body) {
  const auto start = std::chrono::steady_clock::now();
  body();
  return std::chrono::duration<double, std::milli>(std::chrono::steady_clock::now() - start).count();
}

/// "host" is the median time of a call that finds the device idle, and "step" the mean of calls in a row.
void print_times(const std::function<void()>& step, int64_t steps, Device device) {
  for (int i = 0; i < warm_up_steps; ++i) step();
  std::vector<double> calls(steps);
  for (double& call : calls) {
    synchronize(device);
    call = milliseconds_for(step);
  }
  std::ranges::sort(calls);
  synchronize(device);
  const double all = milliseconds_for([&] {
    for (int64_t i = 0; i < steps; ++i) step();
    synchronize(device);
  });
  std::cout << R"({"host": )" << calls[steps / 2] << R"(, "step": )" << all / static_cast<double>(steps)
            << '}';
}

std::unique_ptr<nn::Layer> make_net(const std::string& name, const Shape& image) {
  if (name != "mnist") return nn::models::create(name, 10);
  return std::make_unique<nn::Sequential>(nn::Input(image),                                            //
                                          nn::Conv2d(nn::infer, 32, 3), nn::ReLU(), nn::MaxPool2d(2),  //
                                          nn::Conv2d(nn::infer, 64, 3), nn::ReLU(), nn::MaxPool2d(2),  //
                                          nn::Flatten(), nn::Linear(nn::infer, 10));
}

void measure(const std::string& name, int64_t side, const training::Flags& flags) {
  const int64_t steps = flags.steps.value_or(20);
  if (steps < 1 || steps > 100'000) throw Error("--steps: it must be from 1 to 100000");
  const int64_t channels = name == "mnist" ? 1 : 3;
  const std::unique_ptr<nn::Layer> net = make_net(name, {channels, side, side});
  flags.place(*net);
  const Tensor images = randn({flags.batch_size, channels, side, side}, {flags.dtype(), flags.device()})
                            .contiguous(MemoryFormat::channels_last);
  const Tensor labels = randint(0, 10, {flags.batch_size}, {.device = flags.device()});
  optim::SGD sgd(net->parameters(), {.lr = flags.lr, .momentum = 0.9});
  const auto plain = [&](const Tensor& x, const Tensor& y) {
    sgd.zero_grad();
    cross_entropy((*net)(x), y).backward();
    sgd.step();
  };
  auto captured = capture(plain);

  std::cout << R"({"plain": )";
  print_times([&] { plain(images, labels); }, steps, flags.device());
  std::cout << R"(, "captured": )";
  print_times([&] { captured(images, labels); }, steps, flags.device());
  std::cout << "}\n";
}

}  // namespace

int main(int argc, char** argv) {
  std::string model = "resnet18";
  std::vector<std::string> models = nn::models::names();
  models.emplace_back("mnist");
  int64_t side = 32;
  return training::run_program(argc, argv,
                               {.about = "Times --steps training steps on random images, plain and captured.",
                                .flags = {{"--model", &model, "A ResNet, or the net of wick-mnist", models},
                                          {"--image-size", &side, "The side of the images"}}},
                               [&](const training::Flags& flags) { measure(model, side, flags); });
}
