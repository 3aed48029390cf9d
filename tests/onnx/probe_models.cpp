// The cases of whole models and of runs.
#include <iomanip>
#include <iostream>

#include "tests/onnx/probe.h"
#include "tests/train/short_run.h"
#include "wick/graph/onnx/export.h"
#include "wick/train/onnx.h"
#include "wick/wick.h"

// The programs keep their nets to themselves, so they are compiled again here. No `main` of theirs is called.
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wreturn-type"
// NOLINTBEGIN
namespace mnist_program {
#include "recipes/mnist.cpp"
}
namespace pets_program {
#include "recipes/pets.cpp"
}
namespace unet_program {
#include "examples/unet.cpp"
}
// NOLINTEND
#pragma GCC diagnostic pop

namespace wick::nn::models {

using Rows = std::vector<ModelInfo>();
namespace family {
Rows WICK_MODEL_FAMILIES;
}
namespace miniature {
Rows WICK_MODEL_FAMILIES;
}

}  // namespace wick::nn::models

namespace wick::test {
namespace {

using nn::models::ModelInfo;
using Made = std::pair<std::unique_ptr<nn::Layer>, Shape>;
using Makers = std::map<std::string, std::function<Made()>>;

template <class Net>
Made made(Net net, const Shape& sample) {
  return {std::make_unique<Net>(std::move(net)), sample};
}

void add_row(Makers& makers, const ModelInfo& row) {
  makers[row.name] = [row] {
    return Made(row.make(10, row.crop_size), Shape{3, row.crop_size, row.crop_size});
  };
}

Makers quick_makers() {
  using namespace nn::models::miniature;
  Makers makers{
      {"wick-mnist", [] { return made(mnist_program::Wrapper(), {1, 28, 28}); }},
      {"wick-cifar", [] { return made(nn::models::resnet18(10), {3, 32, 32}); }},
      {"unet", [] { return made(unet_program::UNet(), {1, 32, 32}); }},
  };
  for (nn::models::Rows* const rows : {WICK_MODEL_FAMILIES}) {
    for (const ModelInfo& row : rows()) add_row(makers, row);
  }
  return makers;
}

Makers full_makers() {
  using namespace nn::models::family;
  Makers makers{
      {"wick-pbt", [] { return made(nn::models::cifar_resnet18(), {3, 32, 32}); }},
      {"wick-pets", [] { return made(pets_program::Classifier(true), {1, 128, 128}); }},
      {"wick-pets-quirks", [] { return made(pets_program::Classifier(false), {1, 128, 128}); }},
      {"wick-finetune",
       [] {
         const auto head = [](int64_t features) {
           return nn::Sequential(nn::Linear(features, 10), nn::Softmax(1));
         };
         return Made(nn::models::create("resnet50", head), Shape{3, 224, 224});
       }},
  };
  for (nn::models::Rows* const rows : {WICK_MODEL_FAMILIES}) add_row(makers, rows().front());
  // These have blocks that the first of their family lacks.
  for (const char* const name : {"mobilenet_v3_large", "swin_v2_t"}) add_row(makers, nn::models::info(name));
  return makers;
}

/// Noise alone would look alike to any model that pools, so each image also has a pattern of its own.
Tensor varied_images(const Shape& sample) {
  const Tensor coarse = randn({5, sample[0], 3, 3});
  return interpolate(coarse, {.size = {sample[1], sample[2]}}) +
         randn({5, sample[0], sample[1], sample[2]}) / 2;
}

struct RunCase {
  std::string name;
  std::vector<data::Transform> steps;
  /// Of the file's input, and of the model's.
  Shape pixels;
  Shape prepared;
  int64_t outputs = 3;
  training::Task task = training::Task::multiclass;
  bool has_softmax = false;
};

void write_run_case(const std::filesystem::path& folder, const RunCase& run) {
  nn::Sequential net(nn::Flatten(), nn::Linear(run.prepared.numel(), run.outputs));
  if (run.has_softmax) net.append(nn::Softmax(1));
  const std::filesystem::path photos = folder / (run.name + "-photos");
  for (const char* const name : {"a\"\\", "é"}) {
    std::filesystem::create_directories(photos / name);
    data::write_image(zeros({3, 4, 4}, {DType::uint8}), photos / name / "0.png");
  }
  save_run(folder / run.name, net, data::ImageFolder(photos));
  const training::Classifier classifier(folder / run.name, net,
                                        {.preprocessing = data::Compose(run.steps), .task = run.task});
  export_onnx(classifier, folder / (run.name + ".onnx"));
  Shape batch = run.pixels;
  batch.insert(0, 5);
  const auto probabilities = [&](const Tensor& x) {
    return classifier.probabilities(x.permute({0, 3, 1, 2}).expand({-1, 3, -1, -1}));
  };
  write_outputs(folder / run.name, probabilities, randint(0, 256, batch, {DType::uint8}));
  // A shorter side of 4 leaves a margin of 3 here, whose half the two roundings take differently.
  const std::filesystem::path photo = folder / (run.name + ".png");
  data::write_image(randint(0, 256, {3, 20, 36}, {DType::uint8}), photo);
  save(classifier.probabilities(photo), folder / (run.name + ".npy"));
}

/// With a limit that puts the larger of two weights outside the file.
void write_external_case(const std::filesystem::path& stem) {
  nn::Sequential net(nn::Linear(30, 50), nn::ReLU(), nn::Linear(50, 20), nn::Linear(20, 2));
  const Tensor batch = randn({5, 30});
  const auto forward = [&](const Tensor& x) { return net(x); };
  const NoGrad no_grad;
  graph::onnx::export_function(forward, net.state_dict(), batch, stem.string() + ".onnx",
                               {.most_bytes = 9000});
  write_outputs(stem, forward, batch);
}

/// Gives the model weights and statistics under which every layer shows in the output.
void enliven(nn::Layer& model, const Tensor& batch) {
  const NoGrad no_grad;
  for (const auto& [key, parameter] : model.named_parameters()) {
    const int64_t inputs = parameter.numel() / parameter.size(0);
    if (key.ends_with("weight") && parameter.dim() > 1) {
      parameter.normal_(0, std::sqrt(1.5 / static_cast<double>(inputs)));
    } else if (key.ends_with("weight") || inputs == 1) {
      key.ends_with("bias") ? parameter.normal_(0, 0.2) : parameter.uniform_(0.3, 0.9);
    } else {
      parameter.add_(randn(parameter.shape()), 0.2);
    }
  }
  // Each batch norm takes the statistics of what it is about to get. A channel that hardly varies in so small
  // a batch must not magnify rounding.
  std::vector<HookHandle> hooks;
  for (const auto& [path, module] : model.named_modules()) {
    auto* const norm = dynamic_cast<nn::BatchNorm2d*>(&module);
    if (norm == nullptr) continue;
    hooks.push_back(norm->register_forward_hook([state = norm->state_dict()](const Tensor& x, const Tensor&) {
      const Tensor mean = state.at("running_mean").copy_(x.mean({0, 2, 3}));
      const Tensor variance = state.at("running_var").copy_(x.var({0, 2, 3}) + 0.1);
      return batch_norm(x, mean, variance, {state.at("weight"), state.at("bias")});
    }));
  }
  model.eval();
  if (!hooks.empty()) model(batch);
  for (const HookHandle& hook : hooks) hook.remove();
  model.train();
}

}  // namespace

std::vector<std::string> model_cases(bool is_full_size) {
  std::vector<std::string> names;
  for (const auto& [name, make] : is_full_size ? full_makers() : quick_makers()) names.push_back(name);
  return names;
}

void write_model_case(const std::filesystem::path& folder, const std::string& name) {
  Makers makers = quick_makers();
  makers.merge(full_makers());
  manual_seed(0);
  const auto [model, sample] = makers.at(name)();
  const Tensor batch = varied_images(sample);
  enliven(*model, batch);
  write_case(folder / name, *model, batch);
}

void write_run_cases(const std::filesystem::path& folder) {
  using namespace data;
  using training::Task;
  const Transform floats = Compose({ToTensor(), Normalize({0.4, 0.5, 0.6}, {0.2, 0.3, 0.25})});
  const Resize fit({4, 6});
  for (const RunCase& run : std::vector<RunCase>{
           {"plain", {fit, floats}, {4, 6, 3}, {3, 4, 6}},
           {"even_crop",
            {Resize(4, {InterpolationMode::bicubic}), CenterCrop(4), floats},
            {4, 4, 3},
            {3, 4, 4}},
           {"lower_crop",
            {Resize(4, {InterpolationMode::nearest}), CenterCrop(4, {true}), floats},
            {4, 4, 3},
            {3, 4, 4}},
           {"softmax_head", {fit, floats}, {4, 6, 3}, {3, 4, 6}, 2, Task::multiclass, true},
           {"several_labels", {fit, floats}, {4, 6, 3}, {3, 4, 6}, 2, Task::multilabel},
           {"one_logit", {fit, floats}, {4, 6, 3}, {3, 4, 6}, 1, Task::multilabel},
           {"grey", {Grayscale(), fit, ToTensor()}, {4, 6, 1}, {1, 4, 6}},
           {"grey_in_three", {Grayscale(3), fit, floats}, {4, 6, 1}, {3, 4, 6}},
           {"grey_later", {fit, Grayscale(), ToTensor(), Normalize({0.5}, {0.002})}, {4, 6, 3}, {1, 4, 6}},
           {"padded",
            {fit, Pad(2, {.fill = 128}), CenterCrop(7), RandomHorizontalFlip(1), floats},
            {4, 6, 3},
            {3, 7, 7}},
           {"mirrored",
            {fit, Pad({2, 1}, {.padding_mode = PaddingMode::reflect}), floats},
            {4, 6, 3},
            {3, 6, 10}},
           {"large_crop", {fit, floats, CenterCrop(7)}, {4, 6, 3}, {3, 7, 7}},
       })
    write_run_case(folder, run);
  write_external_case(folder / "external");
}

}  // namespace wick::test
