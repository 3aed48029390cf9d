#include "wick/train/logs/report/thumbnails.h"

#include <algorithm>
#include <ranges>

#include "wick/data/images/encode_jpeg.h"
#include "wick/data/transforms/steps.h"
#include "wick/ops/binary.h"
#include "wick/ops/index.h"
#include "wick/ops/interpolate.h"
#include "wick/ops/reshape.h"
#include "wick/ops/unary.h"
#include "wick/tensor/creation.h"
#include "wick/train/checkpoint/dataset_fingerprint.h"
#include "wick/train/keep_random_state.h"
#include "wick/train/metrics/grad_cam.h"

namespace wick::training::report {
namespace {

constexpr size_t most_thumbnails = 48;
constexpr int64_t thumbnail_side = 224;

/// `input` [C, H, W] as grey or colour from 0 to 1. `images` is null if the set is of the program's own kind.
Tensor viewable(const Tensor& input, const data::ImageDataset* images) {
  Tensor image = input.detach().to(Device::cpu()).to(DType::float32).clone();
  if (input.dtype() == DType::uint8) image.div_(255);
  const data::Transform transform = images != nullptr ? images->transform() : data::Transform();
  for (const data::Step& step : data::Transform::Steps::of(transform) | std::views::reverse) {
    const auto* const normalize = std::get_if<data::step::Normalize>(&step);
    for (int64_t c = 0; normalize != nullptr && c < image.size(0); ++c)
      image[c].mul_(normalize->std_of(c)).add_(normalize->mean_of(c));
  }
  if (image.size(0) != 3) image = image.mean(0, {.keepdim = true});
  // Whatever else has scaled the values is not known, so they are squeezed into the range.
  const double low = std::min(image.min().item(), 0.0);
  return (image - low) / (std::max(image.max().item(), 1.0) - low);
}

Tensor resized(const Tensor& image, Size2d size) {
  return clamp(interpolate(image, {.size = size, .mode = InterpolateMode::bicubic, .antialias = true}), 0, 1);
}

Size2d thumbnail_size(const Tensor& image) {
  const int64_t longer = std::max(image.size(1), image.size(2));
  return {std::max<int64_t>(image.size(1) * thumbnail_side / longer, 1),
          std::max<int64_t>(image.size(2) * thumbnail_side / longer, 1)};
}

/// The image in grey, under colours that grow lighter with the map, so that they need no key.
Tensor under_map(const Tensor& image, const Tensor& map) {
  constexpr int64_t shades = 256;
  const Tensor stops =
      tensor({0.0, 0.0, 0.15, 0.25, 0.05, 0.5, 0.75, 0.15, 0.4, 1.0, 0.45, 0.05, 1.0, 0.9, 0.2});
  const Tensor palette =
      interpolate(stops.reshape({1, 5, 3}).permute({2, 0, 1}),
                  {.size = {1, shades}, .mode = InterpolateMode::bilinear, .align_corners = true});
  const Tensor heat =
      resized(map.to(Device::cpu()).to(DType::float32).unsqueeze(0), {image.size(1), image.size(2)});
  const Tensor colours = index_select(palette, 2, flatten(heat * (shades - 1)).to(DType::int64));
  return 0.5 * image.mean(0, {.keepdim = true}) + 0.65 * colours.reshape({3, image.size(1), image.size(2)});
}

std::string as_jpeg(const Tensor& image) {
  constexpr int quality = 80;
  return data::encode_jpeg(round(clamp(image, 0, 1) * 255).to(DType::uint8), quality);
}

/// The map is for the class that was predicted, or else for the one that was missed.
Tensor map_of(nn::Layer& model, const Tensor& input, const Mistake& mistake, int64_t classes) {
  const std::vector<Tensor> weights = model.parameters();
  if (weights.empty()) return {};
  const Tensor placed = input.to(weights.front().device());
  const int64_t label = mistake.prediction != Mistake::none ? mistake.prediction : mistake.label;
  return grad_cam(model, is_floating(input.dtype()) ? placed.to(weights.front().dtype()) : placed,
                  [&](const Tensor& outputs) {
                    // One logit may tell two classes apart.
                    if (classes == 2 && outputs.numel() == 1) return outputs.sum() * (label == 1 ? 1 : -1);
                    return flatten(outputs)[label];
                  });
}

}  // namespace

std::vector<Thumbnail> draw_thumbnails(nn::Layer& model, const data::Dataset& scored,
                                       const Evaluation& evaluation) {
  const KeepRandomState keep;
  const data::ImageDataset* const images = images_of(scored);
  std::vector<Thumbnail> thumbnails;
  for (const Mistake& mistake : evaluation.mistakes | std::views::take(most_thumbnails)) {
    const Tensor input = scored.get(mistake.index)[0];
    if (input.dim() != 3 || input.numel() == 0) return {};
    const Tensor image = resized(viewable(input, images), thumbnail_size(input));
    const Tensor map = map_of(model, input, mistake, std::ssize(evaluation.support));
    thumbnails.push_back({mistake, name_of_sample(scored, mistake.index), as_jpeg(image),
                          map.defined() ? as_jpeg(under_map(image, map)) : ""});
  }
  return thumbnails;
}

}  // namespace wick::training::report
