#include "wick/nn/models/pretrained/source.h"

#include <algorithm>

#include "wick/fetch/hub.h"
#include "wick/nn/class_names.h"
#include "wick/nn/weights_file.h"

namespace wick::nn::models::pretrained {

Source::Source(std::string op, const std::filesystem::path& name)
    : op(std::move(op)),
      file(io::is_hub_name(name) ? io::fetch_with_configs(this->op, name) : weights_file(this->op, name)),
      settings(stored_settings(file)),
      class_names(stored_class_names(file)) {
  // A file of any other name may share its folder with another model's config.
  if (settings || std::ranges::count(io::weight_files, file.filename().string()) == 0) return;
  config = read_config(this->op, file.parent_path());
  if (config && class_names.empty()) class_names = config->class_names;
}

std::optional<Preprocessing> Source::preprocessing() const {
  if (config) return read_preprocessing(op, file.parent_path(), *config);
  return settings ? settings->preprocessing : std::nullopt;
}

}  // namespace wick::nn::models::pretrained
