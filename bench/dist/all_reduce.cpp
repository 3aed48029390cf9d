// Times all-reduce on the CPU with each algorithm. all_reduce.py runs it, and compares it with PyTorch.
//
//   wick-bench-all-reduce RANKS BYTES:CALLS...
#include <algorithm>
#include <chrono>
#include <cstdio>
#include <stdexcept>
#include <string>
#include <vector>

#include "wick/dist/launch.h"
#include "wick/dist/world.h"
#include "wick/tensor/creation.h"

namespace {

using namespace wick;

/// Prints the median time of a call, after a first one that checks the sum.
void measure(const char* name, const dist::World& world, int64_t bytes, int64_t calls) {
  const Tensor values = ones({bytes / 4});
  world.all_reduce(values);
  if (values.min().item<int64_t>() != world.size() || values.max().item<int64_t>() != world.size())
    throw std::runtime_error("the sum is wrong");
  values.zero_();
  world.barrier();

  std::vector<double> seconds(calls);
  for (double& taken : seconds) {
    const auto start = std::chrono::steady_clock::now();
    world.all_reduce(values);
    taken = std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
  }
  std::ranges::sort(seconds);
  if (world.rank() == 0) std::printf("%s %ld %.9f\n", name, bytes, seconds.at(seconds.size() / 2));
}

}  // namespace

int main(int argc, char** argv) try {
  if (argc < 3) throw std::runtime_error("usage: wick-bench-all-reduce RANKS BYTES:CALLS...");
  const std::vector<std::string> cases(argv + 2, argv + argc);
  return dist::spawn(std::stoll(argv[1]), [&] {
    const auto join = [](dist::Algorithm algorithm) {
      return dist::init({.device = dist::DeviceChoice::cpu, .all_reduce = algorithm});
    };
    const dist::World ring = join(dist::Algorithm::ring);
    const dist::World gloo = join(dist::Algorithm::engine);
    for (const std::string& text : cases) {
      const int64_t bytes = std::stoll(text);
      const int64_t calls = std::stoll(text.substr(text.find(':') + 1));
      measure("ring", ring, bytes, calls);
      measure("gloo", gloo, bytes, calls);
    }
  });
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
