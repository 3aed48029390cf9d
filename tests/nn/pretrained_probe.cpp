// Saves what a model makes of some inputs with pretrained weights. The arguments are the model's name, the
// weights, the output, and then either photos, which are prepared as the weights ask, or one file with a
// batch, whose size and type the model takes.
#include <iostream>

#include "wick/data/read_image.h"
#include "wick/nn/models/create.h"
#include "wick/ops/reshape.h"
#include "wick/tensor/grad_mode.h"
#include "wick/train/preprocessing.h"

namespace {

using namespace wick;

Tensor batch_of(const std::string& name, const std::string& weights, const std::vector<std::string>& inputs) {
  if (inputs.front().ends_with(".safetensors")) return load_tensor(inputs.front());
  const nn::models::PretrainedConfig config = nn::models::pretrained_config(name, weights);
  for (const std::string& class_name : config.class_names) std::cout << class_name << '\n';
  const data::Transform prepare = training::eval_transform(config.preprocessing);
  std::vector<Tensor> images;
  images.reserve(inputs.size());
  for (const std::string& photo : inputs) images.push_back(prepare(data::read_image(photo)));
  return stack(images);
}

}  // namespace

int main(int argc, char** argv) try {
  if (argc < 5) return 2;
  const Tensor batch = batch_of(argv[1], argv[2], {argv + 4, argv + argc});
  const auto model = nn::models::create(argv[1], 1000, {.image_size = batch.size(2)});
  model->to(batch.dtype());
  const bool has_head = model->load_pretrained(argv[2]);
  model->eval();
  const NoGrad no_grad;
  save({{"images", batch},
        {has_head ? "logits" : "features", has_head ? (*model)(batch) : model->features(batch)}},
       argv[3]);
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
