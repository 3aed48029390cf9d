#include "wick/tensor/io/torch_storages.h"

#include "wick/fetch/archive.h"
#include "wick/tensor/check.h"
#include "wick/tensor/layout.h"
#include "wick/tensor/view.h"

namespace wick::io {
namespace {

const StoredType* find_torch_type(std::string_view name) {
  constexpr std::string_view suffix = "Storage";
  name.remove_prefix(name.rfind('.') + 1);
  if (!name.ends_with(suffix)) return find_type(&StoredType::torch, name);
  name.remove_suffix(suffix.size());
  return find_type(&StoredType::torch_storage, name == "Untyped" ? "Byte" : name);
}

/// Whether every element of a tensor that is not empty lies among the first `count` of its storage.
bool fits(const TorchView& view, int64_t count) {
  int64_t room = count - 1;
  const auto advance = [&](int64_t steps, int64_t stride) {
    if (stride < 0 || stride > max_elements || (stride > 0 && steps > room / stride)) return false;
    room -= steps * stride;
    return true;
  };
  bool is_inside = count > 0 && advance(1, view.storage_start) && advance(1, view.offset);
  for (size_t d = 0; d < view.sizes.size(); ++d)
    is_inside = is_inside && advance(view.sizes[d] - 1, view.strides[d]);
  return is_inside;
}

}  // namespace

void TorchStorages::add(const std::string& key, Cursor bytes) {
  const int64_t size = bytes.left();
  if (!entries_.emplace(key, Entry{std::move(bytes), size}).second)
    file_.refuse("it has two storages with the key {}", quote(key));
}

void TorchStorages::add_counted(const std::string& key, std::string_view type, Cursor& source) {
  int64_t width = 0;
  if (const StoredType* stored = find_torch_type(type)) width = stored->bytes;
  if (type == "torch.ComplexFloatStorage") width = 8;
  if (type == "torch.ComplexDoubleStorage") width = 16;
  if (width == 0) source.refuse("it does not say what type its storage {} has", quote(key));
  const auto count = source.number<int64_t>();
  source.require(count);  // Which keeps the product in range.
  add(key, source.split(count * width));
}

StoredForm TorchStorages::form(const TorchView& view, std::string_view name) const {
  const StoredType* type = find_torch_type(view.type);
  return {type != nullptr ? std::string(type->torch) : view.type,
          checked_shape(Cursor(file_), name, view.sizes)};
}

Tensor TorchStorages::tensor(const TorchView& view, std::string_view name) {
  const StoredType* type = find_torch_type(view.type);
  if (type == nullptr) {
    file_.refuse("tensor {} has the type {}, which Wick cannot hold; convert it to float32 or int64",
                 quote(name), quote(view.type));
  }
  const Shape shape = checked_shape(Cursor(file_), name, view.sizes);
  if (view.strides.size() != view.sizes.size())
    file_.refuse("tensor {} has the shape {}, but {} strides", quote(name), shape, view.strides.size());
  if (shape.numel() == 0) return allocate(shape, type->dtype, Device::cpu());

  const auto found = entries_.find(view.storage);
  if (found == entries_.end())
    file_.refuse("it lacks the storage {} of tensor {}; fetch it again", quote(view.storage), quote(name));
  Entry& entry = found->second;
  const int64_t count = entry.size / type->bytes;
  const Shape strides(view.strides);
  if (!fits(view, count)) {
    file_.refuse(
        "tensor {}, with the shape {}, the strides {} and the offset {}, leaves its storage of {} elements",
        quote(name), shape, strides, view.offset, count);
  }
  // An expanded tensor takes no more memory here, but would at its first copy.
  if (shape.numel() > count && shape.numel() * element_size(type->dtype) > max_unpacked_bytes) {
    file_.refuse("tensor {} expands {} elements to {}, past the limit of {} GiB", quote(name), count, shape,
                 max_unpacked_bytes >> 30);
  }

  if (entry.type == nullptr) {
    entry.type = type;
    entry.values = read_elements(entry.bytes, name, *type, {count}, order_);
    entry.bytes = Cursor(file_);  // Frees a member that was unpacked.
  }
  if (entry.type != type) file_.refuse("tensor {} shares a storage with one of another type", quote(name));
  return view::strided(entry.values, shape, strides, view.storage_start + view.offset);
}

}  // namespace wick::io
