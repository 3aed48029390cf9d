// What the names in a pickle mean: making the objects that Python would make by calling them.
#pragma once

#include "wick/tensor/io/pickle.h"

namespace wick::io {

class ObjectMaker {
 public:
  ObjectMaker(const Cursor& source, std::deque<Object>& objects)
      : source_(source), size_(source.left()), objects_(objects) {}

  Object& make(Object object);
  Object& global(const std::string& module, const std::string& name);
  /// The result of a function that is not known is opaque.
  Object& call(const Object& function, const Object& arguments);
  /// Python's __setstate__.
  void build(Object& target, const Object& state);

 private:
  Object& call_python(std::string_view name, const Object& arguments);
  Object& call_numpy(std::string_view name, const Object& arguments);
  Object& call_torch(std::string_view name, const Object& arguments);

  /// What a parameter around `data` is read as.
  Object wrapped_tensor(const Object& data) const;
  Object& item(const Object& sequence, size_t index) const;
  Object& item(const Object& sequence, size_t index, Object::Kind kind) const;
  /// Through the memo, a few bytes could ask for any number of copies of a large object.
  void count_copy(size_t size);

  const Cursor& source_;
  int64_t size_;
  std::deque<Object>& objects_;
  int64_t copied_ = 0;
};

/// Reads the bytes of `text`, which must outlive the cursor, and gives errors as `origin` does.
Cursor cursor_on(const Object& text, const Cursor& origin);

}  // namespace wick::io
