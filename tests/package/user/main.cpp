#include <cstdio>

#include "train.h"

int main(int argc, char** argv) {
  if (argc != 2) return 2;
  const double accuracy = train_and_score(argv[1]);
  std::printf("%s: accuracy %.3f\n", argv[0], accuracy);
  // Guessing gives 0.1.
  return accuracy > 0.75 ? 0 : 1;
}
