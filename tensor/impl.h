// What a Tensor handle points to.
#pragma once

#include <memory>
#include <string_view>

#include "wick/tensor/creation.h"
#include "wick/tensor/storage.h"

namespace wick {

namespace autograd {
struct Node;
}

struct RoundedCopy;

struct detail::TensorImpl {
  std::shared_ptr<Storage> storage;
  int64_t offset = 0;  ///< In elements.
  Shape shape;
  Shape strides;
  DType dtype = DType::float32;

  bool requires_grad = false;
  /// The graph node of which this is output number `output`. A leaf gets its node when it is first needed.
  std::shared_ptr<autograd::Node> node{};
  int output = 0;
  std::shared_ptr<RoundedCopy> rounded_copy{};

  static Tensor wrap(TensorImpl impl);
  /// Throws if `tensor` is undefined.
  static const std::shared_ptr<TensorImpl>& of(const Tensor& tensor);
  static Tensor handle(std::shared_ptr<TensorImpl> impl);
};

using detail::TensorImpl;

inline TensorImpl& impl(const Tensor& tensor) { return *TensorImpl::of(tensor); }

/// Whether both handles are one tensor, not merely views of one buffer.
inline bool is_same(const Tensor& a, const Tensor& b) { return &impl(a) == &impl(b); }

/// Whether nothing else can see this tensor's memory, so that its holder may reuse it.
bool is_exclusive(const Tensor& tensor);

/// The last step of every function that makes a tensor from options.
Tensor finish_new(const Tensor& tensor, const TensorOptions& options);

/// Records that a kernel is about to write to a tensor that already had values.
inline void mark_changed(const Tensor& tensor) { ++impl(tensor).storage->version; }

/// Refuses a change in place that would lose a gradient or write one element twice, then marks the change.
void begin_in_place(std::string_view op, const Tensor& target);

/// Checks `source` as the other side of a change in place, and returns it broadcast to the target's shape.
/// It is copied first if writing the target could change it midway.
Operand in_place_source(std::string_view op, const Tensor& target, const Operand& source);
/// The same for arithmetic, which also needs one device and a result that fits the target's type.
Operand in_place_operand(std::string_view op, const Tensor& target, const Operand& operand);

}  // namespace wick
