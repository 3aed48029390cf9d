#include "wick/nn/models/pretrained/config.h"

#include <nlohmann/json.hpp>

#include <algorithm>
#include <cmath>

#include "wick/base/input_file.h"
#include "wick/fetch/hub.h"
#include "wick/nn/models/create.h"

namespace wick::nn::models::pretrained {
namespace {

namespace fs = std::filesystem;
using Json = nlohmann::json;

constexpr int64_t most_bytes = int64_t{64} << 20;
/// Copying JSON recurses.
constexpr int most_depth = 32;
constexpr int64_t longest_side = 65536;
/// Pillow's numbers for its filters.
constexpr int bilinear = 2;
constexpr int bicubic = 3;
constexpr double usual_crop_share = 0.875;
const std::vector<double> halves{0.5, 0.5, 0.5};

bool is_there(const fs::path& path) {
  std::error_code absent;
  return fs::exists(path, absent);
}

/// Returns `read` of the file's JSON, and turns that library's errors into Wick's.
template <class Read>
auto with_json(const io::InputFile& file, const Read& read) try {
  if (file.size() > most_bytes)
    file.refuse("it has {} bytes, but a config has at most {}", file.size(), most_bytes);
  const auto limit_depth = [&](int depth, Json::parse_event_t /*event*/, Json& /*value*/) {
    if (depth > most_depth) file.refuse("it is nested more than {} deep", most_depth);
    return true;
  };
  return read(Json::parse(file.head(most_bytes), limit_depth));
} catch (const Json::exception& error) {
  file.refuse("it is damaged: {:.200}", error.what());
}

/// Python writes null for a setting that was left out.
Json entry(const Json& object, const char* key, const Json& otherwise = {}) {
  return object.contains(key) && !object.at(key).is_null() ? object.at(key) : otherwise;
}

/// Older configs are their own pretrained_cfg.
const Json& pretrained_cfg(const Json& config) {
  return config.contains("pretrained_cfg") ? config.at("pretrained_cfg") : config;
}

/// For a number, or a list that ends with a height and a width.
bool is_square(const Json& size) {
  return !size.is_array() || (size.size() >= 2 && size.back() == size.at(size.size() - 2));
}

void add_entries(Config& config, const Json& object) {
  for (const auto& [key, value] : object.items()) {
    if (value.is_null()) continue;
    config.entries[key] = value.is_string() ? value.get<std::string>() : value.dump().substr(0, 40);
  }
}

/// From a list, or from an object whose keys are the labels. One with gaps names no outputs.
std::vector<std::string> names_in(const Json& labels) {
  std::vector<std::string> names;
  for (size_t i = 0; labels.is_structured() && i < labels.size(); ++i) {
    const Json name = labels.is_array() ? labels.at(i) : entry(labels, std::to_string(i).c_str());
    // transformers makes up such names for a model that was given none.
    if (!name.is_string() || name == fmt::format("LABEL_{}", i)) return {};
    names.push_back(name.get<std::string>());
  }
  return names;
}

Config timm_config(const Json& json) {
  const Json& cfg = pretrained_cfg(json);
  const Json arguments = entry(json, "model_args", Json::object());
  Config config{
      .library = Library::timm,
      .architecture = json.at("architecture").get<std::string>(),
      .has_square_images = is_square(entry(arguments, "img_size", entry(cfg, "input_size"))),
      .class_names = names_in(entry(json, "label_names", entry(cfg, "label_names", entry(cfg, "labels"))))};
  add_entries(config, {{"global_pool", entry(json, "global_pool")}});
  add_entries(config, arguments);
  if (config.architecture == "inception_v3")
    config.transform_input = entry(cfg, "mean") == halves && entry(cfg, "std") == halves;
  return config;
}

Config transformers_config(const Json& json) {
  Config config{.library = Library::transformers,
                .architecture = json.at("model_type").get<std::string>(),
                .has_square_images = is_square(entry(json, "image_size")),
                .class_names = names_in(entry(json, "id2label"))};
  add_entries(config, json);
  return config;
}

/// A number, or a list, or an object with a height and a width or with a shortest edge.
int64_t side_in(const io::InputFile& file, const Json& size) {
  Json sides = size;
  if (size.is_object()) {
    sides = size.contains("height") ? Json::array({size.at("height"), size.at("width")})
                                    : size.at("shortest_edge");
  }
  if (!is_square(sides)) file.refuse("its images are {}, but Wick prepares only square ones", size.dump());
  const auto side = (sides.is_array() ? sides.back() : sides).get<int64_t>();
  if (side < 1 || side > longest_side)
    file.refuse("a side is {}, but must be from 1 to {}", side, longest_side);
  return side;
}

/// The side of which `side` is this share.
int64_t before_crop(const io::InputFile& file, int64_t side, const Json& settings) {
  const auto share = entry(settings, "crop_pct", usual_crop_share).get<double>();
  if (!(share >= 0.1 && share <= 10)) file.refuse("its crop_pct is {}, but must be from 0.1 to 10", share);
  return static_cast<int64_t>(static_cast<double>(side) / share);
}

std::vector<double> for_each_channel(const io::InputFile& file, const Json& values) {
  if (values.is_number()) return std::vector<double>(3, values.get<double>());
  if (values.size() != 3) file.refuse("it normalises by {:.80}, but images have 3 channels", values.dump());
  return values.get<std::vector<double>>();
}

Preprocessing timm_preprocessing(const io::InputFile& file, const Json& json, const Config& config) {
  const Json& cfg = pretrained_cfg(json);
  const auto filter = entry(cfg, "interpolation", "bicubic").get<std::string>();
  const auto crop_mode = entry(cfg, "crop_mode", "center").get<std::string>();
  if (filter != "bilinear" && filter != "bicubic")
    file.refuse("its interpolation is {}, but Wick repeats only bilinear and bicubic", io::quote(filter));
  if (crop_mode != "center" && crop_mode != "squash")
    file.refuse("its crop_mode is {}, but Wick repeats only center and squash", io::quote(crop_mode));
  const ModelInfo imagenet{};
  const Json scale = config.transform_input.value_or(false) ? Json() : cfg;
  const int64_t side = side_in(file, entry(cfg, "input_size", imagenet.crop_size));
  return {.crop_size = side,
          .resize_size = before_crop(file, side, cfg),
          .keeps_proportions = crop_mode == "center",
          .is_bicubic = filter == "bicubic",
          .mean = for_each_channel(file, entry(scale, "mean", imagenet.mean)),
          .std = for_each_channel(file, entry(scale, "std", imagenet.std))};
}

/// The family of an image processor, such as "ViT". The oldest files do not name it, and the model tells.
std::string processor_of(const Json& json, const std::string& model_type) {
  const char* const usual = model_type == "vit" ? "ViT" : model_type == "dinov2" ? "Bit" : "ConvNext";
  const auto type =
      entry(json, "image_processor_type", entry(json, "feature_extractor_type", usual)).get<std::string>();
  return type.substr(0, std::min(type.find("ImageProcessor"), type.find("FeatureExtractor")));
}

/// The sizes and the crop. Each processor has its own defaults, and its own reading of a plain number.
Preprocessing transformers_view(const io::InputFile& file, const Json& json, const std::string& processor) {
  constexpr int64_t usual_side = 224;
  // From this side on, ConvNeXt's processor squashes an image and does not crop it.
  constexpr int64_t large_side = 384;
  const Json size = entry(json, "size", processor == "ConvNext" ? large_side : usual_side);
  const int64_t side = side_in(file, size);
  const bool is_shorter_side =
      size.is_object() ? size.contains("shortest_edge") : size.is_number() && processor != "ViT";
  const bool crops = entry(json, "do_center_crop", processor == "Bit").get<bool>();
  Preprocessing view{
      .crop_size = side, .resize_size = side, .keeps_proportions = is_shorter_side, .crop_rounds_down = true};
  if (processor == "ConvNext") {
    view.keeps_proportions = side < large_side;
    if (view.keeps_proportions) view.resize_size = before_crop(file, side, json);
  } else if (is_shorter_side && !crops) {
    file.refuse("it keeps each image's proportions without a crop, but Wick prepares only square images");
  }
  if (crops) view.crop_size = side_in(file, entry(json, "crop_size", usual_side));
  if (processor == "ConvNext" && view.crop_size != side) file.refuse("it crops twice, but Wick crops once");
  if (!entry(json, "do_resize", true).get<bool>() || entry(json, "do_pad", false).get<bool>() ||
      !entry(size, "longest_edge").is_null())
    file.refuse("it does not simply resize and crop, as Wick does");
  return view;
}

Preprocessing transformers_preprocessing(const io::InputFile& file, const Json& json, const Config& config) {
  const std::string processor = processor_of(json, config.architecture);
  if (processor != "ViT" && processor != "ConvNext" && processor != "Bit")
    file.refuse("its image processor is {}, but Wick repeats only ViT's, ConvNext's and Bit's",
                io::quote(processor));
  Preprocessing result = transformers_view(file, json, processor);
  const int filter = entry(json, "resample", processor == "ViT" ? bilinear : bicubic).get<int>();
  if (filter != bilinear && filter != bicubic)
    file.refuse("its resample is {}, but Wick repeats only 2 (bilinear) and 3 (bicubic)", filter);
  result.is_bicubic = filter == bicubic;

  const bool is_bit = processor == "Bit";
  const bool normalises = entry(json, "do_normalize", true).get<bool>();
  const Json mean =
      entry(json, "image_mean", is_bit ? Json{0.48145466, 0.4578275, 0.40821073} : Json(halves));
  const Json deviation =
      entry(json, "image_std", is_bit ? Json{0.26862954, 0.26130258, 0.27577711} : Json(halves));
  result.mean = for_each_channel(file, normalises ? mean : Json(0));
  result.std = for_each_channel(file, normalises ? deviation : Json(1));
  // ToTensor always divides by 255, so any other factor goes into the normalisation.
  const double white = entry(json, "do_rescale", true).get<bool>()
                           ? 255 * entry(json, "rescale_factor", 1.0 / 255).get<double>()
                           : 255;
  if (!(white > 0)) file.refuse("its rescale_factor must be above 0");
  for (double& value : result.mean) value /= white;
  for (double& value : result.std) value /= white;
  return result;
}

}  // namespace

std::optional<Config> read_config(const std::string& op, const fs::path& folder) {
  if (!is_there(folder / io::config_file)) return std::nullopt;
  return with_json({op, folder / io::config_file}, [](const Json& json) -> std::optional<Config> {
    if (json.contains("architecture") && (json.contains("pretrained_cfg") || json.contains("first_conv")))
      return timm_config(json);
    if (json.contains("model_type") &&
        (json.contains("transformers_version") || json.contains("architectures")))
      return transformers_config(json);
    return std::nullopt;
  });
}

Preprocessing read_preprocessing(const std::string& op, const fs::path& folder, const Config& config) {
  const bool is_timm = config.library == Library::timm;
  const fs::path path = folder / (is_timm ? io::config_file : io::preprocessor_file);
  if (!is_there(path)) {
    fail(op,
         "{} is not there, so it is not known how to prepare images for these weights; save their image "
         "processor beside them",
         path.string());
  }
  const io::InputFile file(op, path);
  return with_json(file, [&](const Json& json) {
    return is_timm ? timm_preprocessing(file, json, config) : transformers_preprocessing(file, json, config);
  });
}

}  // namespace wick::nn::models::pretrained
