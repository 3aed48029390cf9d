#include "wick/tensor/rounded_copy.h"

#include <optional>

#include "wick/tensor/element_types.h"
#include "wick/tensor/impl.h"
#include "wick/tensor/layout.h"

namespace wick {
namespace {

std::atomic<uint64_t> generation = 0;

/// A weight's stamp differs after anything that could have changed the weight.
struct Stamp {
  static Stamp of(const TensorImpl& weight) {
    return {weight.storage->serial, weight.offset, weight.storage->accesses, generation};
  }
  bool operator==(const Stamp&) const = default;

  uint64_t storage;
  int64_t offset;
  uint64_t accesses;
  uint64_t generation_then;
};

bool is_like(const Tensor& copy, const Tensor& weight) {
  return copy.device() == weight.device() && copy.shape() == weight.shape() &&
         copy.strides() == weight.strides();
}

}  // namespace

struct RoundedCopy {
  Tensor values;
  /// The weight's stamp when the values were written.
  std::optional<Stamp> stamp{};
};

Tensor find_rounded_copy(const Tensor& weight) {
  const TensorImpl& self = impl(weight);
  if (weight.device().is_cpu()) return {};
  self.storage->was_rounded = true;
  const std::shared_ptr<RoundedCopy> copy = self.rounded_copy;
  if (!copy || copy->stamp != Stamp::of(self) || !is_like(copy->values, weight)) return {};
  // The result shares the ownership, which keeps an update from overwriting what a backward pass has saved.
  return from_blob(borrow_address(copy->values), weight.shape(),
                   {DType::bfloat16, weight.device(), weight.strides(), [copy](void*) {}});
}

Tensor begin_rounded_copy(const Tensor& weight) {
  TensorImpl& self = impl(weight);
  Storage& storage = *self.storage;
  std::shared_ptr<RoundedCopy>& copy = self.rounded_copy;
  if (!storage.was_rounded.exchange(false) || storage.is_exposed || storage.is_external ||
      weight.dtype() != DType::float32) {
    copy.reset();
    return {};
  }
  if (copy.use_count() != 1 || !is_like(copy->values, weight)) {
    copy = std::make_shared<RoundedCopy>(RoundedCopy{allocate_like(weight, DType::bfloat16)});
  }
  return copy->values;
}

void finish_rounded_copy(const Tensor& weight) { impl(weight).rounded_copy->stamp = Stamp::of(impl(weight)); }

const void* borrow_address_to_read(const Tensor& weight) {
  const TensorImpl& self = impl(weight);
  const bool is_up_to_date = self.rounded_copy && self.rounded_copy->stamp == Stamp::of(self);
  const void* const address = borrow_address(weight);
  if (is_up_to_date) finish_rounded_copy(weight);
  return address;
}

void outdate_rounded_copies() { ++generation; }

}  // namespace wick
