#include <fmt/format.h>

#include "tests/nn/helpers.h"
#include "tests/support/files.h"

namespace wick::test {
namespace {

// As in models.py.
constexpr int64_t classes = 10;
constexpr uint32_t input_seed = 1000;
constexpr uint32_t projection_seed = 1001;

void fill_by_formula(const nn::Module& model) {
  uint32_t seed = 0;
  for (const auto& [key, tensor] : model.state_dict()) {
    const Tensor values = pattern(tensor.shape(), seed++);
    if (tensor.dim() > 1) {
      tensor.copy_(values / std::sqrt(tensor.select(0, 0).numel()));
    } else if (tensor.dim() == 1) {
      tensor.copy_(values / 8 + (key.ends_with("weight") || key.ends_with("running_var") ? 1 : 0));
    }
  }
}

Tensor norm(const Tensor& x) { return sqrt((x * x).sum()); }

void expect_pytorchs_results(nn::models::Model&& model, const StateDict& expected) {
  model.to(DType::float64);
  fill_by_formula(model);
  for (const auto& [name, module] : model.named_modules()) {
    if (dynamic_cast<nn::Dropout*>(&module) != nullptr) module.eval();
  }
  const Tensor x = pattern(Shape(expected.at("input_shape").to_vector<int64_t>()), input_seed);
  const Tensor logits = model(x);
  cross_entropy(logits, arange(x.size(0))).backward();

  const NoGrad no_grad;
  std::vector<Tensor> norms;
  std::vector<Tensor> projections;
  std::vector<Tensor> buffer_norms;
  for (const Tensor& parameter : model.parameters()) {
    norms.push_back(norm(parameter.grad()));
    projections.push_back((parameter.grad() * pattern(parameter.shape(), projection_seed)).sum());
  }
  for (const Tensor& buffer : model.buffers()) buffer_norms.push_back(norm(buffer.to(DType::float64)));
  model.eval();
  const StateDict results{{"logits", logits},
                          {"gradient_norms", stack(norms)},
                          {"gradient_projections", stack(projections)},
                          {"buffer_norms", stack(buffer_norms)},
                          {"eval_logits", model(x)}};
  for (const auto& [name, result] : results) {
    ASSERT_EQ(result.shape(), expected.at(name).shape()) << name;
    const double largest = abs(result - expected.at(name)).max().item();
    testing::Test::RecordProperty(name + "_difference", testing::PrintToString(largest));
    EXPECT_LT(largest, 1e-8) << name;
  }
}

TEST(ResNet, EighteenAgreesWithTorchvision) {
  expect_pytorchs_results(nn::models::resnet18(classes), fixture("models/results/resnet18"));
}

TEST(ResNet, FiftyAgreesWithTorchvision) {
  expect_pytorchs_results(nn::models::resnet50(classes), fixture("models/results/resnet50"));
}

TEST(ResNet, CifarAgreesWithPyTorch) {
  expect_pytorchs_results(nn::models::cifar_resnet18(), fixture("models/results/cifar_resnet18"));
}

TEST(VGG, AgreesWithTorchvision) {
  expect_pytorchs_results(std::move(*nn::models::create("vgg11_bn", classes)),
                          fixture("models/results/vgg11_bn"));
}

TEST(VGG, StartsAsTorchvisionsAndLoadsABackbone) {
  const auto model = nn::models::create("vgg11", 1000);
  const StateDict state = model->state_dict();
  const auto deviation = [&](const char* key) { return std::sqrt(state.at(key).var().item()); };
  EXPECT_NEAR(deviation("features.3.weight") / std::sqrt(2.0 / (128 * 9)), 1, 0.02);
  EXPECT_NEAR(deviation("classifier.6.weight"), 0.01, 1e-4);
  EXPECT_EQ(deviation("classifier.6.bias"), 0);
  EXPECT_EQ(model->head().path(), "classifier.6");
  EXPECT_EQ(model->features(zeros({1, 3, 32, 32})).shape(), Shape({1, model->num_features()}));
  expect_error([&] { (*model)(zeros({1, 3, 31, 32})); }, "features.20: ");

  const TempDir dir;
  save(state, dir / "vgg11.safetensors");
  const auto other = nn::models::create("vgg11", 3);
  EXPECT_FALSE(other->load_pretrained(dir / "vgg11.safetensors"));
  expect_same(other->state_dict().at("classifier.3.weight")[7], state.at("classifier.3.weight")[7]);
  other->freeze_backbone();
  for (const auto& [key, parameter] : other->named_parameters())
    EXPECT_EQ(parameter.requires_grad(), key.starts_with("classifier.6.")) << key;
}

TEST(Models, TheCifarResNetTakesTheSizesOfItsRow) {
  const nn::models::ModelInfo& info = nn::models::info("cifar_resnet18");
  const auto model = nn::models::create(info.name, 10);
  const auto run = [&](int64_t side) { return (*model)(zeros({1, 3, side, side})).shape(); };
  EXPECT_EQ(run(info.min_size), Shape({1, 10}));
  EXPECT_EQ(run(info.max_size), Shape({1, 10}));
  EXPECT_THROW(run(info.min_size - 1), Error);
  EXPECT_THROW(run(info.max_size + 1), Error);
}

TEST(Models, TheManualHasTheRowOfEach) {
  const std::string page = read_file(tests_folder() / "../docs/models.md");
  for (const std::string& name : nn::models::names()) {
    const nn::models::ModelInfo& info = nn::models::info(name);
    const std::string sides = info.max_size == INT64_MAX
                                  ? fmt::format("{} or more", info.min_size)
                                  : fmt::format("{} to {}", info.min_size, info.max_size);
    EXPECT_THAT(page, testing::HasSubstr(fmt::format(
                          "| `{}` | {} | {} of {} | {} |", name, sides, info.crop_size, info.resize_size,
                          info.weights.empty() ? "None" : "`" + info.weights + "`")));
  }
}

TEST(Models, EachHasPyTorchsKeysShapesAndCount) {
  ASSERT_EQ(nn::models::names().size(), cases_under("models/layout").size());
  for (const std::string& name : nn::models::names()) {
    SCOPED_TRACE(name);
    const StateDict expected = fixture("models/layout/" + name);
    const std::unique_ptr<nn::Layer> model = nn::models::create(name, 1000);
    std::string listed;
    for (const auto& [key, tensor] : model->state_dict())
      listed += key + " " + to_string(tensor.shape()) + "\n";
    EXPECT_EQ(listed, text(expected.at("keys")));
    int64_t count = 0;
    for (const Tensor& parameter : model->parameters()) count += parameter.numel();
    EXPECT_EQ(count, expected.at("count").item<int64_t>());
  }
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
  expect_error(
      [] { nn::models::create("vgg17", 10); },
      "there is no model \"vgg17\"; the names are resnet18, resnet34, resnet50, resnet101, resnet152, "
      "cifar_resnet18");
  expect_error([] { nn::models::resnet18(0); }, "Head: num_classes is 0");
}

}  // namespace
}  // namespace wick::test
