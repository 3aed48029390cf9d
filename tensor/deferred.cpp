#include "wick/tensor/deferred.h"

#include <mutex>
#include <ranges>
#include <utility>

#include "wick/tensor/impl.h"

namespace wick {

struct Deferral {
  std::shared_ptr<const DeferredWork> unfinished() {
    const std::lock_guard lock(mutex);
    return work;
  }

  std::mutex mutex;
  /// It is null once it has run, which frees its operands.
  std::shared_ptr<const DeferredWork> work;
  std::atomic<bool> is_finished = false;
};

namespace {

thread_local Deferring* innermost_deferring = nullptr;

}  // namespace

Deferring::Deferring() : outer_(std::exchange(innermost_deferring, this)) {}

Deferring::~Deferring() { innermost_deferring = outer_; }

Tensor Deferring::defer(std::shared_ptr<const DeferredWork> work, const Shape& shape, const Shape& strides) {
  std::erase_if(deferred_, [](const std::weak_ptr<Storage>& weak) { return weak.expired(); });
  auto storage = std::make_shared<Storage>(Device::cpu(), 0);
  storage->deferral = std::make_shared<Deferral>();
  storage->deferral->work = std::move(work);
  deferred_.push_back(storage);
  return TensorImpl::wrap({.storage = std::move(storage), .shape = shape, .strides = strides});
}

void Deferring::finish() {
  // The latest goes first, since it may do the work of its operands without storing them.
  for (const auto& weak : deferred_ | std::views::reverse) {
    if (const std::shared_ptr<Storage> storage = weak.lock()) finish_deferred(*storage);
  }
}

std::shared_ptr<const DeferredWork> deferred_work(const Tensor& tensor) {
  const std::shared_ptr<Deferral>& deferral = impl(tensor).storage->deferral;
  return deferral ? deferral->unfinished() : nullptr;
}

void finish_deferred(Storage& storage) {
  if (!storage.deferral || storage.deferral->is_finished) return;
  auto& [mutex, work, is_finished] = *storage.deferral;
  // The operands are freed after the lock, since freeing one may call a user's deleter.
  std::shared_ptr<const DeferredWork> done;
  const std::lock_guard lock(mutex);
  if (is_finished) return;
  std::swap(storage.data, impl(work->run()).storage->data);
  done = std::move(work);
  is_finished = true;
}

void finish_readers_of(const Tensor& tensor) {
  for (const Deferring* scope = innermost_deferring; scope != nullptr; scope = scope->outer_) {
    for (const std::weak_ptr<Storage>& weak : scope->deferred_) {
      const std::shared_ptr<Storage> storage = weak.lock();
      const std::shared_ptr<const DeferredWork> work = storage ? storage->deferral->unfinished() : nullptr;
      if (work && work->reads(*impl(tensor).storage)) finish_deferred(*storage);
    }
  }
}

}  // namespace wick
