#include "wick/nn/models/create.h"

#include <algorithm>

#include "wick/base/check.h"
#include "wick/base/did_you_mean.h"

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
  if (found != table().end()) return *found;
  const std::string guess = args::did_you_mean(name, names());
  fail("models", "there is no model \"{}\"; {}names() and `wick models` list all {}", name,
       guess.ends_with('?') ? guess + " " : "", table().size());
}

std::string ModelInfo::sizes() const {
  const int64_t first = (min_size + size_step - 1) / size_step * size_step;
  const int64_t last = max_size / size_step * size_step;
  const bool is_open = max_size == std::numeric_limits<int64_t>::max();
  if (first == last) return std::to_string(first);
  if (size_step == 1)
    return is_open ? fmt::format("{} or more", first) : fmt::format("{} to {}", first, last);
  if (!is_open) return fmt::format("{} to {} in steps of {}", first, last, size_step);
  return fmt::format("{}, {}, {}, ...", first, first + size_step, first + 2 * size_step);
}

void ModelInfo::check_size(int64_t image_size) const {
  if (image_size < min_size || image_size > max_size || image_size % size_step != 0)
    fail(name, "it cannot take images of {0} x {0}; the sides that fit are {1}", image_size, sizes());
}

std::unique_ptr<Model> create(std::string_view name, const Head& head, CreateOptions options) {
  const ModelInfo& row = info(name);
  const int64_t image_size = options.image_size == 0 ? row.crop_size : options.image_size;
  row.check_size(image_size);
  std::unique_ptr<Model> model = row.make(head, image_size);
  model->image_size_ = image_size;
  model->num_classes_ = head.num_classes();
  return model;
}

}  // namespace wick::nn::models
