#include "wick/data/transforms/serialization.h"

#include <nlohmann/json.hpp>

#include <algorithm>
#include <regex>

#include "wick/base/input_file.h"
#include "wick/data/transforms/steps.h"

namespace wick::data {

NLOHMANN_JSON_SERIALIZE_ENUM(PaddingMode, {{PaddingMode::constant, "constant"},
                                           {PaddingMode::edge, "edge"},
                                           {PaddingMode::reflect, "reflect"},
                                           {PaddingMode::symmetric, "symmetric"}})
NLOHMANN_JSON_SERIALIZE_ENUM(InterpolationMode, {{InterpolationMode::nearest, "nearest"},
                                                 {InterpolationMode::bilinear, "bilinear"},
                                                 {InterpolationMode::bicubic, "bicubic"}})

namespace {

using Json = nlohmann::ordered_json;

constexpr std::string_view op = "preprocessing";

[[noreturn]] void refuse(const std::string& stored) {
  fail(op, "cannot make transforms of {}; a newer Wick may have written it", io::quote(stored));
}

/// A step's arguments, as far as torchvision prints them, and any others that differ from their defaults.
struct Arguments {
  static Json size(Size2d size) { return {size.height, size.width}; }
  /// torchvision gives a padding's width first.
  static Json padding(Size2d sides) {
    return sides.height == sides.width ? Json(sides.width) : Json{sides.width, sides.height};
  }
  static Json range(Degrees degrees) { return {degrees.low, degrees.high}; }

  Json operator()(const step::Pad& pad) const {
    const auto& [fill, mode] = pad.options;
    return {{"padding", padding(pad.padding)}, {"fill", fill}, {"padding_mode", mode}};
  }
  Json operator()(const step::RandomCrop& crop) const {
    const auto& [sides, pad_if_needed, fill, mode] = crop.options;
    Json all{{"size", size(crop.size)}, {"padding", sides == 0 ? Json() : padding(sides)}};
    if (pad_if_needed) all["pad_if_needed"] = true;
    if (fill != 0) all["fill"] = fill;
    if (mode != PaddingMode::constant) all["padding_mode"] = mode;
    return all;
  }
  Json operator()(const step::CenterCrop& crop) const {
    Json all{{"size", size(crop.size)}};
    if (crop.options.rounds_down) all["rounds_down"] = true;
    return all;
  }
  Json operator()(const step::RandomHorizontalFlip& flip) const { return {{"p", flip.p}}; }
  Json operator()(const step::RandomVerticalFlip& flip) const { return {{"p", flip.p}}; }
  Json operator()(const step::Resize& resize) const {
    const Json sides = resize.keeps_proportions ? Json(resize.size.height) : size(resize.size);
    const InterpolationMode mode = resize.options.interpolation;
    return {{"size", sides}, {"interpolation", mode}, {"max_size", nullptr}, {"antialias", true}};
  }
  Json operator()(const step::RandomResizedCrop& crop) const {
    const auto& [scale, ratio, mode] = crop.options;
    const Json sides = size(crop.size);
    return {
        {"size", sides}, {"scale", scale}, {"ratio", ratio}, {"interpolation", mode}, {"antialias", true}};
  }
  Json operator()(const step::RandomRotation& rotation) const {
    const auto& [mode, center, fill] = rotation.options;
    Json all{{"degrees", range(rotation.degrees)}, {"interpolation", mode}, {"fill", fill}};
    if (center) all["center"] = *center;
    return all;
  }
  Json operator()(const step::RandomAffine& affine) const {
    const auto& [translate, scale, shear, shear_y, mode, fill, center] = affine.options;
    Json all{{"degrees", range(affine.degrees)}, {"translate", translate}, {"scale", scale}};
    all["shear"] = {shear.low, shear.high, shear_y.low, shear_y.high};
    all["interpolation"] = mode;
    all["fill"] = fill;
    if (center) all["center"] = *center;
    return all;
  }
  Json operator()(const step::RandAugment& augment) const {
    const auto& [ops, magnitude, bins, mode, fill] = augment.options;
    return {{"num_ops", ops},
            {"magnitude", magnitude},
            {"num_magnitude_bins", bins},
            {"interpolation", mode},
            {"fill", fill}};
  }
  Json operator()(const step::TrivialAugmentWide& augment) const {
    const auto& [bins, mode, fill] = augment.options;
    return {{"num_magnitude_bins", bins}, {"interpolation", mode}, {"fill", fill}};
  }
  Json operator()(const step::RandomErasing& erasing) const {
    const auto& [p, scale, ratio, value, is_random] = erasing.options;
    return {
        {"p", p}, {"scale", scale}, {"ratio", ratio}, {"value", is_random ? Json("random") : Json(value)}};
  }
  Json operator()(const step::ColorJitter& jitter) const {
    const auto& [brightness, contrast, saturation, hue] = jitter.options;
    return {{"brightness", brightness}, {"contrast", contrast}, {"saturation", saturation}, {"hue", hue}};
  }
  Json operator()(const step::Grayscale& grey) const { return {{"num_output_channels", grey.channels}}; }
  Json operator()(const step::ToTensor& /*step*/) const { return Json::object(); }
  Json operator()(const step::Normalize& step) const { return {{"mean", step.mean}, {"std", step.std}}; }
  Json operator()(const step::Lambda& /*step*/) const { return Json::object(); }
};

Json json_of(const Transform& transform) {
  Json steps = Json::array();
  for (const Step& step : Transform::Steps::of(transform))
    steps.emplace_back(Json{{"name", name_of(step)}}).update(std::visit(Arguments(), step));
  return steps;
}

/// One number stands for both. Anything but whole numbers gives 1, which then differs from what was stored.
template <class Pair>
Pair pair_of(const Json& value) {
  const auto is_whole = [](const Json& number) { return number.is_number_integer(); };
  if (value.empty() || !std::all_of(value.begin(), value.end(), is_whole)) return 1;
  return {value.front().get<int64_t>(), value.back().get<int64_t>()};
}

/// It passes over whatever it does not know, which the caller finds by writing the result again.
Transform make_step(const Json& step) {
  const auto at = [&](const char* key) { return step.contains(key) ? step.at(key) : Json(); };
  const auto real = [&](const char* key) { return step.value(key, 0.0); };
  const auto whole = [&](const char* key) { return pair_of<Size2d>(at(key)).height; };
  const auto degrees = [&](const char* key, size_t first = 0) {
    return Degrees(at(key).at(first).get<double>(), at(key).at(first + 1).get<double>());
  };
  const std::string name = step.value("name", "");
  const auto size = pair_of<Size2d>(at("size"));
  const auto padding = pair_of<Padding>(at("padding").is_null() ? Json(0) : at("padding"));
  const auto padding_mode = at("padding_mode").get<PaddingMode>();
  const auto mode = at("interpolation").get<InterpolationMode>();
  std::optional<std::array<double, 2>> center;
  if (step.contains("center")) center = at("center").get<std::array<double, 2>>();
  if (name == "Pad") return Pad(padding, {real("fill"), padding_mode});
  if (name == "RandomCrop")
    return RandomCrop(size, {padding, step.contains("pad_if_needed"), real("fill"), padding_mode});
  if (name == "CenterCrop") return CenterCrop(size, {step.contains("rounds_down")});
  if (name == "RandomHorizontalFlip") return RandomHorizontalFlip(real("p"));
  if (name == "RandomVerticalFlip") return RandomVerticalFlip(real("p"));
  if (name == "Resize") return at("size").is_array() ? Resize(size, {mode}) : Resize(size.height, {mode});
  if (name == "RandomResizedCrop") return RandomResizedCrop(size, {at("scale"), at("ratio"), mode});
  if (name == "RandomRotation") return RandomRotation(degrees("degrees"), {mode, center, real("fill")});
  if (name == "RandomAffine") {
    return RandomAffine(degrees("degrees"), {at("translate"), at("scale"), degrees("shear"),
                                             degrees("shear", 2), mode, real("fill"), center});
  }
  if (name == "RandAugment")
    return RandAugment(
        {whole("num_ops"), whole("magnitude"), whole("num_magnitude_bins"), mode, real("fill")});
  if (name == "TrivialAugmentWide")
    return TrivialAugmentWide({whole("num_magnitude_bins"), mode, real("fill")});
  if (name == "RandomErasing") {
    const bool is_random = at("value").is_string();
    return RandomErasing({real("p"), at("scale"), at("ratio"), is_random ? 0 : real("value"), is_random});
  }
  if (name == "ColorJitter")
    return ColorJitter({real("brightness"), real("contrast"), real("saturation"), real("hue")});
  if (name == "Grayscale") return Grayscale(whole("num_output_channels"));
  if (name == "ToTensor") return ToTensor();
  if (name == "Normalize") return Normalize(at("mean"), at("std"));
  if (name == "Lambda") fail(op, "it has a Lambda, whose code only the training program holds");
  return {};
}

/// Rewrites `Pad(padding=(2, 1), padding_mode=edge)` and the like as JSON. The repeats are bounded, since
/// std::regex recurses for each character of a match.
std::string from_format_1(std::string text) {
  if (text.starts_with("Compose(")) text = text.substr(8, text.size() - 9);
  for (const auto& [pattern, replacement] :
       {std::pair<const char*, const char*>{R"(=\(([^()]{1,64})\))", "=[$1]"},
        {R"(=([a-z]{1,32}))", R"(="$1")"},
        {"=True", "=true"},
        {"=None", "=null"},
        {R"((?:, )?(\w{1,32})=)", R"(, "$1": )"},
        {R"((\w{1,32})\()", R"({"name": "$1")"},
        {R"(\))", "}"}})
    text = std::regex_replace(text, std::regex(pattern), replacement);
  return "[" + text + "]";
}

/// The result is no array if the text is no JSON.
Json parse(const std::string& text) {
  const auto limit_depth = [&](int depth, Json::parse_event_t /*event*/, Json& /*value*/) {
    if (depth > 3) refuse(text);
    return true;
  };
  return Json::parse(text, limit_depth, /*allow_exceptions=*/false);
}

/// The value as torchvision prints it, but never rounded.
std::string as_python(const std::string& key, const Json& value) {
  if (value.is_string()) return value.get<std::string>();
  if (value.is_null()) return "None";
  if (value.is_boolean()) return value.get<bool>() ? "True" : "False";
  if (value.is_number()) {
    const std::string digits = fmt::to_string(value.get<double>());
    const bool needs_point = value.is_number_float() && key != "fill";
    return needs_point && digits.find_first_of(".e") == std::string::npos ? digits + ".0" : digits;
  }
  std::vector<std::string> items;
  for (const Json& item : value) items.push_back(as_python(key, item));
  return fmt::format(fmt::runtime(key == "mean" || key == "std" ? "[{}]" : "({})"), fmt::join(items, ", "));
}

}  // namespace

std::string serialize(const Transform& transform) { return json_of(transform).dump(); }

Transform deserialize_transform(const std::string& stored) try {
  const Json steps = parse(stored.ends_with(')') ? from_format_1(stored) : stored);
  std::vector<Transform> made;
  for (const Json& step : steps) made.push_back(make_step(step));
  if (!steps.is_array() || json_of(Compose(made)) != steps) refuse(stored);
  return Compose(made);
} catch (const Json::exception&) {
  refuse(stored);
}

std::string describe_transform(const std::string& stored) {
  const Json steps = parse(stored);
  if (!steps.is_array()) return stored;
  std::vector<std::string> calls;
  for (const Json& step : steps) {
    std::string name;
    std::vector<std::string> arguments;
    for (const auto& [key, value] : step.items()) {
      if (key == "name") name = as_python(key, value);
      if (key != "name") arguments.push_back(key + "=" + as_python(key, value));
    }
    calls.push_back(fmt::format("{}({})", name, fmt::join(arguments, ", ")));
  }
  return calls.size() == 1 ? calls[0] : fmt::format("Compose({})", fmt::join(calls, ", "));
}

std::string to_string(const Transform& transform) { return describe_transform(serialize(transform)); }

}  // namespace wick::data
