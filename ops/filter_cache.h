// What inference works out of a model's weights once, and keeps while they stay as they are.
#pragma once

#include <array>
#include <atomic>
#include <mutex>
#include <shared_mutex>
#include <unordered_map>
#include <vector>

#include "wick/ops/cpu/packed_conv.h"
#include "wick/tensor/storage.h"

namespace wick::inference {

/// Whether the program can write to it without counting a version.
bool can_change_unseen(const Tensor& tensor);

/// A tensor's values at one time, as far as its handle tells them.
struct Stamp {
  Stamp() = default;
  explicit Stamp(const Tensor& tensor);
  bool operator==(const Stamp&) const = default;

  std::array<uint64_t, 4> values{};
};

/// A scale and a shift for each channel. It remembers the one that was last made of it, so a model's biases
/// and batch norms are folded once.
class Affine {
 public:
  /// What a step reads: its tensors, each with a value for each channel, and a number. Steps differ in which
  /// places they fill.
  struct Operands {
    std::array<Stamp, 6> tensors;
    double number = 0;

    bool operator==(const Operands&) const = default;
  };

  explicit Affine(int64_t channels) : scale(channels, 1), shift(channels) {}

  /// A copy that `step` has changed.
  template <class Step>
  std::shared_ptr<const Affine> then(const Operands& operands, const Step& step) const {
    if (const std::lock_guard lock(mutex_); next_ && operands_ == operands) return next_;
    auto next = std::make_shared<Affine>(0);
    next->scale = scale;
    next->shift = shift;
    step(*next);
    const std::lock_guard lock(mutex_);
    operands_ = operands;
    return next_ = std::move(next);
  }

  std::vector<float> scale;
  std::vector<float> shift;

 private:
  mutable std::mutex mutex_;
  mutable Operands operands_;
  mutable std::shared_ptr<const Affine> next_;
};

/// A weight as one algorithm takes it.
struct Filters {
  Filters(const cpu::PackedConv& method, const Tensor& weight);

  const cpu::PackedConv& algorithm;
  Tensor packed;
  Affine identity;
  /// Whether the model has read a result both before and after a sum or an activation, as `y * sigmoid(y)`
  /// does. Fusing those would convolve twice. Their values are the same either way.
  mutable std::atomic<bool> has_shared_result = false;
};

/// Many threads may use one.
class FilterCache {
 public:
  /// A weight that is new or has changed is packed now.
  std::shared_ptr<const Filters> find(const cpu::PackedConv& algorithm, const Tensor& weight);

 private:
  struct Key {
    uint64_t version;
    int64_t offset;
    Shape shape;
    Shape strides;
    const cpu::PackedConv* algorithm;

    bool operator==(const Key&) const = default;
  };
  struct Entry {
    Key key;
    std::weak_ptr<Storage> storage;
    std::shared_ptr<const Filters> filters;
  };

  std::shared_mutex mutex_;
  /// By the serial number of the weight's storage.
  std::unordered_multimap<uint64_t, Entry> entries_;
};

}  // namespace wick::inference
