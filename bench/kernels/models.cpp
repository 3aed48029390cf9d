#include "models.h"

#include <array>

namespace wick::bench {
namespace {

/// `side` is that of the first stage's input.
std::vector<Layer> resnet(const Layer& stem, int64_t side, std::array<int, 4> depths, bool has_bottlenecks) {
  std::vector<Layer> layers{stem};
  int64_t inputs = 64;
  for (int64_t width = 64; const int depth : depths) {
    const int64_t outputs = has_bottlenecks ? 4 * width : width;
    for (int block = 0; block < depth; ++block) {
      const int64_t stride = block == 0 && width > 64 ? 2 : 1;
      const int64_t after = side / stride;
      if (has_bottlenecks) {
        layers.insert(
            layers.end(),
            {{inputs, width, side, 1}, {width, width, side, 3, stride}, {width, outputs, after, 1}});
      } else {
        layers.insert(layers.end(), {{inputs, width, side, 3, stride}, {width, width, after, 3}});
      }
      if (inputs != outputs) layers.push_back({inputs, outputs, side, 1, stride});
      inputs = outputs;
      side = after;
    }
    width *= 2;
  }
  layers.push_back({inputs, 10});
  return layers;
}

std::vector<Layer> pets() {
  std::vector<Layer> layers{{1, 64, 180, 3}, {64, 512, 90, 3}};
  for (const int64_t side : {45, 22, 11, 5}) layers.push_back({512, 512, side, 3});
  layers.push_back({2048, 2});
  return layers;
}

}  // namespace

std::vector<Model> models() {
  return {{"mnist", 128, 128, {{1, 32, 28, 3, 1, 0}, {32, 64, 13, 3, 1, 0}, {1600, 10}}},
          {"cifar", 512, 512, resnet({3, 64, 32, 7, 2}, 8, {2, 2, 2, 2}, false)},
          {"pbt", 64, 64, resnet({3, 64, 32, 3}, 32, {2, 2, 2, 2}, false)},
          {"finetune", 256, 16, resnet({3, 64, 224, 7, 2}, 56, {3, 4, 6, 3}, true)},
          {"pets", 32, 8, pets()}};
}

}  // namespace wick::bench
