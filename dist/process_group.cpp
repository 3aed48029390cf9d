#include "wick/dist/process_group.h"

#include <exception>

#include "wick/base/live_error.h"
#include "wick/tensor/check.h"
#include "wick/tensor/cuda.h"

namespace wick::dist {

template <class Use>
auto ProcessGroup::with_store(const Use& use) {
  monitor_.throw_if_failed();
  try {
    return use();
  } catch (const Error& error) {
    fail("dist", "{}", monitor_.diagnose(error.what()));
  }
}

ProcessGroup::ProcessGroup(Rendezvous rendezvous, Seconds timeout)
    : rendezvous_(std::move(rendezvous)),
      timeout_(timeout),
      store_(rendezvous_.store, rendezvous_.prefix, timeout),
      exceptions_before_(std::uncaught_exceptions()),
      monitor_(rendezvous_, own_address(rendezvous_.placement, store_), timeout,
               [this](const std::string& cause) { abort(cause); }) {
  const Placement& place = rendezvous_.placement;
  post(fmt::format("liveness/{}", place.rank), monitor_.liveness());
  if (place.rank == 0) post("server", rendezvous_.server ? "rank 0" : "the launcher");
  monitor_.name_server(await("server", timeout_));
  monitor_.watch(await(fmt::format("liveness/{}", (place.rank + 1) % place.size), timeout_));
  store_barrier("init");
}

ProcessGroup::~ProcessGroup() {
  if (std::uncaught_exceptions() > exceptions_before_) pass_on_exception();
  monitor_.leave();
  for (Slot& slot : slots_) {
    if (!slot.backend) continue;
    try {
      slot.backend->submit({}, [] {}).wait();
      if (slot.device.is_cuda()) cuda::Stream::current(slot.device).synchronize();
    } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): nobody waits for this work any more.
    }
    std::unique_lock lock(slots_mutex_);
    const std::unique_ptr<Backend> backend = std::move(slot.backend);
    lock.unlock();
  }
}

Backend& ProcessGroup::backend(Device device) {
  Slot& slot = slots_.at(device.is_cuda() ? 1 : 0);
  if (slot.backend) return *slot.backend;

  // A library listens while it connects, so none starts before all ranks are ready.
  store_barrier(device.is_cuda() ? "nccl" : "gloo");
  const BackendSetup setup{rendezvous_.placement,
                           store_,
                           timeout_,
                           [this](const std::string& symptom) { return monitor_.diagnose(symptom); },
                           [this] { monitor_.throw_if_failed(); },
                           [this](const std::string& key) { return await(key, timeout_); }};
  try {
    std::unique_ptr<Backend> made = device.is_cuda() ? nccl_backend(setup, device) : gloo_backend(setup);
    const std::lock_guard lock(slots_mutex_);
    slot = {std::move(made), device};
  } catch (const std::exception& error) {
    monitor_.blame(fmt::format("rank {} has failed: {}", rendezvous_.placement.rank, error.what()));
    throw;
  }
  // A failure just now has found no backend to abort.
  monitor_.throw_if_failed();
  return *slot.backend;
}

std::string ProcessGroup::post(const std::string& key, const std::string& value) {
  return with_store([&] { return store_.set_once(key, value); });
}

std::string ProcessGroup::await(const std::string& key, std::optional<Seconds> limit) {
  constexpr Seconds step(0.1);
  for (Seconds waited(0); !limit || waited < *limit; waited += step) {
    if (auto value = with_store([&] { return store_.get(key, step); })) return *std::move(value);
  }
  fail("dist", "{}", monitor_.diagnose(fmt::format("it waited for the timeout of {} s", timeout_.count())));
}

void ProcessGroup::pass_on_exception() {
  monitor_.blame(fmt::format("rank {} has failed: {}", rendezvous_.placement.rank,
                             live_error().value_or("it threw an exception, which its own output shows")));
}

void ProcessGroup::store_barrier(const std::string& name) {
  const std::string all = "all at " + name;
  if (with_store([&] { return store_.add("at " + name, 1); }) == rendezvous_.placement.size) post(all, "yes");
  await(all, timeout_);
}

void ProcessGroup::abort(const std::string& cause) {
  const std::lock_guard lock(slots_mutex_);
  for (const Slot& slot : slots_) {
    if (slot.backend) slot.backend->abort(cause);
  }
}

}  // namespace wick::dist
