// `wick models`: the table of ready-made models.
#include <fmt/format.h>

#include "wick/cli/subcommands.h"
#include "wick/cli/text.h"
#include "wick/nn/models/create.h"

namespace wick::cli {

int models(args::Parser& parser) {
  parser.parse();
  constexpr const char* row = "{:<21}{:<21}{:<14}{}";
  print(fmt::format(row, "Name", "Image sides", "Default side", "Default weights"));
  for (const std::string& name : nn::models::names()) {
    const nn::models::ModelInfo& model = nn::models::info(name);
    print(fmt::format(row, name, model.sizes(), model.crop_size,
                      model.weights.empty() ? "none" : model.weights));
  }
  return 0;
}

}  // namespace wick::cli
