#include "wick/ops/filter_cache.h"

#include "wick/ops/trail.h"
#include "wick/tensor/impl.h"
#include "wick/tensor/layout.h"

namespace wick::inference {
namespace {

void note_header(const Tensor& tensor) {
  Trail::note(impl(tensor));
  Trail::note(*impl(tensor).storage);
}

}  // namespace

bool can_change_unseen(const Tensor& tensor) {
  const Storage& storage = *impl(tensor).storage;
  return storage.is_external || storage.is_exposed;
}

Stamp::Stamp(const Tensor& tensor) {
  if (!tensor.defined()) return;
  // The handle is often a member of its layer.
  Trail::note(tensor);
  note_header(tensor);
  const TensorImpl& self = impl(tensor);
  // Whatever can change unseen is like nothing that came before.
  static std::atomic<uint64_t> unique = uint64_t{1} << 63U;
  values = {self.storage->serial + 1, can_change_unseen(tensor) ? ++unique : self.storage->version.load(),
            static_cast<uint64_t>(self.offset), static_cast<uint64_t>(self.strides[0])};
}

Filters::Filters(const cpu::PackedConv& method, const Tensor& weight)
    : algorithm(method),
      packed(method.pack(in_format(weight, MemoryFormat::channels_last))),
      identity(weight.size(0)) {}

std::shared_ptr<const Filters> FilterCache::find(const cpu::PackedConv& algorithm, const Tensor& weight) {
  note_header(weight);
  const TensorImpl& given = impl(weight);
  const Key key{given.storage->version, given.offset, given.shape, given.strides, &algorithm};
  const auto look_up = [&]() -> std::shared_ptr<const Filters> {
    for (auto [entry, end] = entries_.equal_range(given.storage->serial); entry != end; ++entry) {
      Trail::note(*entry);
      if (entry->second.key != key) continue;
      Trail::note(*entry->second.filters);
      note_header(entry->second.filters->packed);
      return entry->second.filters;
    }
    return nullptr;
  };
  if (const std::shared_lock lock(mutex_); auto filters = look_up()) return filters;
  const std::lock_guard lock(mutex_);
  if (auto filters = look_up()) return filters;
  std::erase_if(entries_, [](const auto& entry) {
    const std::shared_ptr<Storage> storage = entry.second.storage.lock();
    return !storage || storage->version != entry.second.key.version;
  });
  auto filters = std::make_shared<const Filters>(algorithm, weight);
  entries_.emplace(given.storage->serial, Entry{key, given.storage, filters});
  return filters;
}

}  // namespace wick::inference
