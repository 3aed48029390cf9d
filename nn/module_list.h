// A list of modules, for a forward pass that calls them in its own way.
#pragma once

#include "wick/nn/module.h"

namespace wick::nn {

namespace detail {

/// `index`, counted from the end if it is negative. Throws unless it is within `size`.
size_t checked_position(const char* op, int64_t index, int64_t size);

}  // namespace detail

/// Children are named "0", "1" and so on. Each is an M, or derives from it.
template <class M = Layer>
class ModuleList : public Module {
 public:
  class Iterator {
   public:
    M& operator*() const { return **place_; }
    Iterator& operator++() {
      ++place_;
      return *this;
    }
    bool operator==(const Iterator&) const = default;

   private:
    friend ModuleList;
    explicit Iterator(M* const* place) : place_(place) {}

    M* const* place_;
  };

  /// Adds a module, or a `unique_ptr` to one, at the end, and returns it.
  template <class Child>
  auto& append(Child child) {
    auto& added = add(std::to_string(size()), std::move(child));
    modules_.push_back(&added);
    return added;
  }

  int64_t size() const { return static_cast<int64_t>(modules_.size()); }
  /// A negative index counts from the end.
  M& operator[](int64_t index) { return *modules_[detail::checked_position("ModuleList", index, size())]; }
  Iterator begin() { return Iterator(modules_.data()); }
  Iterator end() { return Iterator(modules_.data() + modules_.size()); }

 private:
  std::vector<M*> modules_;
};

}  // namespace wick::nn
