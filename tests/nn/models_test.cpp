#include <set>
#include <sstream>

#include "tests/nn/helpers.h"
#include "tests/support/files.h"
#include "wick/base/checksum.h"
#include "wick/train/metrics/grad_cam.h"

namespace wick::nn::models {

using Rows = std::vector<ModelInfo>();
namespace family {
Rows WICK_MODEL_FAMILIES;
const std::vector<Rows*> all{WICK_MODEL_FAMILIES};
}  // namespace family
namespace miniature {
Rows WICK_MODEL_FAMILIES;
const std::vector<Rows*> all{WICK_MODEL_FAMILIES};
}  // namespace miniature

}  // namespace wick::nn::models

namespace wick::test {
namespace {

using nn::models::Model;
using nn::models::ModelInfo;

// As in models.py.
constexpr int64_t classes = 10;
constexpr uint32_t input_seed = 1000;
constexpr uint32_t projection_seed = 1001;

std::vector<ModelInfo> miniatures() {
  std::vector<ModelInfo> rows;
  for (const auto rows_of_family : nn::models::miniature::all)
    std::ranges::move(rows_of_family(), std::back_inserter(rows));
  return rows;
}

/// A model of the table or a miniature.
std::unique_ptr<Model> make(const std::string& name, const nn::models::Head& head = classes) {
  for (const ModelInfo& row : miniatures()) {
    if (row.name == name) return row.make(head, row.crop_size);
  }
  return nn::models::create(name, head);
}

/// torchvision has no DINOv2, so only models_check.py has an oracle for it.
bool is_recorded(const std::string& name) { return !name.starts_with("dinov2_"); }

void fill_by_formula(const nn::Module& model) {
  uint32_t next_seed = 0;
  const StateDict state = model.state_dict();
  for (const auto& [key, tensor] : state) {
    const uint32_t seed = next_seed++;
    if (!is_floating(tensor.dtype())) continue;
    const Tensor values = pattern(tensor.shape(), seed);
    if (tensor.dim() > 1) {
      tensor.copy_(values / std::sqrt(tensor.select(0, 0).numel()));
    } else if (tensor.dim() == 1) {
      const bool is_shift =
          key.ends_with(".bias") && state.contains(key.substr(0, key.rfind('.')) + ".running_mean");
      tensor.copy_(values / 8 +
                   (is_shift || key.ends_with("weight") || key.ends_with("running_var") ? 1 : 0));
    }
  }
}

Tensor norm(const Tensor& x) { return sqrt((x * x).sum()); }

void expect_pytorchs_results(Model& model, const StateDict& expected) {
  model.to(DType::float64);
  fill_by_formula(model);
  for (const auto& [name, module] : model.named_modules()) {
    if (dynamic_cast<nn::Dropout*>(&module) != nullptr ||
        dynamic_cast<nn::StochasticDepth*>(&module) != nullptr)
      module.eval();
  }
  const Tensor x = pattern(Shape(expected.at("input_shape").to_vector<int64_t>()), input_seed);
  std::vector<Tensor> logits{model(x)};
  std::ranges::copy(model.auxiliary_logits(), std::back_inserter(logits));
  const auto criterion = [&](const Tensor& scores) { return cross_entropy(scores, arange(x.size(0))); };
  model.training_loss(logits.front(), criterion).backward();

  const NoGrad no_grad;
  std::vector<Tensor> norms;
  std::vector<Tensor> projections;
  std::vector<Tensor> buffer_norms{zeros({0}, {.dtype = DType::float64})};
  for (const Tensor& parameter : model.parameters()) {
    if (!parameter.grad().defined()) continue;
    norms.push_back(norm(parameter.grad()));
    projections.push_back((parameter.grad() * pattern(parameter.shape(), projection_seed)).sum());
  }
  for (const Tensor& buffer : model.buffers())
    buffer_norms.push_back(norm(buffer.to(DType::float64)).unsqueeze(0));
  model.eval();
  const StateDict results{{"logits", stack(logits)},
                          {"gradient_norms", stack(norms)},
                          {"gradient_projections", stack(projections)},
                          {"buffer_norms", cat(buffer_norms)},
                          {"eval_logits", model(x)}};
  for (const auto& [name, result] : results) {
    ASSERT_EQ(result.shape(), expected.at(name).shape()) << name;
    if (result.numel() == 0) continue;
    const double largest = abs(result - expected.at(name)).max().item();
    EXPECT_LT(largest, 1e-8) << name;
  }
}

TEST(Models, AgreeWithPyTorch) {
  for (const std::string& path : cases_under("models/results")) {
    SCOPED_TRACE(path);
    expect_pytorchs_results(*make(path.substr(path.rfind('/') + 1)), fixture(path));
  }
}

TEST(Models, GiveTheGradCamOfPyTorch) {
  for (const std::string& path : cases_under("grad_cam/maps")) {
    SCOPED_TRACE(path);
    const StateDict expected = fixture(path);
    const auto model = make(path.substr(path.rfind('/') + 1));
    model->to(DType::float64);
    fill_by_formula(*model);
    const Tensor image = pattern(Shape(expected.at("input_shape").to_vector<int64_t>()), input_seed);
    const auto pick = [&](const Tensor& logits) { return logits[0][expected.at("label").item<int64_t>()]; };
    EXPECT_EQ(difference(training::grad_cam(*model, image, pick), expected.at("map"), 1e-8), "");
  }
}

TEST(Models, DINOv2HasItsGradCamWhereAViTHas) {
  const auto model = make("miniature_dinov2");
  model->to(DType::float64);
  fill_by_formula(*model);
  const Tensor image = pattern({3, 8, 8}, input_seed);
  const auto pick = [](const Tensor& logits) { return logits[0][1]; };
  const Tensor map = training::grad_cam(*model, image, pick);

  Tensor tokens;
  model->get_submodule<nn::Layer>("blocks.0.norm1")
      .register_forward_hook([&](const Tensor& /*input*/, const Tensor& output) { return tokens = output; });
  const Tensor score = pick((*model)(image.unsqueeze(0)));
  const Tensor weights = autograd::grad(score, {tokens})[0][0].slice(0, 1).mean(0);
  const Tensor expected = relu((tokens[0].slice(0, 1) * weights).sum(1)).reshape({2, 2});
  expect_close(map, expected / expected.max());
}

TEST(Models, EachFamilyHasARecordedResult) {
  const Names recorded = cases_under("models/results");
  const auto has_result = [&](const ModelInfo& row) {
    return std::ranges::count(recorded, "models/results/" + row.name) > 0;
  };
  for (size_t i = 0; i < nn::models::family::all.size(); ++i) {
    const std::vector<ModelInfo> rows = nn::models::family::all[i]();
    EXPECT_TRUE(!is_recorded(rows.front().name) || std::ranges::any_of(rows, has_result) ||
                std::ranges::any_of(nn::models::miniature::all[i](), has_result))
        << rows.front().name;
  }
}

TEST(Models, TheTableHasTorchvisionsNames) {
  Names listed;
  for (const std::string& name : nn::models::names()) {
    if (is_recorded(name)) listed.push_back("models/layout/" + name);
  }
  EXPECT_THAT(listed, testing::UnorderedElementsAreArray(cases_under("models/layout")));
}

int64_t recorded_count(const ModelInfo& row) {
  return is_recorded(row.name) ? fixture("models/layout/" + row.name).at("count").item<int64_t>() : INT64_MAX;
}

void expect_pytorchs_keys(const Model& model, const ModelInfo& row) {
  std::string listed;
  for (const auto& [key, tensor] : model.state_dict()) listed += key + " " + to_string(tensor.shape()) + "\n";
  EXPECT_EQ(io::crc32_of(listed), fixture("models/layout/" + row.name).at("checksum").item<int64_t>())
      << "models_check.py names the first key that differs";
  int64_t count = 0;
  for (const Tensor& parameter : model.parameters()) count += parameter.numel();
  EXPECT_EQ(count, recorded_count(row));
}

void expect_sizes_of_row(Model& model, const ModelInfo& row) {
  const NoGrad no_grad;
  model.eval();
  const auto run = [&](int64_t side) { return model(zeros({1, 3, side, side})).shape(); };
  EXPECT_EQ(run(row.min_size), Shape({1, classes}));
  EXPECT_THROW(run(row.min_size - 1), Error);
  if (row.max_size == INT64_MAX) return;
  EXPECT_EQ(run(row.max_size), Shape({1, classes}));
  EXPECT_THROW(run(row.max_size + 1), Error);
}

// Drawing the weights of every model would take minutes, so the larger ones are left to models_check.py.
TEST(Models, TheSmallOfEachFamilyHavePyTorchsKeysAndTakeTheSizesOfTheirRows) {
  constexpr int64_t most_parameters = 12'000'000;
  for (const auto rows_of_family : nn::models::family::all) {
    const std::vector<ModelInfo> rows = rows_of_family();
    const auto smallest = std::ranges::min_element(rows, {}, recorded_count);
    for (const ModelInfo& row : rows) {
      if (&row != &*smallest && recorded_count(row) > most_parameters) continue;
      SCOPED_TRACE(row.name);
      const auto model = nn::models::create(row.name, classes, {.image_size = row.min_size});
      if (is_recorded(row.name)) expect_pytorchs_keys(*model, row);
      expect_sizes_of_row(*model, row);
    }
  }
}

TEST(Models, EachFamilyTakesAHeadFromAFunctionAndLeavesItsWeights) {
  const auto head = [](int64_t features) {
    nn::Linear linear(features, 7);
    nn::init::constant_(linear.weight(), 0.25);
    nn::init::constant_(linear.bias(), 0.25);
    return nn::Sequential(std::move(linear), nn::Softmax(1));
  };
  for (const ModelInfo& row : miniatures()) {
    SCOPED_TRACE(row.name);
    const std::unique_ptr<Model> model = row.make(head, row.crop_size);
    const Tensor x = randn({2, 3, row.crop_size, row.crop_size});
    EXPECT_EQ(model->features(x).shape(), Shape({2, model->num_features()}));
    expect_close((*model)(x), ones({2, 7}) / 7);
    std::vector<nn::Layer*> heads = model->auxiliary_heads();
    heads.push_back(&model->head());
    for (const nn::Layer* const layer : heads) {
      ASSERT_EQ(keys(layer->state_dict()), Names({"0.weight", "0.bias"}));
      for (const auto& [key, tensor] : layer->state_dict()) expect_same(tensor, ones(tensor.shape()) / 4);
    }
  }
}

TEST(Models, AHookOnAConvolutionOrBatchNormRunsAndChangesNothing) {
  for (const ModelInfo& row : miniatures()) {
    SCOPED_TRACE(row.name);
    const std::unique_ptr<Model> model = row.make(classes, row.crop_size);
    model->to(DType::float64);
    fill_by_formula(*model);
    model->eval();
    const Tensor x = pattern({2, 3, row.crop_size, row.crop_size}, input_seed);
    const Tensor plain = (*model)(x);
    for (const auto& [path, module] : model->named_modules()) {
      const bool may_be_fused =
          dynamic_cast<nn::Conv2d*>(&module) != nullptr || dynamic_cast<nn::BatchNorm2d*>(&module) != nullptr;
      if (!may_be_fused || path.starts_with("aux")) continue;
      int calls = 0;
      HookHandle hook =
          dynamic_cast<nn::Layer&>(module).register_forward_hook([&](const Tensor&, const Tensor&) {
            ++calls;
            return Tensor();
          });
      expect_close((*model)(x), plain);
      EXPECT_EQ(calls, 1) << path;
      hook.remove();
    }
  }
}

TEST(Models, AHookOnTheHeadOrOnWhatHoldsItSeesTheLogits) {
  for (const ModelInfo& row : miniatures()) {
    const std::unique_ptr<Model> model = row.make(classes, row.crop_size);
    fill_by_formula(*model);
    model->eval();
    const std::string path = model->head().path();
    Tensor seen;
    auto& holder = model->get_submodule<nn::Layer>(path.substr(0, path.find('.')));
    holder.register_forward_hook([&](const Tensor&, const Tensor& output) { return seen = output; });
    const Tensor x = randn({2, 3, row.crop_size, row.crop_size});
    const Tensor logits = (*model)(x);
    ASSERT_TRUE(seen.defined()) << row.name;
    expect_same(seen, logits);
    expect_close(model->head()(model->features(x)), logits);
  }
}

TEST(DenseNet, AHookMayChangeABlocksResultInPlace) {
  const auto model = nn::models::create("densenet121", 2);
  auto& block = dynamic_cast<nn::Layer&>(model->get_submodule("features.denseblock1"));
  block.register_forward_hook([](const Tensor& /*input*/, const Tensor& output) {
    output.detach().slice(1, 255, 256).zero_();
    return Tensor();
  });
  (*model)(randn({2, 3, 32, 32})).sum().backward();
  EXPECT_TRUE(model->parameters().front().grad().defined());
}

TEST(SqueezeNet, APlainHeadIsGivenTheWholeMap) {
  const std::unique_ptr<Model> model = make("squeezenet1_1");
  model->eval();
  const Tensor x = randn({2, 3, 64, 64});
  const Tensor features = model->features(x);
  EXPECT_EQ(features.shape(), Shape({2, 512, 3, 3}));
  EXPECT_EQ(model->head().path(), "classifier.1");
  expect_same(model->head()(features), (*model)(x));
}

TEST(Inception, HasAuxiliaryLogitsFromItsOwnSizeUp) {
  const NoGrad no_grad;
  const std::unique_ptr<Model> model = make("inception_v3");
  const auto auxiliary_logits = [&](const Shape& shape) {
    const Tensor logits = (*model)(randn(shape));
    return model->auxiliary_logits();
  };
  const std::vector<Tensor> logits = auxiliary_logits({2, 3, 299, 299});
  ASSERT_EQ(logits.size(), 1);
  EXPECT_EQ(logits.front().shape(), Shape({2, classes}));
  EXPECT_TRUE(auxiliary_logits({2, 3, 75, 299}).empty());
  EXPECT_TRUE(auxiliary_logits({1, 3, 299, 299}).empty());
}

TEST(EfficientNet, DropsWholeBlocksOfSomeSamplesInTrainingAlone) {
  const std::unique_ptr<Model> model = make("miniature_efficientnet");
  auto& block = model->get_submodule<nn::Layer>("features.3.0");
  const Tensor x = randn({600, 8, 2, 2});
  const auto unchanged = [&] { return (abs(block(x) - x).sum({1, 2, 3}) == 0).sum().item(); };
  // It is the last of three blocks, so its chance is two thirds of 0.2.
  EXPECT_NEAR(unchanged(), 80, 40);
  model->eval();
  EXPECT_EQ(unchanged(), 0);
}

TEST(VGG, StartsAsTorchvisionsAndLoadsABackbone) {
  const std::unique_ptr<Model> model = make("miniature_vgg", 4000);
  const StateDict state = model->state_dict();
  const auto deviation = [&](const char* key) { return std::sqrt(state.at(key).var().item()); };
  EXPECT_NEAR(deviation("features.4.weight") / std::sqrt(2.0 / (16 * 9)), 1, 0.1);
  EXPECT_NEAR(deviation("classifier.6.weight"), 0.01, 1e-4);
  EXPECT_EQ(deviation("classifier.6.bias"), 0);
  EXPECT_EQ(model->head().path(), "classifier.6");
  expect_error([&] { (*model)(zeros({1, 3, 3, 4})); }, "features.10: ");

  const TempDir dir;
  save(state, dir / "vgg.safetensors");
  const std::unique_ptr<Model> other = make("miniature_vgg", 3);
  EXPECT_FALSE(other->load_pretrained(dir / "vgg.safetensors"));
  expect_same(other->state_dict().at("classifier.3.weight"), state.at("classifier.3.weight"));
  other->freeze_backbone();
  for (const auto& [key, parameter] : other->named_parameters())
    EXPECT_EQ(parameter.requires_grad(), key.starts_with("classifier.6.")) << key;
}

TEST(Models, TheManualHasTheSizesOfEachAndMarksThoseWithWeights) {
  const std::string page = read_file(tests_folder() / "../docs/models.md");
  std::istringstream section(page.substr(page.find("## The table")));
  std::set<std::string> documented;
  for (std::string line; std::getline(section, line);) {
    if (!line.starts_with("| ")) continue;
    for (size_t start = line.find('`'); start != std::string::npos;) {
      const size_t end = line.find('`', start + 1);
      const ModelInfo& row = nn::models::info(line.substr(start + 1, end - start - 1));
      EXPECT_THAT(line, testing::EndsWith("| " + row.sizes() + " |")) << row.name;
      EXPECT_EQ(line[start - 1] == '*', !row.weights.empty()) << row.name;
      documented.insert(row.name);
      start = line.find('`', end + 1);
    }
  }
  EXPECT_THAT(documented, testing::UnorderedElementsAreArray(nn::models::names()));
}

TEST(ResNet, ConvolutionsStartAsInTheirSource) {
  const auto deviation = [](const nn::Module& model) {
    return std::sqrt(model.state_dict().at("layer2.0.conv1.weight").var().item());
  };
  // The weight is [128, 64, 3, 3]: normal by its fan-out, or uniform by its fan-in.
  EXPECT_NEAR(deviation(nn::models::resnet18()) / std::sqrt(2.0 / (128 * 9)), 1, 0.02);
  EXPECT_NEAR(deviation(nn::models::cifar_resnet18()) * std::sqrt(3.0 * 64 * 9), 1, 0.02);
}

TEST(ResNet, TakesAUsersHead) {
  nn::models::ResNet model = nn::models::resnet18(
      [](int64_t features) { return nn::Sequential(nn::Linear(features, 7), nn::Softmax(1)); });
  EXPECT_EQ(keys(model.state_dict()).back(), "fc.0.bias");
  EXPECT_EQ(&model.head(), &model.get_submodule("fc"));
  const Tensor x = randn({2, 3, 32, 32});
  EXPECT_EQ(model.features(x).shape(), Shape({2, 512}));
  expect_close(model(x).sum(1), ones({2}));
  expect_error([&] { model(zeros({2, 1, 32, 32})); },
               "ResNet: input is [2, 1, 32, 32], but must be [N, 3, H, W]");
}

TEST(Models, UnknownNameAndBadHeadAreErrors) {
  expect_error([] { nn::models::create("vgg17", 10); }, "there is no model \"vgg17\"; did you mean vgg11?");
  expect_error([] { nn::models::resnet18(0); }, "Head: num_classes is 0");
}

}  // namespace
}  // namespace wick::test
