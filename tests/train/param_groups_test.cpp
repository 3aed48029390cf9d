#include "wick/train/param_groups.h"

#include <cmath>
#include <map>
#include <set>

#include "tests/support/suite.h"
#include "wick/nn/batch_norm.h"
#include "wick/nn/conv.h"
#include "wick/nn/linear.h"
#include "wick/nn/models/create.h"
#include "wick/nn/module_list.h"
#include "wick/nn/normalization.h"
#include "wick/nn/sequential.h"
#include "wick/tensor/impl.h"

namespace wick::test {
namespace {

using training::param_groups_layer_decay;
using training::param_groups_weight_decay;
using Groups = std::vector<optim::ParamGroup>;

/// As group_sizes() in timm_training.py, but in the groups' own order.
Tensor sizes_of(const Groups& groups) {
  std::vector<double> rows;
  for (const optim::ParamGroup& group : groups) {
    int64_t size = 0;
    for (const Tensor& param : group.params) size += param.numel();
    rows.insert(rows.end(), {group.lr_scale, group.weight_decay.value(), static_cast<double>(size)});
  }
  return tensor(rows).reshape({-1, 3});
}

const optim::ParamGroup* group_of(const Groups& groups, const Tensor& wanted) {
  for (const optim::ParamGroup& group : groups) {
    for (const Tensor& param : group.params) {
      if (is_same(param, wanted)) return &group;
    }
  }
  return nullptr;
}

/// Each of these parameters must have so many layers above its own, and the deepest none below.
void expect_depths(nn::Module& model, const std::map<std::string, int>& depths) {
  const Groups groups = param_groups_layer_decay(model, {.layer_decay = 0.5});
  const StateDict named = model.named_parameters();
  int deepest = 0;
  for (const auto& [name, depth] : depths) {
    EXPECT_EQ(-std::log2(group_of(groups, named.at(name))->lr_scale), depth) << name;
    deepest = std::max(deepest, depth);
  }
  EXPECT_EQ(groups.front().lr_scale, 1);
  EXPECT_EQ(-std::log2(groups.back().lr_scale), deepest);
}

void expect_as_timm(const std::string& name, const StateDict& expected) {
  SCOPED_TRACE(name);
  const auto model = nn::models::create(name, 10);
  expect_same(sizes_of(param_groups_weight_decay(*model, 0.1)), expected.at("weight_decay"));
  expect_same(sizes_of(param_groups_layer_decay(*model)), expected.at("layer_decay"));
}

TEST(ParamGroups, AreTimms) {
  expect_as_timm("resnet18", fixture("timm_training/groups/resnet18"));
  expect_as_timm("regnet_y_400mf", fixture("timm_training/groups/regnet_y_400mf"));
  expect_as_timm("efficientnet_b0", fixture("timm_training/groups/efficientnet_b0"));
  expect_as_timm("mobilenet_v2", fixture("timm_training/groups/mobilenet_v2"));
  expect_as_timm("convnext_tiny", fixture("timm_training/groups/convnext_tiny"));
  expect_as_timm("swin_t", fixture("timm_training/groups/swin_t"));
  expect_as_timm("vit_b_32", fixture("timm_training/groups/vit_b_32"));
}

/// The depths are counted from each paper's table of blocks.
TEST(ParamGroups, FindTheBlocksOfTheOtherFamilies) {
  const auto expect = [](const std::string& name, const std::map<std::string, int>& depths) {
    SCOPED_TRACE(name);
    expect_depths(*nn::models::create(name, 10), depths);
  };
  expect("alexnet", {{"classifier.1.weight", 0}, {"features.10.bias", 1}, {"features.0.weight", 5}});
  expect("densenet121", {{"features.norm5.bias", 1},
                         {"features.denseblock1.denselayer1.conv2.weight", 58},
                         {"features.conv0.weight", 59}});
  expect("dinov2_vits14",
         {{"norm.bias", 1}, {"blocks.0.ls1.gamma", 12}, {"cls_token", 13}, {"pos_embed", 13}});
  expect("googlenet", {{"aux1.conv.conv.weight", 0},
                       {"inception5b.branch1.conv.weight", 1},
                       {"inception3a.branch3.1.bn.bias", 9},
                       {"conv3.conv.weight", 10}});
  expect("inception_v3", {{"AuxLogits.fc.weight", 0},
                          {"Mixed_7a.branch3x3_1.conv.weight", 3},
                          {"Conv2d_4a_3x3.conv.weight", 12}});
  expect("maxvit_t", {{"classifier.3.weight", 0},
                      {"blocks.0.layers.0.layers.MBconv.layers.conv_c.weight", 33},
                      {"stem.1.0.weight", 34}});
  expect("mnasnet0_5",
         {{"layers.14.weight", 1}, {"layers.8.0.layers.0.weight", 16}, {"layers.6.weight", 17}});
  expect("mobilenet_v3_small",
         {{"classifier.0.weight", 0}, {"features.11.block.0.0.weight", 1}, {"features.0.0.weight", 12}});
  expect("shufflenet_v2_x0_5",
         {{"conv5.0.weight", 1}, {"stage2.0.branch1.0.weight", 16}, {"conv1.0.weight", 17}});
  expect("squeezenet1_1",
         {{"classifier.1.weight", 0}, {"features.3.squeeze.weight", 8}, {"features.0.weight", 9}});
}

struct Part : nn::Layer {
  Tensor forward(const Tensor& x) override { return x; }
};

struct Block : Part {
  nn::Sequential& mlp = add("mlp", nn::Sequential(nn::Linear(2, 2), nn::Linear(2, 2)));
};

struct Transformer : Part {
  Transformer() {
    for (int i = 0; i < 3; ++i) blocks.append(Block());
  }

  Tensor positions = add_parameter("positions", zeros({4, 2}));
  nn::ModuleList<Block>& blocks = add("blocks", nn::ModuleList<Block>());
  nn::LayerNorm& norm = add("norm", nn::LayerNorm(Shape{4, 2}));
  nn::Sequential& head = add("head", nn::Sequential(nn::Linear(2, 2), nn::Linear(2, 1)));
};

TEST(ParamGroups, FindTheLayersOfAUsersModel) {
  Transformer transformer;
  expect_depths(transformer, {{"head.0.weight", 0},
                              {"norm.weight", 1},
                              {"blocks.2.mlp.0.bias", 1},
                              {"blocks.0.mlp.1.weight", 3},
                              {"positions", 4}});

  nn::Sequential plain(nn::Sequential(nn::Conv2d(1, 2, 1), nn::BatchNorm2d(2), nn::Conv2d(2, 2, 1)),
                       nn::Linear(2, 2), nn::BatchNorm1d(2));
  expect_depths(plain,
                {{"2.weight", 0}, {"1.weight", 0}, {"0.2.bias", 1}, {"0.1.weight", 2}, {"0.0.weight", 2}});

  nn::Sequential wrapped(Transformer{});
  expect_depths(wrapped, {{"0.head.0.weight", 0}, {"0.positions", 4}});
  nn::Sequential with_a_new_head(Transformer{}, nn::Linear(1, 1));
  expect_depths(with_a_new_head, {{"1.weight", 0}, {"0.head.0.weight", 1}, {"0.positions", 4}});

  nn::Linear lone(2, 2);
  expect_depths(lone, {{"weight", 0}, {"bias", 0}});
}

TEST(ParamGroups, LeaveOutFrozenParametersButKeepTheOthersScales) {
  Transformer model;
  model.blocks[1].requires_grad_(false);
  const Groups groups = param_groups_layer_decay(model, {.layer_decay = 0.5, .min_scale = 0.1});
  EXPECT_EQ(group_of(groups, model.blocks[1].parameters()[0]), nullptr);
  EXPECT_EQ(group_of(groups, model.blocks[0].parameters()[0])->lr_scale, 0.125);
  EXPECT_EQ(group_of(groups, model.positions)->lr_scale, 0.1);
  EXPECT_EQ(groups.size(), 7);
}

TEST(ParamGroups, ExemptNormsOfAnyShapeAndTheListedNames) {
  Transformer model;
  const Groups groups = param_groups_weight_decay(model, 0.5, {"positions", "blocks.*.1.weight"});
  std::set<std::string> decayed;
  for (const auto& [name, param] : model.named_parameters()) {
    if (group_of(groups, param)->weight_decay == 0.5) decayed.insert(name);
  }
  EXPECT_EQ(decayed, (std::set<std::string>{"blocks.0.mlp.0.weight", "blocks.1.mlp.0.weight",
                                            "blocks.2.mlp.0.weight", "head.0.weight", "head.1.weight"}));

  expect_error([&] { param_groups_weight_decay(model, 0.5, {"position"}); },
               "no_weight_decay_list has \"position\", but no parameter's name matches it");
  expect_error([&] { param_groups_weight_decay(model, -1); }, "weight_decay is -1");
  expect_error([&] { param_groups_layer_decay(model, {.layer_decay = 2}); }, "layer_decay is 2");
}

}  // namespace
}  // namespace wick::test
