// Runs a model for models_check.py. With no arguments it lists the table. With NAME IMAGE_SIZE FOLDER it
// prints the model's keys and layers, and saves in the folder what it makes of the state and images there.
#include <iostream>

#include "wick/nn/dropout.h"
#include "wick/nn/models/create.h"
#include "wick/ops/binary.h"
#include "wick/ops/loss.h"
#include "wick/ops/reshape.h"
#include "wick/ops/unary.h"
#include "wick/tensor/creation.h"
#include "wick/tensor/grad_mode.h"

namespace {

using namespace wick;
using nn::models::Model;

void list_table() {
  for (const std::string& name : nn::models::names()) {
    const nn::models::ModelInfo& row = nn::models::info(name);
    std::cout << name << ' ' << (row.weights.empty() ? "none" : row.weights) << ' ' << row.min_size << ' '
              << row.max_size << ' ' << row.size_step << ' ' << row.crop_size << ' ' << row.resize_size << ' '
              << row.is_bicubic;
    for (const double value : row.mean) std::cout << ' ' << value;
    for (const double value : row.std) std::cout << ' ' << value;
    std::cout << '\n';
  }
}

void describe(Model& model) {
  for (const auto& [key, tensor] : model.state_dict())
    std::cout << "key " << key << ' ' << to_string(tensor.shape()) << '\n';
  for (const auto& [path, module] : model.named_modules()) {
    if (module.named_children().empty()) std::cout << "layer " << module << '\n';
  }
}

/// The buffers, and the moments of each parameter.
StateDict fresh_state(const Model& model) {
  StateDict state;
  for (const auto& [key, buffer] : model.named_buffers()) state.set(key, buffer.clone());
  for (const auto& [key, parameter] : model.named_parameters()) {
    const Tensor values = parameter.detach();
    state.set(key, stack({values.mean(), sqrt(values.var({}, {.correction = 0})), abs(values).mean()}));
  }
  return state;
}

StateDict step(Model& model, const Tensor& images, bool is_training) {
  model.train(is_training);
  for (const auto& [path, module] : model.named_modules()) {
    if (dynamic_cast<nn::Dropout*>(&module) != nullptr ||
        dynamic_cast<nn::StochasticDepth*>(&module) != nullptr)
      module.eval();
  }
  model.zero_grad();
  std::vector<Tensor> logits{model(images)};
  for (const Tensor& auxiliary : model.auxiliary_logits()) logits.push_back(auxiliary);
  const auto criterion = [](const Tensor& scores) { return cross_entropy(scores, arange(scores.size(0))); };
  model.training_loss(logits.front(), criterion).backward();

  StateDict results = model.named_buffers();
  results.set("logits", stack(logits).detach());
  for (const auto& [key, parameter] : model.named_parameters()) {
    if (parameter.grad().defined()) results.set(key, parameter.grad());
  }
  return results;
}

void run(const std::string& name, int64_t image_size, const std::filesystem::path& folder) {
  const std::unique_ptr<Model> model = nn::models::create(name, 1000, {.image_size = image_size});
  describe(*model);
  std::cout.flush();
  StateDict results = fresh_state(*model);
  model->load_state_dict(load(folder / "state.safetensors"));
  const StateDict images = load(folder / "images.safetensors");
  model->eval();
  {
    const NoGrad no_grad;
    results.set("logits", (*model)(images.at("float32")));
  }
  save(results, folder / "float32.safetensors");
  for (const std::string mode : {"eval", "train"}) {
    if (!images.contains(mode)) continue;
    model->to(DType::float64);
    save(step(*model, images.at(mode), mode == "train"), folder / (mode + ".safetensors"));
  }
}

}  // namespace

int main(int argc, char** argv) try {
  if (argc == 1) {
    list_table();
  } else if (argc == 4) {
    run(argv[1], std::stoll(argv[2]), argv[3]);
  } else {
    return 2;
  }
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
