// What ViT, DINOv2, ConvNeXt, Swin and MaxViT do beyond giving torchvision's numbers.
#include "tests/nn/helpers.h"

namespace wick::nn::models::miniature {
std::vector<ModelInfo> convnext(), dinov2(), maxvit(), swin(), vit();
}

namespace wick::test {
namespace {

using nn::models::Model;
using nn::models::ModelInfo;
namespace miniature = nn::models::miniature;

/// With every parameter moved, since a head of zeros or a tiny layer scale would hide what lies before it.
std::unique_ptr<Model> perturbed(const ModelInfo& info) {
  manual_seed(0);
  std::unique_ptr<Model> model = info.make(3, info.crop_size);
  for (const Tensor& parameter : model->parameters()) parameter.detach().add_(randn(parameter.shape()), 0.2);
  return model;
}

void for_each_miniature(const std::function<void(Model& model, const Tensor& images)>& check) {
  for (const auto rows :
       {miniature::convnext, miniature::dinov2, miniature::maxvit, miniature::swin, miniature::vit}) {
    for (const ModelInfo& info : rows()) {
      SCOPED_TRACE(info.name);
      const std::unique_ptr<Model> model = perturbed(info);
      check(*model, randn({5, 3, info.crop_size, info.crop_size}));
    }
  }
}

TEST(Transformers, EveryLayerReachesItsHookWithItsOwnOutput) {
  for_each_miniature([](Model& model, const Tensor& images) {
    model.eval();
    const Tensor fused = model(images);
    for (const nn::NamedModule& named : model.named_modules()) {
      SCOPED_TRACE(named.name);
      // Such a container is passed over, since the model calls its head apart.
      if (named.name == "heads" || named.name == "classifier") continue;
      auto& layer = dynamic_cast<nn::Layer&>(named.module);
      Tensor input;
      Tensor output;
      const HookHandle hook = layer.register_forward_hook([&](const Tensor& x, const Tensor& y) {
        input = x;
        output = y;
        return Tensor();
      });
      expect_close(model(images), fused);
      hook.remove();
      ASSERT_TRUE(output.defined());
      expect_close(output, layer(input));
    }
  });
}

/// The logits, and then the parameters' gradients.
std::vector<Tensor> logits_and_gradients(Model& model, const Tensor& images) {
  const Tensor logits = model(images);
  std::vector<Tensor> results = autograd::grad(logits.sum(), model.parameters());
  results.insert(results.begin(), logits);
  return results;
}

TEST(Transformers, RoundInTheirNormsUnderAutocastUnlessAHookWouldSeeIt) {
  for_each_miniature([](Model& model, const Tensor& images) {
    model.eval();
    const Autocast autocast;
    // This keeps a ViT from leaving out tokens, which would round other sums.
    for (const nn::NamedModule& named : model.named_children()) {
      if (named.name == "encoder")
        dynamic_cast<nn::Layer&>(named.module).register_forward_hook([](auto&, auto&) { return Tensor(); });
    }
    const std::vector<Tensor> fused = logits_and_gradients(model, images);
    for (const nn::NamedModule& named : model.named_modules()) {
      if (auto* const norm = dynamic_cast<nn::LayerNorm*>(&named.module)) {
        norm->register_forward_hook([](const Tensor& /*input*/, const Tensor& output) {
          EXPECT_EQ(output.dtype(), DType::float32);
          return Tensor();
        });
      }
    }
    const std::vector<Tensor> plain = logits_and_gradients(model, images);
    for (size_t i = 0; i < plain.size(); ++i) expect_close(fused[i], plain[i]);
  });
}

TEST(Transformers, AViTsLastMlpTakesOnlyTheClassToken) {
  const std::unique_ptr<Model> model = perturbed(miniature::vit()[0]);
  const Tensor images = randn({2, 3, 8, 8});
  const std::string ops = to_string(nn::record(*model, images));
  EXPECT_THAT(ops, testing::HasSubstr("[2, 1, 64] = linear"));
  EXPECT_THAT(ops, testing::Not(testing::HasSubstr("[2, 5, 64] = linear")));

  const std::vector<Tensor> pruned = logits_and_gradients(*model, images);
  model->get_submodule<nn::Layer>("encoder.ln")
      .register_forward_hook([](const Tensor& x, const Tensor& /*y*/) {
        EXPECT_EQ(x.shape(), Shape({2, 5, 16}));
        return Tensor();
      });
  const std::vector<Tensor> whole = logits_and_gradients(*model, images);
  for (size_t i = 0; i < whole.size(); ++i) expect_close(pruned[i], whole[i]);
}

TEST(Transformers, TakeAnyBatch) {
  for_each_miniature([](Model& model, const Tensor& images) {
    const graph::Graph ops = nn::record(model, images, {.dynamic_batch = true});
    EXPECT_EQ(ops.values[ops.output].shape, Shape({-1, 3}));
    model.eval();
    expect_close(model(images.slice(0, 2, 3)), model(images).slice(0, 2, 3));
    EXPECT_EQ(model(images.slice(0, 0, 0)).shape(), Shape({0, 3}));
  });
}

TEST(Transformers, GiveEveryParameterAGradient) {
  for_each_miniature([](Model& model, const Tensor& images) {
    model(images).sum().backward();
    for (const auto& [name, parameter] : model.named_parameters())
      EXPECT_TRUE(parameter.grad().defined()) << name;
  });
}

TEST(Transformers, DropWholeSamplesOnlyInTraining) {
  for (const ModelInfo& info : {miniature::convnext()[0], miniature::swin()[0], miniature::swin()[1]}) {
    SCOPED_TRACE(info.name);
    const std::unique_ptr<Model> model = perturbed(info);
    // The last block has the full chance of 0.2, for each of Swin's two branches.
    auto& block = model->get_submodule<nn::Layer>("features.3.0");
    const bool is_swin = info.name != "miniature_convnext";
    const Tensor x = randn(is_swin ? Shape{2000, 1, 1, 16} : Shape{2000, 16, 1, 1});
    const auto share_unchanged = [&] {
      return (flatten(abs(block(x) - x), 1).sum(1) == 0).to(DType::float32).mean().item();
    };
    EXPECT_NEAR(share_unchanged(), is_swin ? 0.04 : 0.2, 0.025);
    model->eval();
    EXPECT_EQ(share_unchanged(), 0);
  }
}

TEST(Transformers, SayWhichSizesFit) {
  const auto refuses = [](const ModelInfo& info, int64_t height, int64_t width, std::string_view message) {
    expect_error([&] { (*perturbed(info))(zeros({1, 3, height, width})); }, message);
  };
  const char* const bound =
      "it was made for images of 8 x 8, but got 8 x 12; create's image_size may be any multiple of 4";
  refuses(miniature::vit()[0], 8, 12, bound);
  refuses(miniature::dinov2()[0], 8, 12, bound);
  refuses(miniature::convnext()[0], 8, 7,
          "ConvNeXt: it cannot take images of 8 x 7; the sides that fit are 8 or more");
  refuses(miniature::swin()[0], 3, 9, "the sides that fit are 4 or more");
  refuses(miniature::maxvit()[0], 16, 20, "the sides that fit are the multiples of 8");
  expect_error([] { nn::models::create("vit_b_16", 10, {.image_size = 100}); }, "16, 32, 48, ...");
  expect_error([] { nn::models::create("dinov2_vits14", 10, {.image_size = 32}); }, "14, 28, 42, ...");
  expect_error([] { nn::models::create("maxvit_t", 10, {.image_size = 256}); }, "224, 448, 672, ...");
}

TEST(Transformers, SwinKeepsTheRightMaskForEachSizeAndType) {
  const ModelInfo info = miniature::swin()[0];
  const std::unique_ptr<Model> model = perturbed(info);
  model->eval();
  const size_t keys_before = model->state_dict().size();
  // There are more sizes than it keeps masks for, and each comes up twice.
  for (const DType dtype : {DType::float32, DType::float64}) {
    model->to(dtype);
    for (int64_t turn = 0; turn < 50; ++turn) {
      const Tensor images = randn({1, 3, 4 + 8 * (turn % 5), 4 + 8 * (turn / 5 % 5)}, {.dtype = dtype});
      const std::unique_ptr<Model> fresh = perturbed(info);
      fresh->eval();
      fresh->to(dtype);
      expect_same((*model)(images), (*fresh)(images));
    }
  }
  EXPECT_EQ(model->state_dict().size(), keys_before);
}

}  // namespace
}  // namespace wick::test
