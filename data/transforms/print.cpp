// Transforms as text, in torchvision's words. A checkpoint keeps its preprocessing so, and nothing may be
// lost: where torchvision rounds a setting or leaves it out, this does not.
#include <fmt/format.h>

#include "wick/data/transforms/steps.h"

namespace wick::data {
namespace {

/// As Python prints a float.
std::string real(double value) {
  const std::string digits = fmt::to_string(value);
  return digits.find_first_of(".e") == std::string::npos ? digits + ".0" : digits;
}

std::string list(const std::vector<double>& values) {
  std::string all;
  for (const double value : values) all += (all.empty() ? "" : ", ") + real(value);
  return "[" + all + "]";
}

std::string pair(Size2d size) { return fmt::format("({}, {})", size.height, size.width); }

std::string pair(std::array<double, 2> range) {
  return fmt::format("({}, {})", real(range[0]), real(range[1]));
}

/// torchvision gives a padding's width first.
std::string padding(Size2d size) {
  return size.height == size.width ? fmt::to_string(size.width) : pair(Size2d(size.width, size.height));
}

const char* name(PaddingMode mode) {
  return std::array{"constant", "edge", "reflect", "symmetric"}.at(static_cast<size_t>(mode));
}

const char* name(InterpolationMode interpolation) {
  return std::array{"nearest", "bilinear", "bicubic"}.at(static_cast<size_t>(interpolation));
}

std::string text(const step::Pad& pad) {
  return fmt::format("Pad(padding={}, fill={}, padding_mode={})", padding(pad.padding), pad.options.fill,
                     name(pad.options.padding_mode));
}

std::string text(const step::RandomCrop& crop) {
  const auto& [sides, pad_if_needed, fill, mode] = crop.options;
  return fmt::format("RandomCrop(size={}, padding={}{}{}{})", pair(crop.size),
                     sides == 0 ? "None" : padding(sides), pad_if_needed ? ", pad_if_needed=True" : "",
                     fill == 0 ? "" : fmt::format(", fill={}", fill),
                     mode == PaddingMode::constant ? "" : fmt::format(", padding_mode={}", name(mode)));
}

std::string text(const step::CenterCrop& crop) { return fmt::format("CenterCrop(size={})", pair(crop.size)); }

std::string text(const step::RandomHorizontalFlip& flip) {
  return fmt::format("RandomHorizontalFlip(p={})", real(flip.p));
}

std::string text(const step::Resize& resize) {
  return fmt::format("Resize(size={}, interpolation={}, max_size=None, antialias=True)",
                     resize.keeps_proportions ? fmt::to_string(resize.size.height) : pair(resize.size),
                     name(resize.options.interpolation));
}

std::string text(const step::RandomResizedCrop& crop) {
  return fmt::format("RandomResizedCrop(size={}, scale={}, ratio={}, interpolation={}, antialias=True)",
                     pair(crop.size), pair(crop.options.scale), pair(crop.options.ratio),
                     name(crop.options.interpolation));
}

std::string text(const step::ColorJitter& jitter) {
  const auto& [brightness, contrast, saturation, hue] = jitter.options;
  return fmt::format("ColorJitter(brightness={}, contrast={}, saturation={}, hue={})", real(brightness),
                     real(contrast), real(saturation), real(hue));
}

std::string text(const step::Grayscale& grey) {
  return fmt::format("Grayscale(num_output_channels={})", grey.channels);
}

std::string text(const step::ToTensor& /*step*/) { return "ToTensor()"; }

std::string text(const step::Normalize& normalize) {
  return fmt::format("Normalize(mean={}, std={})", list(normalize.mean), list(normalize.std));
}

std::string text(const step::Lambda& /*step*/) { return "Lambda()"; }

}  // namespace

std::string to_string(const Transform& transform) {
  const std::span<const Step> steps = Transform::Steps::of(transform);
  std::string all;
  for (const Step& step : steps)
    all += (all.empty() ? "" : ", ") + std::visit([](const auto& one) { return text(one); }, step);
  return steps.size() == 1 ? all : "Compose(" + all + ")";
}

}  // namespace wick::data
