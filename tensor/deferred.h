// Tensors on the CPU whose values are computed when their address is first taken. Until then, an op can look
// at the work that is to come, and give a tensor that stands for that work and its own together.
#pragma once

#include <memory>
#include <vector>

#include "wick/tensor/tensor.h"

namespace wick {

struct Storage;

class DeferredWork {
 public:
  virtual ~DeferredWork() = default;

  /// Returns a new dense tensor, whose memory the deferred one takes over.
  virtual Tensor run() const = 0;
  virtual bool reads(const Storage& storage) const = 0;
};

/// While one lives, this thread may defer work.
class Deferring {
 public:
  [[nodiscard]] Deferring();
  ~Deferring();
  Deferring(const Deferring&) = delete;
  Deferring& operator=(const Deferring&) = delete;

  /// A float32 tensor that stands for the result of `work`.
  Tensor defer(std::shared_ptr<const DeferredWork> work, const Shape& shape, const Shape& strides);
  /// Computes each tensor that is still held. The work of the others is never run.
  void finish();

 private:
  friend void finish_readers_of(const Tensor& tensor);

  Deferring* outer_;
  std::vector<std::weak_ptr<Storage>> deferred_;
};

/// The work behind the tensor's memory, or null if that has its values.
std::shared_ptr<const DeferredWork> deferred_work(const Tensor& tensor);

/// Gives the storage its values, unless it has them. Any thread may call it.
void finish_deferred(Storage& storage);

/// Runs what this thread has deferred and reads the tensor's memory, which is about to change.
void finish_readers_of(const Tensor& tensor);

}  // namespace wick
