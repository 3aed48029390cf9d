// Python's pickles, read as data. Nothing is executed: the few functions that rebuild containers, NumPy's
// arrays and PyTorch's tensors are known by name, and any other makes an opaque object.
#pragma once

#include <deque>
#include <string>
#include <string_view>
#include <vector>

#include "wick/base/cursor.h"
#include "wick/tensor/check.h"

namespace wick::io {

/// One Python object. Objects may be shared, and a container may hold itself.
struct Object {
  enum class Kind : uint8_t {
    none,
    integer,     ///< Also a bool, or one of NumPy's integers.
    real,        ///< Also one of NumPy's.
    text,        ///< A str, as UTF-8, or bytes.
    sequence,    ///< A list or a tuple.
    dict,        ///< The items are keys and values in turn.
    global,      ///< A class or function, with "module.name" as its text.
    numpy_type,  ///< Its text is such as "<f4".
    array,       ///< NumPy's. See to_tensor().
    reference,   ///< Its one item is the persistent id of something outside the pickle.
    tensor,      ///< PyTorch's. The items are storage, offset, sizes, strides and perhaps a dtype.
    other,       ///< Harmless, and of no use to us: a set, a huge integer, a torch.device.
    opaque,      ///< What only Python could make. Its text names the class or function.
    sealed,      ///< An opaque object that holds weights: a module, or a sparse or quantised tensor.
  };

  Kind kind = Kind::none;
  int64_t integer = 0;
  double real = 0;
  std::string text{};
  std::vector<Object*> items{};

  /// The value under a str or bytes key. Null if there is none, or if this is no dict.
  const Object* find(std::string_view key) const;
};

inline constexpr int64_t max_pickle_objects = 10'000'000;

class Pickle {
 public:
  /// Reads one pickle of any protocol, and leaves `source` after it. The file must outlive this.
  explicit Pickle(Cursor& source);
  Pickle(const Pickle&) = delete;
  Pickle& operator=(const Pickle&) = delete;

  const Object& root() const { return *root_; }
  /// Every object that the pickle made, whether the root holds it or not.
  const std::deque<Object>& objects() const { return objects_; }
  /// The pickle's length in bytes.
  int64_t size() const { return size_; }

  // These refuse an object of another kind. `name` is what errors call it.

  /// A NumPy array in row-major order, widened as load() does, or a list of integers as int64.
  Tensor to_tensor(const Object& object, std::string_view name) const;
  std::vector<int64_t> to_integers(const Object& object, std::string_view name) const;

 private:
  /// This cursor reads nothing, and only words the errors.
  Cursor origin_;
  std::deque<Object> objects_;
  const Object* root_ = nullptr;
  int64_t size_ = 0;
};

}  // namespace wick::io
