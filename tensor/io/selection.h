// Gathering the tensors of a file, or only those under one key. The others are never read.
#pragma once

#include <functional>
#include <string>
#include <unordered_set>
#include <vector>

#include "wick/base/input_file.h"
#include "wick/tensor/check.h"
#include "wick/tensor/io/contents.h"

namespace wick::io {

/// The name of a tensor that has none.
inline constexpr const char* lone_name = "tensor";

/// A tensor as the file has it.
struct StoredForm {
  std::string type;
  Shape shape;
};

class Selection {
 public:
  using NameFilter = std::function<bool(const std::string& name)>;
  using Offer = std::function<void(const std::string& name, const std::function<Tensor()>& read,
                                   const std::function<StoredForm()>& form)>;

  /// Without a key, or with ".", it takes all that it is offered.
  Selection() = default;
  /// With a `listing`, it adds the tensors' forms to that, and gathers nothing.
  explicit Selection(std::string key, std::vector<TensorInfo>* listing = nullptr)
      : key_(std::move(key)), listing_(listing) {}
  /// Of the tensors under the key, it gathers only the `wanted`.
  Selection(std::string key, NameFilter wanted) : key_(std::move(key)), wanted_(std::move(wanted)) {}
  /// It gathers nothing, and passes on the whole file.
  explicit Selection(Offer pass_on) : key_("."), pass_on_(std::move(pass_on)) {}

  bool has_key() const { return !key_.empty(); }
  bool is_under_key(const std::string& name) const {
    return takes_all() || name == key_ || name.starts_with(key_ + '.');
  }
  /// Calls `read` or `form` now if `name` is wanted.
  void offer(const std::string& name, const std::function<Tensor()>& read,
             const std::function<StoredForm()>& form);
  /// The tensors, without the key in their names. Refuses a name given twice, or a key that chose nothing.
  StateDict finish(const InputFile& file);

 private:
  bool takes_all() const { return key_.empty() || key_ == "."; }

  std::string key_;
  std::vector<TensorInfo>* listing_ = nullptr;
  NameFilter wanted_;
  Offer pass_on_;
  std::unordered_set<std::string> names_;
  StateDict tensors_;
  /// A name that was offered twice, in quotes.
  std::string repeated_;
  /// The first few keys that would have chosen something.
  std::vector<std::string> other_keys_;
};

}  // namespace wick::io
