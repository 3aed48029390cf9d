// Writes scalars for tensorboard_check.py: FOLDER, then TAG VALUE STEP for each.
#include <cstdlib>

#include "wick/train/summary_writer.h"

int main(int argc, char** argv) {
  wick::training::SummaryWriter writer(argv[1]);
  for (int i = 2; i + 2 < argc; i += 3)
    writer.add_scalar(argv[i], std::strtod(argv[i + 1], nullptr), std::strtoll(argv[i + 2], nullptr, 10));
}
