// Telling an export what a forward pass does with tensors apart from calling ops.
#pragma once

#include <string_view>
#include <utility>

#include "wick/tensor/tensor.h"

namespace wick {

/// It watches this thread while it lives.
class TensorWatcher {
 public:
  enum class Access : uint8_t {
    read,            ///< The elements, or their address, go to the host's code.
    read_in_place,   ///< They are the source of a change in place.
    write_in_place,  ///< They are about to be changed.
    draw,            ///< A random key is taken. There is no tensor.
  };

  TensorWatcher(const TensorWatcher&) = delete;
  TensorWatcher& operator=(const TensorWatcher&) = delete;

  static bool is_active() { return innermost_ != nullptr; }
  static void note(Access access, std::string_view op, const Tensor& tensor = {}) {
    if (innermost_ != nullptr) innermost_->on_access(access, op, tensor);
  }

 protected:
  TensorWatcher() : outer_(std::exchange(innermost_, this)) {}
  ~TensorWatcher() { innermost_ = outer_; }

 private:
  virtual void on_access(Access access, std::string_view op, const Tensor& tensor) = 0;

  static inline thread_local TensorWatcher* innermost_ = nullptr;
  TensorWatcher* outer_;
};

}  // namespace wick
