// A tiny CIFAR-10 and tiny folders of photos. Both are noise, whose brightness tells the class.
#pragma once

#include <random>

#include "tests/support/files.h"

namespace wick::test {

/// Images in each of the five training files, and in the test file.
constexpr int small_cifar_batch = 2;

inline std::string noise(std::mt19937& random, int bytes, int floor) {
  std::string pixels(bytes, 0);
  for (char& pixel : pixels) pixel = static_cast<char>(floor + random() % 64);
  return pixels;
}

inline void write_small_cifar(const std::filesystem::path& folder) {
  std::mt19937 random(0);
  for (const char* name :
       {"data_batch_1", "data_batch_2", "data_batch_3", "data_batch_4", "data_batch_5", "test_batch"}) {
    std::string records;
    for (int label = 0; label < small_cifar_batch; ++label)
      records += static_cast<char>(label) + noise(random, 3 * 32 * 32, 128 * label);
    write_file(folder / (name + std::string(".bin")), records);
  }
}

/// `count` grey images for each class, named 0.pgm and so on.
inline void write_photos(const std::filesystem::path& folder, const std::vector<std::string>& classes,
                         int count, int height, int width) {
  std::mt19937 random(count);
  const std::string header = "P5 " + std::to_string(width) + " " + std::to_string(height) + " 255\n";
  for (int floor = 0; const std::string& name : classes) {
    for (int i = 0; i < count; ++i)
      write_file(folder / name / (std::to_string(i) + ".pgm"), header + noise(random, height * width, floor));
    floor += 96;
  }
}

}  // namespace wick::test
