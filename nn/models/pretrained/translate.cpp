#include "wick/nn/models/pretrained/translate.h"

#include <algorithm>
#include <array>

#include "wick/base/input_file.h"
#include "wick/base/numbers.h"
#include "wick/nn/models/pretrained/layout.h"
#include "wick/nn/models/pretrained/positions.h"

namespace wick::nn::models::pretrained {
namespace {

/// What a part of a timm architecture's name says of it, where its keys and shapes may be those of another.
constexpr std::array<std::pair<std::string_view, std::string_view>, 6> variants{{
    {"tf_", "pads as TensorFlow does, more at the right and the bottom"},
    {"quickgelu", "has QuickGELU for its activation"},
    {"resnetaa", "averages before it strides"},
    {"resnetblur", "blurs before it strides"},
    {"_gap_", "averages its patches, and has no class token"},
    {"_hnf", "normalises before it pools"},
}};

/// timm's model_args that shapes show, or that change only the training.
constexpr std::array<std::string_view, 14> harmless_arguments{
    "num_classes",   "in_chans",       "img_size",       "dynamic_img_size", "strict_img_size",
    "aux_logits",    "global_pool",    "drop_rate",      "drop_path_rate",   "drop_block_rate",
    "pos_drop_rate", "proj_drop_rate", "attn_drop_rate", "bn_momentum"};

template <class... Args>
[[noreturn]] void refuse(fmt::format_string<const Args&...> format, const Args&... args) {
  throw Error(fmt::format(format, args...));
}

const char* name_of(Library library) { return library == Library::timm ? "timm's" : "transformers'"; }

/// Those of the model's family.
std::vector<Layout> layouts_for(const StateDict& own, std::vector<Layout> layouts) {
  std::erase_if(layouts, [&](const Layout& layout) { return !own.contains(std::string(layout.family.key)); });
  return layouts;
}

bool has_its_key(const StateDict& given, const Layout& layout) {
  const std::string key(layout.key);
  return !key.empty() && (given.contains(key) || given.contains(std::string(layout.wrapper) + key));
}

/// For weights without a config, which are taken for torchvision's or Meta's if they have those keys.
Layout bare_layout(const StateDict& given, const StateDict& own) {
  for (const auto all : {timm_layouts, transformers_layouts}) {
    for (const Layout& layout : layouts_for(own, all())) {
      if (!has_its_key(given, layout)) continue;
      refuse(
          "it has the keys of {} {}, which do not tell its padding, epsilon or activation; give a folder "
          "with it, as "
          "model.safetensors or pytorch_model.bin, and its config.json",
          name_of(layout.library), layout.family.name);
    }
  }
  const std::vector<Layout> layouts = layouts_for(own, torchvision_layouts());
  return layouts.empty() ? Layout() : layouts.front();
}

Layout layout_of(const Config& config, const StateDict& given, const StateDict& own) {
  const std::vector<Layout> layouts =
      layouts_for(own, config.library == Library::timm ? timm_layouts() : transformers_layouts());
  const std::string what =
      fmt::format("it is {} {}", name_of(config.library), io::quote(config.architecture));
  if (layouts.empty())
    refuse("{}, and for this model Wick takes none of {} weights", what, name_of(config.library));
  const auto with_key =
      std::ranges::find_if(layouts, [&](const Layout& one) { return has_its_key(given, one); });
  const Layout& layout = with_key != layouts.end() ? *with_key : layouts.front();
  if (std::ranges::count(layout.architectures, config.architecture) > 0) return layout;
  std::string cause;
  for (const auto& [part, difference] : variants) {
    if (cause.empty() && config.architecture.find(part) != std::string::npos)
      cause = fmt::format(", which {}", difference);
  }
  refuse("{}{}, but Wick's {} computes only {}", what, cause, layout.family.name,
         fmt::to_string(fmt::join(layout.architectures, ", ")));
}

/// Heads are 64 wide in all of Wick's transformers but ViT-H, whose 16 are 80 wide.
int64_t attention_heads(int64_t width) { return std::min<int64_t>(width / 64, 16); }

std::string entry_of(const Config& config, std::string_view name, std::string_view otherwise) {
  const auto found = config.entries.find(std::string(name));
  return found == config.entries.end() ? std::string(otherwise) : found->second;
}

void check_config(const Config& config, const Layout& layout, const StateDict& own) {
  const auto require = [&](std::string_view name, std::string_view wanted, std::string_view otherwise) {
    if (const std::string value = entry_of(config, name, otherwise); value != wanted)
      refuse("its config has {} = {}, but Wick's {} has {}", name, io::quote(value), layout.family.name,
             wanted);
  };
  for (const auto& [name, value] : layout.requirements) require(name, value, value);
  if (config.library == Library::timm) {
    for (const auto& [name, value] : config.entries) {
      if (std::ranges::count(harmless_arguments, name) == 0)
        refuse("its config changes the model by {} = {}, which Wick cannot follow", io::quote(name),
               io::quote(value));
    }
  }
  if (layout.family.positions.empty()) return;
  if (!config.has_square_images) refuse("its position embeddings are for images that are not square");
  const int64_t width = own.at(std::string(layout.family.positions)).size(2);
  const std::string own_width = std::to_string(width);
  // Another width shows in the shapes, and is the better thing to report.
  if (config.library == Library::transformers && entry_of(config, "hidden_size", own_width) == own_width)
    require("num_attention_heads", std::to_string(attention_heads(width)), "12");
}

Settings settings_from(const Config& config, const Layout& layout) {
  Settings settings{.transform_input = config.transform_input, .eps = layout.eps};
  if (const std::string text = entry_of(config, "layer_norm_eps", ""); layout.eps && !text.empty()) {
    settings.eps = parse_number<double>(text);
    if (!(settings.eps.value_or(-1) >= 0))
      refuse("its layer_norm_eps is {}, but must be 0 or more", io::quote(text));
  }
  if (!layout.eps_layer.empty()) {
    settings.other_eps[std::string(layout.eps_layer)] = settings.eps.value();
    settings.eps.reset();
  }
  return settings;
}

Settings settings_of_bare_file(const std::string& name, const Layout& layout, bool is_transform_input_set) {
  if (layout.transforming_files.empty() || is_transform_input_set) return {};
  const auto is_in_name = [&](std::string_view hash) { return name.find(hash) != std::string::npos; };
  if (std::ranges::any_of(layout.transforming_files, is_in_name)) return {.transform_input = true};
  refuse(
      "it does not tell whether it needs transform_input, as torchvision's weights and any trained from them "
      "do; "
      "call set_transform_input first (--transform-input on or off)");
}

/// Libraries differ in whether a 1 x 1 convolution is a matrix, and a scale a vector.
bool differ_only_in_ones(const Shape& a, const Shape& b) {
  const auto without_ones = [](const Shape& shape) {
    std::vector<int64_t> sizes(shape.begin(), shape.end());
    std::erase(sizes, 1);
    return sizes;
  };
  return a.size() != b.size() && without_ones(a) == without_ones(b);
}

StateDict fit_shapes(const StateDict& renamed, const Layout& layout, const StateDict& own) {
  StateDict state;
  for (const auto& [key, tensor] : renamed) {
    const Shape& wanted = own.contains(key) ? own.at(key).shape() : tensor.shape();
    if (key == layout.family.positions) {
      state.set(key, resample_positions(tensor, wanted, layout.library));
    } else {
      state.set(key, !layout.key.empty() && differ_only_in_ones(tensor.shape(), wanted)
                         ? tensor.reshape(wanted)
                         : tensor);
    }
  }
  if (const std::string unused(layout.family.unused); own.contains(unused) && !state.contains(unused))
    state.set(unused, own.at(unused).clone());
  return state;
}

}  // namespace

Translation translate(const Source& source, const StateDict& given, const StateDict& own,
                      bool is_transform_input_set) {
  // transformers has none of Wick's keys, so its config is not about weights that do.
  const bool has_config = source.config && !(source.config->library == Library::transformers &&
                                             given.contains(own.begin()->first));
  const Layout layout = has_config ? layout_of(*source.config, given, own) : bare_layout(given, own);
  if (has_config) check_config(*source.config, layout, own);
  const Settings settings =
      source.settings ? *source.settings
      : has_config    ? settings_from(*source.config, layout)
                      : settings_of_bare_file(source.file.filename(), layout, is_transform_input_set);
  return {fit_shapes(rename_keys(layout, given), layout, own), settings};
}

}  // namespace wick::nn::models::pretrained
