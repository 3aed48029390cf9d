#include "wick/tensor/io/safetensors_header.h"

#include <nlohmann/json.hpp>

#include <algorithm>
#include <unordered_set>

#include "wick/base/utf8.h"

namespace wick::io {
namespace {

using Json = nlohmann::json;

constexpr int64_t length_bytes = 8;
/// The format's own limit.
constexpr int64_t max_header_bytes = 100'000'000;
/// An entry has about twenty parts. The limit keeps a bad one from filling the memory as it is parsed.
constexpr int64_t max_entry_parts = 1000;
constexpr std::string_view metadata_key = "__metadata__";

Shape read_counts(const InputFile& file, const std::string& name, const Json& entry, const char* key) {
  const auto list = entry.find(key);
  if (list == entry.end() || !list->is_array()) file.refuse("tensor {} has no list \"{}\"", quote(name), key);
  if (std::ssize(*list) > max_rank) {
    file.refuse("tensor {} has {} numbers in \"{}\", but the limit is {}", quote(name), list->size(), key,
                max_rank);
  }
  Shape counts;
  for (const Json& count : *list) {
    if (!count.is_number_unsigned() || count.get<uint64_t>() > max_elements) {
      file.refuse("tensor {} has {} in \"{}\", which takes whole numbers from 0 to 2^56", quote(name),
                  count.dump(), key);
    }
    counts.push_back(count.get<int64_t>());
  }
  return counts;
}

StoredTensor read_entry(const InputFile& file, const std::string& name, const Json& entry) {
  const auto dtype = entry.find("dtype");
  if (dtype == entry.end() || !dtype->is_string()) file.refuse("tensor {} has no \"dtype\"", quote(name));
  const StoredType* type = find_type(&StoredType::safetensors, dtype->get<std::string>());
  const Shape shape = checked_shape(Cursor(file), name, read_counts(file, name, entry, "shape"));
  const Shape offsets = read_counts(file, name, entry, "data_offsets");
  StoredTensor tensor{.name = name, .type = type, .shape = shape, .begin = offsets[0]};
  if (type == nullptr) {
    if (offsets.size() != 2 || offsets[1] < offsets[0])
      file.refuse("tensor {} has the offsets {}", quote(name), offsets);
    tensor.foreign_type = dtype->get<std::string>();
    tensor.foreign_bytes = offsets[1] - offsets[0];
  } else if (offsets.size() != 2 || offsets[1] - offsets[0] != tensor.bytes()) {
    file.refuse("tensor {} has the offsets {}, but {} {} takes {} bytes", quote(name), offsets,
                type->safetensors, shape, tensor.bytes());
  }
  return tensor;
}

/// Takes each entry as the parser ends it, which keeps their order and builds no tree of the whole header.
SafetensorsHeader read_entries(const InputFile& file, const std::string& text) {
  using Event = Json::parse_event_t;
  SafetensorsHeader header;
  std::unordered_set<std::string> names;
  std::string name;
  std::string topic;
  int64_t parts = 0;
  const auto on_event = [&](int depth, Event event, const Json& value) {
    if (depth == 0) return true;
    if (depth == 1 && event == Event::key) {
      name = value.get<std::string>();
      parts = 0;
      if (!names.insert(name).second) file.refuse("its header names {} twice", quote(name));
      return true;
    }
    if (name == metadata_key) {
      // The format allows only strings here, and anything else is passed over.
      if (depth == 2 && event == Event::key) topic = value.get<std::string>();
      if (depth == 2 && event == Event::value && value.is_string())
        header.metadata[topic] = value.get<std::string>();
      return depth == 1 && event == Event::object_start;
    }
    if (++parts > max_entry_parts) file.refuse("the entry of tensor {} is too long", quote(name));
    if (depth > 1 || event == Event::object_start) return true;
    header.tensors.push_back(read_entry(file, name, value));
    return false;
  };
  try {
    const Json emptied = Json::parse(text, on_event);
  } catch (const Json::exception& error) {
    file.refuse("its header is not valid JSON: {:.200}", error.what());
  }
  return header;
}

void check_coverage(const InputFile& file, const SafetensorsHeader& header) {
  std::vector<const StoredTensor*> placed;
  placed.reserve(header.tensors.size());
  for (const StoredTensor& tensor : header.tensors) placed.push_back(&tensor);
  std::ranges::sort(placed, {},
                    [](const StoredTensor* tensor) { return std::pair(tensor->begin, tensor->bytes()); });

  int64_t end = 0;
  for (const StoredTensor* tensor : placed) {
    if (tensor->begin < end) file.refuse("tensor {} overlaps the one before it", quote(tensor->name));
    if (tensor->begin > end)
      file.refuse("it has a hole of {} bytes before tensor {}", tensor->begin - end, quote(tensor->name));
    end += tensor->bytes();
  }
  end += header.data_offset;
  if (end > file.size())
    file.refuse("it is cut short: it has {} bytes, but its header needs {}", file.size(), end);
  if (end < file.size()) file.refuse("it has {} stray bytes after its last tensor", file.size() - end);
}

}  // namespace

SafetensorsHeader read_header(const InputFile& file) {
  uint64_t length = 0;
  file.read(0, &length, length_bytes);
  if (length > max_header_bytes)
    file.refuse("its header claims {} bytes, but the limit is {}", length, max_header_bytes);
  const int64_t data_offset = length_bytes + static_cast<int64_t>(length);
  if (data_offset > file.size())
    file.refuse("it is cut short: it has {} bytes, but its header alone needs {}", file.size(), data_offset);

  std::string text(length, '\0');
  file.read(length_bytes, text.data(), std::ssize(text));
  SafetensorsHeader header = read_entries(file, text);
  header.data_offset = data_offset;
  check_coverage(file, header);
  return header;
}

void write_header(const std::vector<StoredTensor>& tensors, Metadata metadata, AtomicFile& file) {
  for (const auto& [topic, value] : metadata) {
    if (!is_utf8(topic) || !is_utf8(value))
      file.refuse(fmt::format("the metadata {} is not UTF-8", quote(topic)));
  }
  // Hugging Face's loaders look for this mark of PyTorch's order of axes.
  metadata.emplace("format", "pt");
  std::string text = fmt::format(R"({{"{}":{})", metadata_key, Json(metadata).dump());
  for (const StoredTensor& tensor : tensors) {
    if (tensor.name == metadata_key)
      file.refuse(fmt::format("the format reserves the name {}", metadata_key));
    const Json entry = {{"dtype", std::string(tensor.type->safetensors)},
                        {"shape", std::vector(tensor.shape.begin(), tensor.shape.end())},
                        {"data_offsets", {tensor.begin, tensor.begin + tensor.bytes()}}};
    text += ',' + Json(tensor.name).dump() + ':' + entry.dump();
  }
  text += '}';
  text.append(-text.size() % 8, ' ');  // Aligns the data, for readers that map the file.

  const int64_t length = std::ssize(text);
  if (length > max_header_bytes)
    file.refuse(fmt::format("its header needs {} bytes, but the limit is {}", length, max_header_bytes));
  file.write(&length, length_bytes);
  file.write(text.data(), length);
}

}  // namespace wick::io
