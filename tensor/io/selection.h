// Gathering the tensors of a file, or only those under one key. The others are never read.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "wick/tensor/io/input_file.h"
#include "wick/tensor/state_dict.h"

namespace wick::io {

/// The name of a tensor that has none.
inline constexpr const char* lone_name = "tensor";

class Selection {
 public:
  /// Without a key, or with ".", it takes all that it is offered.
  Selection() = default;
  explicit Selection(std::string key) : key_(std::move(key)) {}

  bool has_key() const { return !key_.empty(); }
  /// Calls `read` now if `name` is wanted.
  void offer(const std::string& name, const std::function<Tensor()>& read);
  /// The tensors, without the key in their names. Refuses a name given twice, or a key that chose nothing.
  StateDict finish(const InputFile& file);

 private:
  bool takes_all() const { return key_.empty() || key_ == "."; }

  std::string key_;
  StateDict tensors_;
  /// In quotes.
  std::string repeated_;
  /// The first few keys that would have chosen something.
  std::vector<std::string> other_keys_;
};

}  // namespace wick::io
