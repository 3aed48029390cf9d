// Convolutions and linear layers, in all three directions.
#include <algorithm>
#include <array>

#include "models.h"
#include "rows.h"
#include "wick/ops/conv.h"
#include "wick/ops/matmul.h"

namespace wick::bench {
namespace {

enum class Pass : uint8_t { forward, input_gradient, weight_gradient };

Work prepare(const Layer& layer, int64_t batch, Pass pass, const Place& place) {
  const bool convolves = layer.side > 0;
  const Tensor x = place.random(
      convolves ? Shape{batch, layer.inputs, layer.side, layer.side} : Shape{batch, layer.inputs},
      pass == Pass::input_gradient);
  const Tensor weight =
      place.random(convolves ? Shape{layer.outputs, layer.inputs / layer.groups, layer.kernel, layer.kernel}
                             : Shape{layer.outputs, layer.inputs},
                   pass == Pass::weight_gradient);
  const auto forward = [=] {
    return convolves ? conv2d(x, weight, {},
                              {.stride = layer.stride, .padding = layer.padding, .groups = layer.groups})
                     : linear(x, weight);
  };
  const Tensor y = forward();
  const int64_t operations = 2 * y.numel() * (weight.numel() / layer.outputs);
  return {pass == Pass::forward ? forward : backward_of(place, y, {x.requires_grad() ? x : weight}),
          static_cast<double>(operations), x.shape()};
}

/// Such as conv/pbt/64x32x32_to_128_k3_s2_p1. The twin reads the layer from it.
std::string name_of(const Model& model, const Layer& layer) {
  using std::to_string;
  const std::string inputs = "/" + model.name + "/" + to_string(layer.inputs);
  const std::string outputs = "_to_" + to_string(layer.outputs);
  if (layer.side == 0) return "linear" + inputs + outputs;
  const std::string side = "x" + to_string(layer.side);
  return "conv" + inputs + side + side + outputs + "_k" + to_string(layer.kernel) + "_s" +
         to_string(layer.stride) + "_p" + to_string(layer.padding) +
         (layer.groups > 1 ? "_g" + to_string(layer.groups) : "");
}

void add_rows(std::vector<Row>& rows, const Model& model, bool is_recipe) {
  const std::array passes{std::pair(Pass::forward, "/forward"),
                          std::pair(Pass::input_gradient, "/input_gradient"),
                          std::pair(Pass::weight_gradient, "/weight_gradient")};
  for (const Layer& layer : model.layers) {
    if (&*std::ranges::find(model.layers, layer) != &layer) continue;
    for (const auto& pass : passes) {
      // Training takes no gradient of the images.
      const bool runs = is_recipe && !(pass.first == Pass::input_gradient && layer == model.layers.front());
      rows.push_back({name_of(model, layer) + pass.second, Kind::product,
                      [=, gpu = model.gpu_batch, cpu = model.cpu_batch](const Place& place) {
                        return prepare(layer, place.batch(gpu, cpu), pass.first, place);
                      },
                      runs ? std::ranges::count(model.layers, layer) : 0});
    }
  }
}

/// Layers of MobileNet v3, EfficientNet and ConvNeXt.
Model depthwise_layers() {
  const auto layer = [](int64_t channels, int64_t side, int64_t kernel, int64_t stride) {
    return Layer{channels, channels, side, kernel, stride, kernel / 2, channels};
  };
  return {"depthwise",
          256,
          16,
          {layer(96, 112, 3, 2), layer(72, 56, 3, 1), layer(200, 14, 3, 1), layer(1152, 7, 3, 1),
           layer(144, 56, 5, 2), layer(120, 28, 5, 1), layer(960, 7, 5, 1), layer(96, 56, 7, 1),
           layer(384, 14, 7, 1)}};
}

}  // namespace

std::vector<Row> product_rows() {
  std::vector<Row> rows;
  for (const Model& model : models()) add_rows(rows, model, true);
  add_rows(rows, {"wide", 4096, 256, {{2048, 2048}}}, false);
  add_rows(rows, depthwise_layers(), false);
  return rows;
}

}  // namespace wick::bench
