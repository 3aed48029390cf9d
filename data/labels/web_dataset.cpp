#include "wick/data/labels/web_dataset.h"

#include <nlohmann/json.hpp>

#include "wick/base/text.h"
#include "wick/data/images/packed_files.h"
#include "wick/data/labels/image_lookup.h"
#include "wick/data/labels/labelled_splits.h"

namespace wick::data {
namespace {

constexpr int64_t longest_sidecar = 1 << 20;

std::string_view key_of(std::string_view name) { return name.substr(0, name.find('.')); }

std::string label_in_json(const std::string& text) {
  const auto facts = nlohmann::json::parse(text, nullptr, /*allow_exceptions=*/false);
  const auto text_of = [](const nlohmann::json& value) {
    return value.is_string() ? value.get<std::string>() : value.is_number_integer() ? value.dump() : "";
  };
  for (const char* key : {"label", "labels", "cls", "class"}) {
    if (!facts.contains(key)) continue;
    if (!facts[key].is_array()) return text_of(facts[key]);
    std::string labels;
    for (const nlohmann::json& value : facts[key]) labels += text_of(value) + label_end;
    return labels.find_first_not_of(label_end) == std::string::npos ? "" : labels;
  }
  return "";
}

/// It is empty if the image has none.
std::string label_beside(const Folder& folder, std::string_view image) {
  const std::string key = folder.path_of(key_of(image));
  const PackedFiles& packed = *folder.packed();
  const auto text_of = [&](const char* ending) {
    return packed.open(std::string(folder.op()), key + ending).head(longest_sidecar);
  };
  if (packed.contains(key + ".cls")) return std::string(io::trimmed(text_of(".cls")));
  return packed.contains(key + ".json") ? label_in_json(text_of(".json")) : "";
}

/// The split that a shard's name or its folders stand for. The folders inside a shard say nothing.
Role role_of_shard(const Folder& root, const Folder& folder) {
  Role role = Role::none;
  if (has_archive_name(root.path())) return role;
  for (const std::filesystem::path& part :
       std::filesystem::path(folder.path()).lexically_relative(root.path())) {
    if (role == Role::none) role = split_name(part.string()).role;
    if (has_archive_name(part.string())) break;
  }
  return role;
}

}  // namespace

std::vector<FoundSplit> read_web_dataset(const Folder& root) {
  const std::vector<ImagePlace> places = image_places(root);
  const auto is_labelled = [](const ImagePlace& place) {
    return !label_beside(*place.folder, place.folder->contents().image_names.c_str()).empty();
  };
  if (std::ranges::none_of(places, is_labelled)) return {};

  LabelledSplits splits(root.path(), root.packed());
  for (const ImagePlace& place : places) {
    const Folder& folder = *place.folder;
    const Role shard_role = role_of_shard(root, folder);
    const Role role = shard_role != Role::none ? shard_role : place.role;
    std::string_view previous;
    for (const std::string_view name : folder.images()) {
      const std::string path = folder.path_of(name);
      if (key_of(name) == key_of(previous))
        fail(root.op(), "{}: its sample also has the image {}, but a sample may have only one", path,
             previous);
      previous = name;
      if (const std::string label = label_beside(folder, name); !label.empty()) {
        splits.add(role, path, label, "the shards");
      } else {
        splits.add_unlabelled(
            role, path,
            fmt::format("{}: it has no label in {}.cls or {}.json", path, key_of(name), key_of(name)));
      }
    }
  }
  const CellLabels labels = split_cells(splits.cells());
  return std::move(splits).finish(labels);
}

}  // namespace wick::data
