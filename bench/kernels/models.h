// The distinct convolutions and linear layers of the five recipes' models.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace wick::bench {

/// Images and filters are square. A linear layer has no side.
struct Layer {
  int64_t inputs;
  int64_t outputs;
  int64_t side = 0;
  int64_t kernel = 0;
  int64_t stride = 1;
  int64_t padding = kernel / 2;
  int64_t groups = 1;

  bool operator==(const Layer&) const = default;
};

struct Model {
  std::string name;
  int64_t gpu_batch;
  int64_t cpu_batch;
  /// In the order of the forward pass, each as often as it runs.
  std::vector<Layer> layers;
};

std::vector<Model> models();

}  // namespace wick::bench
