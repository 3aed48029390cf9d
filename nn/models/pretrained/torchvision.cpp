// The families whose files, in Wick's own keys, need more than copying.
#include "wick/nn/models/pretrained/layout.h"

namespace wick::nn::models::pretrained {

std::vector<Layout> torchvision_layouts() {
  constexpr Library library = Library::torchvision;
  return {
      {.library = library, .family = families::googlenet, .transforming_files = {"1378be20"}},
      {.library = library, .family = families::inception, .transforming_files = {"0cc3c7bd", "1a9a5a14"}},
      // The published files are older than the rule that a module's name has no dot.
      {.library = library,
       .family = families::densenet,
       .block = {"features.denseblock#.denselayer#.", "features.denseblock{a}.denselayer{b}."},
       .in_block = {{"norm.#.", "norm{c}."}, {"conv.#.", "conv{c}."}}},
      {.library = library,
       .family = families::vit,
       .block = {"encoder.layers.encoder_layer_#.", "encoder.layers.encoder_layer_{a}."},
       .in_block = {{"mlp.linear_1.", "mlp.0."}, {"mlp.linear_2.", "mlp.3."}}},
      {.library = Library::meta, .family = families::dinov2},
  };
}

}  // namespace wick::nn::models::pretrained
