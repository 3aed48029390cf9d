#include "wick/nn/models/pretrained/source.h"

#include <algorithm>

#include "wick/fetch/hub.h"
#include "wick/nn/class_names.h"
#include "wick/tensor/check.h"

namespace wick::nn::models::pretrained {
namespace {

namespace fs = std::filesystem;

fs::path weights_file(const std::string& op, const fs::path& name) {
  if (io::is_hub_name(name)) return io::fetch_with_configs(op, name);
  std::error_code absent;
  if (!fs::is_directory(name, absent)) return name;
  for (const char* file : io::weight_files) {
    if (fs::exists(name / file, absent)) return name / file;
  }
  fail(op, "the folder {} has neither {} nor {}, whole or in shards; name the file of weights", name.string(),
       io::weight_files[0], io::weight_files[1]);
}

}  // namespace

Source::Source(std::string op, const fs::path& name)
    : op(std::move(op)),
      file(weights_file(this->op, name)),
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
