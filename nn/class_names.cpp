#include "wick/nn/class_names.h"

#include <nlohmann/json.hpp>

#include <algorithm>

#include "wick/base/utf8.h"
#include "wick/tensor/io/checkpoint_format.h"
#include "wick/tensor/io/file.h"

namespace wick::nn {
namespace {

using Json = nlohmann::json;

constexpr const char* key = "class_names";

bool is_name(const Json& name) {
  const auto is_byte = [](const Json& byte) {
    return byte.is_number_unsigned() && byte.get<uint64_t>() < 256;
  };
  return name.is_string() || (name.is_array() && std::all_of(name.begin(), name.end(), is_byte));
}

std::string name_from(const Json& name) {
  if (name.is_string()) return name.get<std::string>();
  const auto bytes = name.get<std::vector<uint8_t>>();
  return {bytes.begin(), bytes.end()};
}

std::string to_json(const std::vector<std::string>& names) {
  Json array = Json::array();
  for (const std::string& name : names)
    array.push_back(io::is_utf8(name) ? Json(name) : Json(std::vector<uint8_t>(name.begin(), name.end())));
  return array.dump();
}

}  // namespace

io::Metadata class_names_metadata(const std::vector<std::string>& names) {
  return names.empty() ? io::Metadata() : io::Metadata{{key, to_json(names)}};
}

void save_with_class_names(const Module& module, const std::filesystem::path& path, io::Metadata others) {
  SaveFileOptions options{.metadata = class_names_metadata(module.class_names())};
  options.metadata.merge(others);
  save(module.state_dict(), path, options);
}

std::vector<std::string> stored_class_names(const std::filesystem::path& source) {
  const io::Metadata metadata = io::load_metadata(source);
  const auto found = metadata.find(key);
  if (found == metadata.end()) return io::checkpoint_texts(source, "run.classes");
  // Another program may use this key for something else, which is no reason to refuse its weights.
  const Json array = Json::parse(found->second, nullptr, /*allow_exceptions=*/false);
  if (!array.is_array() || !std::all_of(array.begin(), array.end(), is_name)) return {};
  std::vector<std::string> names;
  for (const Json& name : array) names.push_back(name_from(name));
  return names;
}

}  // namespace wick::nn
