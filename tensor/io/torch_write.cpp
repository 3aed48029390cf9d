// Writes only what torch.load(weights_only=True) accepts, in pickle's protocol 2.
#include "wick/fetch/zip_writer.h"
#include "wick/tensor/io/pickle_opcodes.h"
#include "wick/tensor/io/stored_type.h"
#include "wick/tensor/io/torch_file.h"
#include "wick/tensor/layout.h"

namespace wick::io {
namespace {

using enum Opcode;

std::string integer(int64_t value) {
  return value <= INT32_MAX ? packed(int4, static_cast<int32_t>(value)) : packed(long1, uint8_t{8}, value);
}

std::string text(const std::string& utf8) {
  return packed(unicode4, static_cast<uint32_t>(utf8.size())) + utf8;
}

std::string global(std::string_view module, std::string_view name) {
  return packed(global_lines) + fmt::format("{}\n{}\n", module, name);
}

std::string tuple(const std::string& items) { return packed(mark) + items + packed(marked_tuple); }

std::string tuple(const Shape& values) {
  std::string items;
  for (const int64_t value : values) items += integer(value);
  return tuple(items);
}

std::string ordered_dict() { return global("collections", "OrderedDict") + packed(empty_tuple, reduce); }

std::string pickled(const Tensor& tensor, int64_t storage) {
  const std::string type = fmt::format("{}Storage", stored_type(tensor.dtype()).torch_storage);
  const std::string id = tuple(text("storage") + global("torch", type) + text(std::to_string(storage)) +
                               text("cpu") + integer(tensor.numel()));
  const Shape strides = dense_strides(tensor.shape(), dim_order(MemoryFormat::contiguous, tensor.dim()));
  // The last two arguments say that the tensor needs no gradient and has no hooks.
  const std::string arguments = id + packed(persistent) + integer(0) + tuple(tensor.shape()) +
                                tuple(strides) + packed(new_false) + ordered_dict();
  return global("torch._utils", "_rebuild_tensor_v2") + tuple(arguments) + packed(reduce);
}

/// `object` refers to the tensors' storages by their positions.
void write_archive(const std::string& object, const StateDict& tensors, AtomicFile& file) {
  ZipWriter zip(file);
  zip.add("archive/data.pkl", {packed(protocol, uint8_t{2}), object, packed(stop)});
  zip.add("archive/byteorder", {"little"});
  int64_t storage = 0;
  for (const auto& [name, tensor] : tensors)
    zip.add(fmt::format("archive/data/{}", storage++), {RowMajor(tensor).bytes()});
  zip.add("archive/version", {"3\n"});
  zip.finish();
}

}  // namespace

void write_torch(const StateDict& tensors, AtomicFile& file) {
  std::string entries;
  int64_t storage = 0;
  for (const auto& [name, tensor] : tensors) entries += text(name) + pickled(tensor, storage++);
  write_archive(ordered_dict() + packed(mark) + entries + packed(set_items), tensors, file);
}

void write_torch(const Tensor& tensor, AtomicFile& file) {
  write_archive(pickled(tensor, 0), {{lone_name, tensor}}, file);
}

}  // namespace wick::io
