#include "wick/graph/onnx/file.h"

#include <protozero/pbf_writer.hpp>

#include <random>

#include "wick/base/atomic_file.h"
#include "wick/base/utf8.h"
#include "wick/graph/onnx/tracer.h"
#include "wick/tensor/check.h"
#include "wick/tensor/element_types.h"

namespace wick::graph::onnx {
namespace {

using Message = protozero::pbf_writer;

constexpr int64_t opset = 17;
/// The version of the format that came with that opset.
constexpr int64_t ir_version = 8;
/// External tensors start on a page, so that a runtime can map them.
constexpr int64_t page = 4096;
/// Smaller tensors stay in the file, where shape inference can read them.
constexpr int64_t least_external_bytes = 1024;

// The numbers are those of onnx.proto.
enum ModelField : uint8_t {
  model_ir = 1,
  model_producer = 2,
  model_graph = 7,
  model_opset = 8,
  model_metadata = 14
};
enum OpsetField : uint8_t { opset_domain = 1, opset_version = 2 };
enum EntryField : uint8_t { entry_key = 1, entry_value = 2 };
enum GraphField : uint8_t {
  graph_node = 1,
  graph_name = 2,
  graph_initializer = 5,
  graph_input = 11,
  graph_output = 12
};
enum NodeField : uint8_t {
  node_input = 1,
  node_output = 2,
  node_name = 3,
  node_type = 4,
  node_attribute = 5
};
enum AttributeField : uint8_t {
  attribute_name = 1,
  attribute_float = 2,
  attribute_int = 3,
  attribute_string = 4,
  attribute_ints = 8,
  attribute_type = 20
};
enum AttributeType : uint8_t { of_float = 1, of_int = 2, of_string = 3, of_ints = 7 };
enum TensorField : uint8_t {
  tensor_dims = 1,
  tensor_type = 2,
  tensor_name = 8,
  tensor_bytes = 9,
  tensor_external = 13,
  tensor_location = 14
};
enum DataLocation : uint8_t { external_location = 1 };
enum PortField : uint8_t { port_name = 1, port_type = 2 };
enum TypeField : uint8_t { type_tensor = 1, type_element = 1, type_shape = 2 };
enum ShapeField : uint8_t { shape_dim = 1, dim_value = 1, dim_name = 2 };

void add_entry(Message& parent, uint32_t field, const std::string& key, const std::string& value) {
  Message entry(parent, field);
  entry.add_string(entry_key, key);
  entry.add_string(entry_value, io::as_utf8(value));
}

void add_attribute(Message& node, const std::string& name, const Attribute& value) {
  Message attribute(node, node_attribute);
  attribute.add_string(attribute_name, name);
  if (const auto* const real = std::get_if<double>(&value)) {
    attribute.add_float(attribute_float, static_cast<float>(*real));
    attribute.add_enum(attribute_type, of_float);
  } else if (const auto* const text = std::get_if<std::string>(&value)) {
    attribute.add_string(attribute_string, *text);
    attribute.add_enum(attribute_type, of_string);
  } else if (const auto* const list = std::get_if<Shape>(&value)) {
    for (const int64_t item : *list) attribute.add_int64(attribute_ints, item);
    attribute.add_enum(attribute_type, of_ints);
  } else {
    const auto* const flag = std::get_if<bool>(&value);
    attribute.add_int64(attribute_int, flag != nullptr ? int64_t{*flag} : std::get<int64_t>(value));
    attribute.add_enum(attribute_type, of_int);
  }
}

void add_operator(Message& graph, const Builder& builder, const Builder::Operator& call) {
  Message node(graph, graph_node);
  for (const size_t id : call.inputs) node.add_string(node_input, builder.names[id]);
  for (const size_t id : call.outputs) node.add_string(node_output, builder.names[id]);
  node.add_string(node_name, builder.names[call.outputs.front()]);
  node.add_string(node_type, call.type);
  for (const auto& [name, value] : call.attributes) add_attribute(node, name, value);
}

void add_port(Message& graph, uint32_t field, const Port& port) {
  Message info(graph, field);
  info.add_string(port_name, port.symbol.builder->names[port.symbol.id]);
  Message type(info, port_type);
  Message tensor(type, type_tensor);
  tensor.add_int64(type_element, type_code(port.symbol.dtype));
  // protozero drops a nested message that is empty, but a scalar needs its empty shape.
  std::string bytes;
  Message shape(bytes);
  for (const auto& size : port.sizes) {
    Message dim(shape, shape_dim);
    const auto* const name = std::get_if<std::string>(&size);
    name != nullptr ? dim.add_string(dim_name, *name) : dim.add_int64(dim_value, std::get<int64_t>(size));
  }
  tensor.add_message(type_shape, bytes);
}

int64_t bytes_of(const Builder::Initializer& initializer) {
  return initializer.tensor.numel() * element_size(initializer.dtype);
}

/// The file of weights beside a model.
struct ExternalData {
  explicit ExternalData(const std::filesystem::path& model)
      : path(model.string() + ".data"), file(std::string(exporter), path) {}

  /// Appends the bytes, and tells `tensor` where they are.
  void add(Message& tensor, const char* data, int64_t bytes) {
    const std::string padding((page - size % page) % page, '\0');
    file.write(padding.data(), std::ssize(padding));
    file.write(data, bytes);
    const int64_t offset = size + std::ssize(padding);
    size = offset + bytes;
    add_entry(tensor, tensor_external, "location", path.filename().string());
    add_entry(tensor, tensor_external, "offset", std::to_string(offset));
    add_entry(tensor, tensor_external, "length", std::to_string(bytes));
    tensor.add_enum(tensor_location, external_location);
  }

  std::filesystem::path path;
  io::AtomicFile file;
  int64_t size = 0;
};

/// Sets aside the file that `newer` is to replace. Unless keep() is called, `path` becomes as it was.
class Replacement {
 public:
  Replacement(std::filesystem::path path, const io::AtomicFile& newer) : path_(std::move(path)) {
    std::error_code error;
    const std::filesystem::file_status older = std::filesystem::status(path_, error);
    if (!std::filesystem::is_regular_file(older)) return;
    std::filesystem::permissions(newer.written(), older.permissions(), error);
    aside_ = fmt::format("{}.{:08x}.old", path_.string(), std::random_device()());
    std::filesystem::rename(path_, aside_, error);
    if (error) newer.refuse(error.message());
  }
  ~Replacement() {
    std::error_code ignored;
    if (is_kept_) {
      std::filesystem::remove(aside_, ignored);
    } else if (!aside_.empty()) {
      std::filesystem::rename(aside_, path_, ignored);
    } else if (std::filesystem::is_regular_file(path_, ignored)) {
      std::filesystem::remove(path_, ignored);
    }
  }
  Replacement(const Replacement&) = delete;
  Replacement& operator=(const Replacement&) = delete;

  void keep() { is_kept_ = true; }

 private:
  std::filesystem::path path_;
  /// It is empty if there was no older file.
  std::filesystem::path aside_;
  bool is_kept_ = false;
};

void add_initializer(Message& graph, const std::string& name, const Builder::Initializer& initializer,
                     std::optional<ExternalData>& external) {
  Message tensor(graph, graph_initializer);
  for (const int64_t size : initializer.tensor.shape()) tensor.add_int64(tensor_dims, size);
  tensor.add_int64(tensor_type, type_code(initializer.dtype));
  tensor.add_string(tensor_name, name);
  const int64_t bytes = bytes_of(initializer);
  if (bytes == 0) return;
  const Tensor host = row_major_on_cpu(initializer.tensor, initializer.dtype);
  if (external && bytes >= least_external_bytes) return external->add(tensor, elements<char>(host), bytes);
  tensor.add_bytes(tensor_bytes, elements<char>(host), bytes);
}

/// No less than the bytes of a file that holds all of its weights.
int64_t whole_size(const Builder& builder, const FileOptions& options) {
  constexpr int64_t most_per_field = 256;
  int64_t bytes = page;
  const auto add_text = [&](const std::string& text) { bytes += most_per_field + 2 * std::ssize(text); };
  for (const Builder::Operator& call : builder.operators) {
    for (const size_t id : call.inputs) add_text(builder.names[id]);
    for (const size_t id : call.outputs) add_text(builder.names[id]);
  }
  for (const auto& [key, value] : options.metadata) add_text(key + value);
  for (const Builder::Initializer& initializer : builder.initializers) bytes += bytes_of(initializer);
  return bytes;
}

}  // namespace

void write_model(const Builder& builder, const Port& input, const Port& output,
                 const std::filesystem::path& path, const FileOptions& options) {
  io::AtomicFile file(std::string(exporter), path);
  std::optional<ExternalData> external;
  std::string bytes;
  const int64_t size = whole_size(builder, options);
  size > options.most_bytes ? static_cast<void>(external.emplace(path)) : bytes.reserve(size);

  Message model(bytes);
  model.add_int64(model_ir, ir_version);
  model.add_string(model_producer, "wick");
  {
    Message graph(model, model_graph);
    for (const Builder::Operator& call : builder.operators) add_operator(graph, builder, call);
    graph.add_string(graph_name, "forward");
    for (const Builder::Initializer& initializer : builder.initializers)
      add_initializer(graph, builder.names[initializer.id], initializer, external);
    add_port(graph, graph_input, input);
    add_port(graph, graph_output, output);
  }
  {
    Message operators(model, model_opset);
    operators.add_string(opset_domain, "");
    operators.add_int64(opset_version, opset);
  }
  for (const auto& [key, value] : options.metadata) add_entry(model, model_metadata, key, value);

  file.write(bytes.data(), std::ssize(bytes));
  if (!external) return file.commit();
  // The older model leaves first and the new one comes last, so not even a kill pairs one with the other's
  // weights.
  Replacement of_model(path, file);
  Replacement of_weights(external->path, external->file);
  external->file.commit();
  file.commit();
  of_model.keep();
  of_weights.keep();
}

}  // namespace wick::graph::onnx
