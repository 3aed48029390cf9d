// Other libraries' keys and configs, on states of a few numbers. layouts_check.py runs whole models.
#include <gmock/gmock.h>

#include "tests/support/expect.h"
#include "tests/support/files.h"
#include "wick/nn/models/create.h"
#include "wick/nn/models/pretrained/translate.h"
#include "wick/ops/binary.h"
#include "wick/ops/reshape.h"
#include "wick/tensor/creation.h"
#include "wick/tensor/error.h"
#include "wick/train/preprocessing.h"

namespace wick::test {
namespace {

using nn::models::pretrained_config;
using nn::models::pretrained::Translation;
using testing::ElementsAre;
using testing::HasSubstr;

/// The source's keys, each with the one that it must become.
using Keys = std::vector<std::pair<std::string, std::string>>;

std::string timm(const std::string& architecture, const std::string& more = "", const std::string& cfg = "") {
  return R"({"architecture": ")" + architecture + R"(", "pretrained_cfg": {)" + cfg + "}" + more + "}";
}

std::string transformers(const std::string& type, const std::string& more = "") {
  return R"({"transformers_version": "5", "model_type": ")" + type + '"' + more + "}";
}

struct Layouts : testing::Test {
  Layouts() { save(zeros({1}), dir / "model.safetensors"); }

  Translation translate(const std::string& config, const StateDict& given, const StateDict& own) const {
    std::filesystem::remove(dir / "config.json");
    if (!config.empty()) write_file(dir / "config.json", config);
    return nn::models::pretrained::translate({"load_pretrained", dir.path()}, given, own, false);
  }

  Translation expect_keys(const std::string& config, const Keys& keys) const {
    StateDict given;
    StateDict own;
    for (const auto& [from, to] : keys) {
      given.set(from, full({1, 2, 768}, given.size()));
      own.set(to, given.at(from));
    }
    Translation result = translate(config, given, own);
    EXPECT_EQ(result.state.size(), own.size());
    for (const auto& [key, tensor] : own) expect_same(result.state.at(key), tensor);
    return result;
  }

  std::string refusal(const std::string& config, const std::string& key, const StateDict& own) const try {
    translate(config, {{key, zeros({1})}}, own);
    return "it was taken";
  } catch (const Error& error) {
    return error.what();
  }

  std::string preparation(const std::string& config, const std::string& processor = "") const {
    write_file(dir / "config.json", config);
    if (!processor.empty()) write_file(dir / "preprocessor_config.json", processor);
    return to_string(training::eval_transform(pretrained_config("resnet18", dir.path()).preprocessing));
  }

  TempDir dir;
  StateDict resnet{{"layer1.0.conv1.weight", zeros({1})}};
  StateDict efficientnet{{"features.2.0.block.0.0.weight", zeros({1})}};
  StateDict vit{{"class_token", zeros({1, 1, 768})}, {"encoder.pos_embedding", zeros({1, 5, 768})}};
};

TEST_F(Layouts, TorchvisionsOldKeys) {
  expect_keys(
      "",
      {{"features.conv0.weight", "features.conv0.weight"},
       {"features.denseblock3.denselayer24.norm.1.bias", "features.denseblock3.denselayer24.norm1.bias"},
       {"features.denseblock1.denselayer1.conv.2.weight", "features.denseblock1.denselayer1.conv2.weight"},
       {"features.denseblock1.denselayer2.conv2.weight", "features.denseblock1.denselayer2.conv2.weight"},
       {"features.transition1.norm.weight", "features.transition1.norm.weight"}});
  expect_keys(
      "",
      {{"class_token", "class_token"},
       {"encoder.layers.encoder_layer_11.mlp.linear_1.bias", "encoder.layers.encoder_layer_11.mlp.0.bias"},
       {"encoder.layers.encoder_layer_1.mlp.linear_2.bias", "encoder.layers.encoder_layer_1.mlp.3.bias"}});
}

TEST_F(Layouts, TimmsBlocksAreNumberedByThePartsThatTheyHave) {
  const Translation first = expect_keys(
      timm("efficientnet_b0"), {{"conv_stem.weight", "features.0.0.weight"},
                                {"blocks.0.0.conv_dw.weight", "features.1.0.block.0.0.weight"},
                                {"blocks.0.0.se.conv_reduce.weight", "features.1.0.block.1.fc1.weight"},
                                {"blocks.0.0.conv_pw.weight", "features.1.0.block.2.0.weight"},
                                {"blocks.1.0.conv_pw.weight", "features.2.0.block.0.0.weight"},
                                {"blocks.1.0.bn2.bias", "features.2.0.block.1.1.bias"},
                                {"blocks.1.0.se.conv_reduce.weight", "features.2.0.block.2.fc1.weight"},
                                {"blocks.1.0.conv_pwl.weight", "features.2.0.block.3.0.weight"},
                                {"blocks.1.0.bn3.weight", "features.2.0.block.3.1.weight"},
                                {"bn2.bias", "features.3.1.bias"},
                                {"classifier.bias", "classifier.1.bias"}});
  EXPECT_EQ(first.settings.eps, 1e-5);
  const Translation second = expect_keys(timm("mobilenetv3_large_100"),
                                         {{"blocks.0.0.conv_dw.weight", "features.1.block.0.0.weight"},
                                          {"blocks.0.0.conv_pw.weight", "features.1.block.1.0.weight"},
                                          {"blocks.1.0.bn1.bias", "features.2.block.0.1.bias"},
                                          {"blocks.1.1.conv_pwl.weight", "features.3.block.2.0.weight"},
                                          {"blocks.1.1.bn3.weight", "features.3.block.2.1.weight"},
                                          {"blocks.2.0.conv.weight", "features.4.0.weight"},
                                          {"blocks.2.0.bn1.bias", "features.4.1.bias"},
                                          {"conv_head.bias", "classifier.0.bias"}});
  EXPECT_EQ(second.settings.eps, 1e-5);
}

TEST_F(Layouts, ConvNeXtAndResNet) {
  expect_keys(timm("convnext_tiny"), {{"stages.0.blocks.0.gamma", "features.1.0.layer_scale"},
                                      {"stages.2.blocks.26.mlp.fc2.bias", "features.5.26.block.5.bias"},
                                      {"stages.3.downsample.1.bias", "features.6.1.bias"},
                                      {"head.norm.bias", "classifier.0.bias"}});
  const Translation result =
      expect_keys(transformers("convnext"),
                  {{"convnext.encoder.stages.0.layers.0.layer_scale_parameter", "features.1.0.layer_scale"},
                   {"convnext.encoder.stages.1.downsampling_layer.0.bias", "features.2.0.bias"},
                   {"convnext.layernorm.bias", "classifier.0.bias"},
                   {"classifier.bias", "classifier.2.bias"}});
  EXPECT_FALSE(result.settings.eps);
  EXPECT_THAT(result.settings.other_eps, ElementsAre(testing::Pair("classifier.0", 1e-12)));
  expect_keys(transformers("resnet"),
              {{"encoder.stages.0.layers.0.layer.0.convolution.weight", "layer1.0.conv1.weight"},
               {"encoder.stages.3.layers.2.layer.2.normalization.bias", "layer4.2.bn3.bias"},
               {"encoder.stages.1.layers.0.shortcut.normalization.bias", "layer2.0.downsample.1.bias"}});

  const StateDict own{{"features.1.0.layer_scale", zeros({4, 1, 1})}};
  const StateDict state =
      translate(timm("convnext_tiny"), {{"stages.0.blocks.0.gamma", ones({4})}}, own).state;
  expect_same(state.at("features.1.0.layer_scale"), ones({4, 1, 1}));
}

TEST_F(Layouts, ViTsProjectionsArePackedInOrder) {
  const std::string packed = "encoder.layers.encoder_layer_0.self_attention.in_proj_bias";
  expect_keys(timm("vit_base_patch16_224"), {{"cls_token", "class_token"},
                                             {"pos_embed", "encoder.pos_embedding"},
                                             {"blocks.0.attn.qkv.bias", packed}});

  const std::string start = "vit.encoder.layer.0.attention.attention.";
  StateDict given{{start + "value.bias", full({1}, 3)},
                  {start + "key.bias", full({1}, 2)},
                  {"pooler.dense.bias", ones({1})}};
  const std::string config = transformers("vit", R"(, "layer_norm_eps": 1e-7)");
  EXPECT_FALSE(translate(config, given, vit).state.contains(packed));
  given.set(start + "query.bias", full({1}, 1));
  const Translation result = translate(config, given, vit);
  EXPECT_EQ(result.state.size(), 1);
  EXPECT_THAT(result.state.at(packed).to_vector<int64_t>(), ElementsAre(1, 2, 3));
  EXPECT_EQ(result.settings.eps, 1e-7);
  EXPECT_EQ(translate(transformers("vit"), given, vit).settings.eps, 1e-12);
}

TEST_F(Layouts, PositionsAreResampledAsTheirLibraryDoes) {
  // The first patch of a grid of 3 x 3 that was made of the squares of 1 to 16, by each library's PyTorch
  // call.
  const Tensor squares =
      (arange(17) * arange(17)).to(DType::float32).reshape({1, 17, 1}).expand({1, 17, 384});
  const auto expect_first = [&](const std::string& config, const char* key, const StateDict& own,
                                double value) {
    const Tensor positions = translate(config, {{key, squares}}, own).state.at(own.begin()->first);
    ASSERT_EQ(positions.shape(), Shape({1, 10, 384}));
    EXPECT_EQ(positions[0][0][5].item(), 0);
    EXPECT_NEAR(positions[0][1][5].item(), value, 1e-4);
  };
  const StateDict dinov2{{"pos_embed", zeros({1, 10, 384})}, {"blocks.0.ls1.gamma", zeros({1})}};
  expect_first("", "pos_embed", dinov2, 3.59699);
  expect_first(timm("vit_small_patch14_dinov2"), "pos_embed", dinov2, 4.47166);
  expect_first(transformers("dinov2", R"(, "num_attention_heads": 6)"), "embeddings.position_embeddings",
               dinov2, 3.94330);
  expect_first("", "encoder.pos_embedding",
               {{"encoder.pos_embedding", zeros({1, 10, 384})}, {"class_token", zeros({1})}}, 1);
}

TEST_F(Layouts, WhatShapesDoNotShowIsRefusedWithItsCause) {
  EXPECT_THAT(refusal(timm("tf_efficientnet_b0"), "x", efficientnet), HasSubstr("pads as TensorFlow does"));
  EXPECT_THAT(refusal(timm("efficientnet_b0", R"(, "model_args": {"act_layer": "relu"})"), "x", efficientnet),
              HasSubstr("act_layer"));
  EXPECT_THAT(refusal(timm("resnetaa50"), "x", resnet), HasSubstr("averages before it strides"));
  EXPECT_THAT(refusal(timm("vit_base_patch16_clip_quickgelu_224"), "x", vit), HasSubstr("QuickGELU"));
  EXPECT_THAT(refusal(timm("vit_base_patch16_224", R"(, "global_pool": "avg")"), "x", vit),
              HasSubstr("global_pool"));
  EXPECT_THAT(refusal(timm("vit_base_patch16_224", "", R"("input_size": [3, 112, 448])"), "x", vit),
              HasSubstr("not square"));
  EXPECT_THAT(refusal(timm("vgg16"), "x", {{"features.0.weight", zeros({1})}}),
              HasSubstr("none of timm's weights"));
  EXPECT_THAT(refusal(transformers("resnet", R"(, "downsample_in_bottleneck": true)"), "x", resnet),
              HasSubstr("downsample_in_bottleneck"));
  EXPECT_THAT(refusal(transformers("vit", R"(, "num_attention_heads": 8)"), "x", vit),
              HasSubstr("num_attention_heads"));
  EXPECT_THAT(refusal(transformers("vit", R"(, "hidden_act": "gelu_new")"), "x", vit), HasSubstr("gelu_new"));
  EXPECT_THAT(refusal(transformers("vit", R"(, "layer_norm_eps": -1)"), "x", vit), HasSubstr("0 or more"));
  EXPECT_THAT(refusal(transformers("vit_mae"), "x", vit), HasSubstr("computes only vit"));
  EXPECT_THAT(refusal("", "conv_stem.weight", efficientnet), HasSubstr("its config.json"));
  EXPECT_THAT(refusal("", "vit.encoder.layer.0.layernorm_before.weight", vit),
              HasSubstr("transformers' ViT"));
  EXPECT_THAT(refusal("{", "x", resnet), HasSubstr("config.json: it is damaged"));
  EXPECT_THAT(refusal(std::string(100'000, '['), "x", resnet), HasSubstr("nested"));
}

TEST_F(Layouts, AnotherProgramsConfigIsPassedOver) {
  for (const std::string& config :
       {std::string(R"({"architecture": "mine", "model_type": "x"})"), transformers("vit")})
    EXPECT_EQ(translate(config, resnet, resnet).state.size(), 1);
  write_file(dir / "config.json", timm("resnetaa50"));
  save(resnet, dir / "resnet50.pth");
  EXPECT_FALSE(nn::models::pretrained::Source("load_pretrained", dir / "resnet50.pth").config);
}

TEST_F(Layouts, TimmsConfigGivesThePreprocessing) {
  const std::string imagenet = "Normalize(mean=[0.485, 0.456, 0.406], std=[0.229, 0.224, 0.225])";
  const std::string halves = R"("mean": [0.5, 0.5, 0.5], "std": [0.5, 0.5, 0.5])";
  EXPECT_EQ(preparation(timm("resnet50", "", R"("input_size": [3, 224, 224], "crop_pct": 0.95)")),
            "Compose(Resize(size=235, interpolation=bicubic, max_size=None, antialias=True), "
            "CenterCrop(size=(224, 224)), ToTensor(), " +
                imagenet + ")");
  EXPECT_EQ(
      preparation(timm(
          "x", "",
          R"("input_size": [3, 384, 384], "crop_pct": 1, "crop_mode": "squash", "interpolation": "bilinear", )" +
              halves)),
      "Compose(Resize(size=(384, 384), interpolation=bilinear, max_size=None, antialias=True), ToTensor(), "
      "Normalize(mean=[0.5, 0.5, 0.5], std=[0.5, 0.5, 0.5]))");
  // Either the transform or the model brings Inception's images to its range, and never both.
  const std::string inception = timm("inception_v3", "", halves);
  EXPECT_THAT(preparation(inception), HasSubstr(imagenet));
  EXPECT_EQ(
      translate(inception, {}, {{"Mixed_5b.branch1x1.conv.weight", zeros({1})}}).settings.transform_input,
      true);

  expect_error([&] { preparation(timm("x", "", R"("crop_mode": "border")")); }, "crop_mode");
  expect_error([&] { preparation(timm("x", "", R"("crop_pct": 0)")); }, "crop_pct");
  expect_error([&] { preparation(timm("x", "", R"("input_size": [3, 0, 0])")); }, "a side is 0");
  expect_error([&] { preparation(timm("x", "", R"("mean": "grey")")); }, "3 channels");
}

TEST_F(Layouts, EachOfTransformersProcessorsHasItsOwnView) {
  using testing::StartsWith;
  expect_error([&] { preparation(transformers("vit")); }, "preprocessor_config.json is not there");
  EXPECT_THAT(
      preparation(transformers("vit"), R"({"size": 224})"),
      StartsWith("Compose(Resize(size=(224, 224), interpolation=bilinear, max_size=None, antialias=True), "
                 "ToTensor(), Normalize(mean=[0.5, 0.5, 0.5]"));
  const std::string cropped =
      "Compose(Resize(size=256, interpolation=bicubic, max_size=None, antialias=True), "
      "CenterCrop(size=(224, 224), rounds_down=True)";
  EXPECT_THAT(preparation(transformers("resnet"),
                          R"({"feature_extractor_type": "ConvNextFeatureExtractor", "size": 224})"),
              StartsWith(cropped));
  EXPECT_THAT(preparation(transformers("dinov2"), R"({"size": {"shortest_edge": 256}})"),
              StartsWith(cropped));
  EXPECT_THAT(preparation(transformers("convnext"), "{}"), StartsWith("Compose(Resize(size=(384, 384)"));
  EXPECT_THAT(preparation(transformers("vit"),
                          R"({"rescale_factor": 0.00784313725490196, "image_mean": 1, "image_std": 1})"),
              HasSubstr("Normalize(mean=[0.5, 0.5, 0.5], std=[0.5, 0.5, 0.5])"));
  for (const auto& [processor, cause] : Keys{{R"({"image_processor_type": "CLIPImageProcessor"})", "CLIP"},
                                             {R"({"resample": 1})", "resample is 1"},
                                             {R"({"do_resize": false})", "simply resize"},
                                             {R"({"size": {"height": 224, "width": 448}})", "square"}}) {
    write_file(dir / "preprocessor_config.json", processor);
    expect_error([&] { preparation(transformers("vit")); }, cause);
  }
}

TEST_F(Layouts, ACropCanRoundDown) {
  const Tensor row = arange(4).to(DType::uint8).reshape({1, 1, 4});
  EXPECT_EQ(data::CenterCrop(1)(row).item(), 2);
  EXPECT_EQ(data::CenterCrop(1, {.rounds_down = true})(row).item(), 1);
  EXPECT_THAT(data::CenterCrop({1, 5}, {.rounds_down = true})(row).to_vector<uint8_t>(),
              ElementsAre(0, 0, 1, 2, 3));
}

TEST_F(Layouts, ClassNamesComeFromEitherConfig) {
  const auto names = [&](const std::string& config) {
    write_file(dir / "config.json", config);
    write_file(dir / "preprocessor_config.json", "{}");
    return pretrained_config("resnet18", dir.path()).class_names;
  };
  EXPECT_THAT(names(timm("x", R"(, "label_names": ["cat", "dog"])")), ElementsAre("cat", "dog"));
  EXPECT_THAT(names(transformers("vit", R"(, "id2label": {"1": "dog", "0": "cat"})")),
              ElementsAre("cat", "dog"));
  EXPECT_THAT(names(transformers("vit", R"(, "id2label": {"0": "LABEL_0"})")), ElementsAre());
  EXPECT_THAT(names(transformers("vit", R"(, "id2label": {"0": "cat", "2": "dog"})")), ElementsAre());
}

TEST_F(Layouts, SavedWeightsKeepTheirSourcesPreprocessing) {
  const auto model = nn::models::create("resnet18", 2);
  save(model->state_dict(), dir / "model.safetensors");
  write_file(dir / "config.json", timm("resnet18", "", R"("crop_pct": 0.95, "mean": [0.5, 0.5, 0.5])"));
  model->load_pretrained(dir.path());
  const TempDir other;
  model->save_pretrained(other / "tuned.safetensors");
  const auto kept = pretrained_config("resnet18", other / "tuned.safetensors").preprocessing;
  EXPECT_EQ(kept.resize_size, 235);
  EXPECT_EQ(kept.mean, std::vector(3, 0.5));
}

TEST_F(Layouts, ABareFileHasTheRowsPreprocessing) {
  const nn::models::Preprocessing view = pretrained_config("resnet18", dir.path()).preprocessing;
  EXPECT_EQ(view, pretrained_config("resnet18", {}).preprocessing);
  EXPECT_EQ(view.resize_size, 256);
  EXPECT_EQ(view.at_size(40).resize_size, 45);
  std::filesystem::remove(dir / "model.safetensors");
  expect_error([&] { pretrained_config("resnet18", dir.path()); }, "has neither model.safetensors nor");
}

}  // namespace
}  // namespace wick::test
