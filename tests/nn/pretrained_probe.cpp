// Saves a pretrained ResNet-50's logits for some photos. The arguments are the weights, the output and the
// photos.
#include <iostream>

#include "wick/data/read_image.h"
#include "wick/data/transforms.h"
#include "wick/nn/models/resnet.h"
#include "wick/tensor/grad_mode.h"
#include "wick/tensor/io/file.h"

int main(int argc, char** argv) try {
  using namespace wick;
  auto model = nn::models::resnet50();
  if (argc < 3 || !model.load_pretrained(argv[1])) return 2;
  model.eval();
  const data::Compose prepare({data::Resize(235, {.interpolation = data::InterpolationMode::bicubic}),
                               data::CenterCrop(224), data::ToTensor(),
                               data::Normalize({0.485, 0.456, 0.406}, {0.229, 0.224, 0.225})});
  const NoGrad no_grad;
  StateDict logits;
  for (int i = 3; i < argc; ++i) logits.set(argv[i], model(prepare(data::read_image(argv[i])).unsqueeze(0)));
  save(logits, argv[2]);
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
