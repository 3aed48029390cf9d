#include "wick/train/checkpoint/stored_head.h"

#include <nlohmann/json.hpp>

#include <algorithm>

#include "wick/base/input_file.h"
#include "wick/base/text.h"
#include "wick/nn/activation.h"
#include "wick/nn/batch_norm.h"
#include "wick/nn/lambda.h"
#include "wick/nn/linear.h"
#include "wick/nn/models/create.h"
#include "wick/nn/models/model_access.h"
#include "wick/nn/normalization.h"
#include "wick/nn/record.h"
#include "wick/nn/sequential.h"
#include "wick/nn/unwrapped.h"
#include "wick/ops/epilogue.h"
#include "wick/tensor/check.h"
#include "wick/tensor/creation.h"

namespace wick::training {
namespace {

using Json = nlohmann::json;

constexpr std::string_view op = "the model's head";

std::string dumped(const Json& steps) { return steps.dump(-1, ' ', false, Json::error_handler_t::replace); }

/// `model_path` is left off the keys. An op that does not simply take the result of the one before is marked.
Json steps_of(const graph::Graph& ops, size_t model_path) {
  Json steps = Json::array();
  size_t last = 0;
  for (const graph::Node& node : ops.nodes) {
    // Features are [N, F] already.
    if (node.op == "flatten" && node.inputs.front() == last &&
        ops.values[last].shape == ops.values[node.outputs.front()].shape) {
      last = node.outputs.front();
      continue;
    }
    Json step{{"op", node.op}};
    if (node.inputs.front() != last || node.attributes.contains("is_user_defined")) step["is_custom"] = true;
    last = node.outputs.front();
    for (size_t i = 1; i < node.inputs.size(); ++i) {
      if (!node.inputs[i]) continue;
      const std::string& key = ops.values[*node.inputs[i]].name;
      if (key.empty()) {
        step["is_custom"] = true;
      } else {
        step["key"] = key.substr(model_path, key.rfind('.') - model_path);
      }
    }
    for (const char* setting : {"eps", "negative_slope"}) {
      if (node.attributes.contains(setting)) step[setting] = std::get<double>(node.attributes.at(setting));
    }
    if (node.attributes.contains("dim")) step["dim"] = std::get<int64_t>(node.attributes.at("dim"));
    steps.push_back(step);
    if (node.attributes.contains("activation"))
      steps.push_back({{"op", std::get<std::string>(node.attributes.at("activation"))}});
  }
  if (ops.output != last) steps.push_back({{"op", "branch"}});
  return steps;
}

std::unique_ptr<nn::Layer> layer_for(const Json& step, const StateDict& weights) {
  const std::string name = step.at("op");
  const std::string prefix = step.value("key", "") + ".";
  const auto has = [&](const char* part) { return weights.contains(prefix + part); };
  if (!step.contains("is_custom")) {
    if (name == "linear" && has("weight")) {
      const Tensor& weight = weights.at(prefix + "weight");
      return std::make_unique<nn::Linear>(weight.size(1), weight.size(0),
                                          nn::LinearOptions{.bias = has("bias")});
    }
    if (name == "batch_norm" && has("running_mean")) {
      return std::make_unique<nn::BatchNorm1d>(
          weights.at(prefix + "running_mean").numel(),
          nn::BatchNormOptions{.eps = step.at("eps"), .affine = has("weight")});
    }
    if (name == "layer_norm" && has("weight")) {
      return std::make_unique<nn::LayerNorm>(
          weights.at(prefix + "weight").shape(),
          nn::LayerNormOptions{.eps = step.at("eps"), .bias = has("bias")});
    }
    if (name == "leaky_relu") return std::make_unique<nn::LeakyReLU>(step.at("negative_slope").get<double>());
    if (name == "softmax") return std::make_unique<nn::Softmax>(step.value("dim", 1));
    if (name == "log_softmax") return std::make_unique<nn::LogSoftmax>(step.value("dim", 1));
    if (const std::optional<Activation> activation = activation_named(name))
      return std::make_unique<nn::Lambda>(
          [chosen = *activation](const Tensor& x) { return activate(chosen, x); });
  }
  fail(op, "its step {} cannot be rebuilt", io::quote(name));
}

/// Each layer with weights goes where its key says, below `head_key`. Any other follows the one before it.
std::unique_ptr<nn::Layer> build_head(const Json& steps, const std::string& head_key,
                                      const StateDict& weights) {
  if (steps.size() == 1 && steps[0].value("key", "") == head_key) return layer_for(steps[0], weights);
  auto head = std::make_unique<nn::Sequential>();
  nn::Sequential* parent = head.get();
  for (const Json& step : steps) {
    std::unique_ptr<nn::Layer> layer = layer_for(step, weights);
    std::string name = fmt::format("{}_{}", step.at("op").get<std::string>(), parent->size());
    if (step.contains("key")) {
      name = step.at("key");
      if (!name.starts_with(head_key + "."))
        fail(op, "its weights {} are not those of a layer within it", io::quote(name));
      name.erase(0, head_key.size() + 1);
      parent = head.get();
      for (size_t dot = 0; (dot = name.find('.')) != std::string::npos; name.erase(0, dot + 1)) {
        const std::string child = name.substr(0, dot);
        const bool is_open = parent->size() > 0 && parent->named_children().back().name == child;
        parent = is_open ? &parent->get_submodule<nn::Sequential>(child)
                         : &parent->append(nn::Named(child, nn::Sequential()));
      }
    }
    parent->append(nn::Named(name, std::move(layer)));
  }
  return head;
}

Json description_of(const nn::models::Model& model, nn::Layer& head, int64_t features) {
  const Tensor like = model.parameters().front();
  const size_t model_path = model.path().empty() ? 0 : model.path().size() + 1;
  Json steps;
  try {
    steps = steps_of(nn::record(head, zeros({2, features}, {like.dtype(), like.device()})), model_path);
  } catch (const Error&) {
    // The program gives this head something other than the features.
    steps.push_back({{"op", "forward"}, {"is_custom", true}});
  }
  return {{"key", head.path().substr(model_path)}, {"features", features}, {"ops", steps}};
}

/// One function makes all of a model's heads, and is told only their number of features.
const Json& head_for(const Json& description, int64_t features) {
  if (description.value("features", features) == features || !description.contains("auxiliary"))
    return description;
  for (const Json& auxiliary : description.at("auxiliary")) {
    if (auxiliary.at("features") == features) return auxiliary;
  }
  return description;
}

}  // namespace

nn::models::Model* find_model(nn::Module& module) {
  for (const nn::NamedModule& named : module.named_modules()) {
    if (auto* const model = dynamic_cast<nn::models::Model*>(&named.module)) return model;
  }
  return nullptr;
}

std::string describe_head(nn::Module& model) {
  nn::models::Model* const net = find_model(model);
  if (net == nullptr) return "";
  Json description = description_of(*net, net->head(), net->num_features());
  // A family may make something other than a Linear of a number.
  if (net->num_classes() > 0) description["classes"] = net->num_classes();
  for (const auto& branch : nn::models::ModelAccess::auxiliary_branches(*net))
    description["auxiliary"].push_back(description_of(*net, *branch.head, branch.num_features));
  return dumped(description);
}

std::string head_from_format_1(const std::vector<std::string>& paths_and_classes) {
  if (paths_and_classes.empty()) return "";
  Json steps = Json::array();
  for (size_t i = 0; i + 1 < paths_and_classes.size(); i += 2) {
    const std::string& type = paths_and_classes[i + 1];
    if (type == "Sequential" || type == "Identity" || type == "Dropout") continue;
    steps.push_back({{"op", type == "LogSoftmax" ? "log_softmax" : io::lower_case(type)}});
    if (type == "Linear") steps.back()["key"] = paths_and_classes[i];
    // Its setting was not stored.
    if (type == "GELU") steps.back()["is_custom"] = true;
  }
  return dumped({{"key", paths_and_classes.front()}, {"ops", steps}});
}

std::unique_ptr<nn::Layer> rebuild_model(const std::string& name, const std::string& head,
                                         const StateDict& weights, int64_t image_size) {
  if (head.empty()) fail(op, "it is not that of one of nn::models");
  StateDict bare;
  for (const auto& [key, tensor] : weights) bare.set(nn::unwrapped(key), tensor);
  try {
    const Json description = Json::parse(head);
    if (description.contains("classes"))
      return nn::models::create(name, description.at("classes").get<int64_t>(), {image_size});
    const auto build = [&](int64_t features) {
      const Json& one = head_for(description, features);
      return build_head(one.at("ops"), one.at("key"), bare);
    };
    return nn::models::create(name, build, {image_size});
  } catch (const Json::exception& error) {
    fail(op, "its description is damaged: {:.200}", error.what());
  }
}

}  // namespace wick::training
