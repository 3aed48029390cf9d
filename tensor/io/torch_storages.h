// The storages of a PyTorch file. Each is read once, when the first tensor on it is asked for.
#pragma once

#include <string>
#include <unordered_map>
#include <vector>

#include "wick/tensor/io/selection.h"
#include "wick/tensor/io/stored_type.h"

namespace wick::io {

/// A tensor as the file describes it, not yet checked.
struct TorchView {
  std::string storage;
  /// PyTorch's name for the type, such as "torch.FloatStorage" or "torch.uint16".
  std::string type;
  /// Both count elements. Early versions had storages that began within another.
  int64_t storage_start = 0;
  int64_t offset = 0;
  std::vector<int64_t> sizes{};
  std::vector<int64_t> strides{};
};

class TorchStorages {
 public:
  explicit TorchStorages(const InputFile& file, std::endian order = std::endian::little)
      : file_(file), order_(order) {}

  void add(const std::string& key, Cursor bytes);
  /// Takes a storage as the older formats have it: its number of elements, then those.
  void add_counted(const std::string& key, std::string_view type, Cursor& source);

  /// `name` is what errors call the tensor.
  Tensor tensor(const TorchView& view, std::string_view name);
  StoredForm form(const TorchView& view, std::string_view name) const;

 private:
  struct Entry {
    Cursor bytes;
    int64_t size;
    const StoredType* type = nullptr;
    Tensor values{};
  };

  const InputFile& file_;
  std::endian order_;
  std::unordered_map<std::string, Entry> entries_;
};

}  // namespace wick::io
