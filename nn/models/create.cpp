#include "wick/nn/models/create.h"

#include <algorithm>

#include "wick/base/check.h"

namespace wick::nn::models {
namespace family {

using Rows = std::vector<ModelInfo>();
// CMakeLists.txt lists them.
Rows WICK_MODEL_FAMILIES;

}  // namespace family

namespace {

const std::vector<ModelInfo>& table() {
  static const std::vector<ModelInfo> all = [] {
    using namespace family;
    std::vector<ModelInfo> rows;
    for (Rows* const rows_of_family : {WICK_MODEL_FAMILIES})
      std::ranges::move(rows_of_family(), std::back_inserter(rows));
    return rows;
  }();
  return all;
}

}  // namespace

std::vector<std::string> names() {
  std::vector<std::string> result;
  std::ranges::transform(table(), std::back_inserter(result), &ModelInfo::name);
  return result;
}

const ModelInfo& info(std::string_view name) {
  const auto found = std::ranges::find(table(), name, &ModelInfo::name);
  if (found == table().end())
    fail("models", "there is no model \"{}\"; the names are {}", name,
         fmt::format("{}", fmt::join(names(), ", ")));
  return *found;
}

std::unique_ptr<Model> create(std::string_view name, const Head& head, CreateOptions options) {
  const ModelInfo& row = info(name);
  return row.make(head, options.image_size == 0 ? row.crop_size : options.image_size);
}

}  // namespace wick::nn::models
