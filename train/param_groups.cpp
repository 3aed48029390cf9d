#include "wick/train/param_groups.h"

#include <fnmatch.h>

#include <algorithm>
#include <array>
#include <cmath>

#include "wick/nn/normalization.h"
#include "wick/optim/check.h"
#include "wick/train/layer_depths.h"

namespace wick::training {
namespace {

/// The names that torchvision and timm give to parameters that get no decay whatever their shape.
constexpr std::array<std::string_view, 11> undecayed_names = {
    "bias",          "class_token",        "cls_token",
    "dist_token",    "reg_token",          "pos_embed",
    "pos_embedding", "absolute_pos_embed", "relative_position_bias_table",
    "logit_scale",   "layer_scale"};

/// Whether it is a filter or a matrix that multiplies a layer's input.
bool is_weight(nn::Module& model, const std::string& name, const Tensor& param) {
  const size_t dot = name.rfind('.');
  if (param.dim() <= 1 || std::ranges::count(undecayed_names, name.substr(dot + 1)) > 0) return false;
  // Swin V2 computes its position biases with this network.
  if (name.find("cpb_mlp.") != std::string::npos) return false;
  const nn::Module* const owner = &model.get_submodule(dot == std::string::npos ? "" : name.substr(0, dot));
  return dynamic_cast<const nn::LayerNorm*>(owner) == nullptr &&
         dynamic_cast<const nn::RMSNorm*>(owner) == nullptr;
}

bool matches(const std::string& name, const std::string& pattern) {
  return fnmatch(pattern.c_str(), name.c_str(), 0) == 0;
}

std::vector<ListedParameter> list_parameters(nn::Module& model) {
  std::vector<ListedParameter> parameters;
  for (const auto& [name, param] : model.named_parameters())
    parameters.push_back({name, param, is_weight(model, name, param)});
  return parameters;
}

/// Two groups for each depth, the one without decay first.
std::vector<optim::ParamGroup> make_groups(std::string_view op,
                                           const std::vector<ListedParameter>& parameters,
                                           const std::vector<int64_t>& depths,
                                           const LayerDecayOptions& options) {
  optim::check_not_negative(op, "weight_decay", options.weight_decay);
  for (const std::string& pattern : options.no_weight_decay_list) {
    if (std::ranges::none_of(parameters, [&](const auto& each) { return matches(each.name, pattern); }))
      fail(op, "no_weight_decay_list has \"{}\", but no parameter's name matches it", pattern);
  }

  std::vector<optim::ParamGroup> groups;
  for (size_t i = 0; i < parameters.size(); ++i) {
    const ListedParameter& parameter = parameters[i];
    if (!parameter.tensor.requires_grad()) continue;
    const auto is_listed = [&](const std::string& pattern) { return matches(parameter.name, pattern); };
    const bool decays = parameter.is_weight && std::ranges::none_of(options.no_weight_decay_list, is_listed);
    const size_t index = 2 * depths[i] + (decays ? 1 : 0);
    groups.resize(std::max(groups.size(), index + 1));
    groups[index].params.push_back(parameter.tensor);
    groups[index].weight_decay = decays ? options.weight_decay : 0;
    groups[index].lr_scale = std::max(options.min_scale, std::pow(options.layer_decay, depths[i]));
  }
  std::erase_if(groups, [](const optim::ParamGroup& group) { return group.params.empty(); });
  return groups;
}

}  // namespace

std::vector<optim::ParamGroup> param_groups_weight_decay(
    nn::Module& model, double weight_decay, const std::vector<std::string>& no_weight_decay_list) {
  const std::vector<ListedParameter> parameters = list_parameters(model);
  return make_groups("param_groups_weight_decay", parameters, std::vector<int64_t>(parameters.size(), 0),
                     {.weight_decay = weight_decay, .no_weight_decay_list = no_weight_decay_list});
}

std::vector<optim::ParamGroup> param_groups_layer_decay(nn::Module& model, const LayerDecayOptions& options) {
  constexpr std::string_view op = "param_groups_layer_decay";
  optim::check_fraction(op, "layer_decay", options.layer_decay);
  optim::check_fraction(op, "min_scale", options.min_scale);
  const std::vector<ListedParameter> parameters = list_parameters(model);
  return make_groups(op, parameters, layer_depths(model, parameters), options);
}

}  // namespace wick::training
