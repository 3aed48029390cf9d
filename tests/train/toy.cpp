// The toy as a program, which can be told to die.
#include "tests/train/toy.h"

#include <csignal>
#include <thread>

using namespace wick;

int main(int argc, char** argv) {
  double lifetime = -1;
  const auto body = [&](const training::Flags& flags) {
    if (lifetime >= 0 && flags.world.rank() == 0) {
      std::thread([lifetime] {
        std::this_thread::sleep_for(std::chrono::duration<double>(lifetime));
        std::raise(SIGKILL);
      }).detach();
    }
    test::Toy(flags).train();
  };
  return training::run_program(argc, argv,
                               {.defaults = {.epochs = 3, .batch_size = 8, .lr = 0.05},
                                .flags = {{"--lifetime", &lifetime, "Seconds until rank 0 gets SIGKILL"}}},
                               body);
}
