#include "wick/dist/process_group.h"

#include <exception>

#include "wick/base/live_error.h"
#include "wick/tensor/check.h"
#include "wick/tensor/cuda.h"

namespace wick::dist {

template <class Use>
auto Job::with_store(const Use& use) {
  monitor_.throw_if_failed();
  try {
    return use();
  } catch (const Error& error) {
    fail("dist", "{}", monitor_.diagnose(error.what()));
  }
}

Job::Job(Rendezvous rendezvous, Seconds timeout)
    : rendezvous_(std::move(rendezvous)),
      timeout_(timeout),
      store_(rendezvous_.store, rendezvous_.prefix, timeout),
      exceptions_before_(std::uncaught_exceptions()),
      monitor_(rendezvous_, own_address(rendezvous_.placement, store_), timeout,
               [this](const std::string& cause) { abort(cause); }) {
  const Placement& place = rendezvous_.placement;
  post(fmt::format("lifeline/{}", place.rank), monitor_.lifeline());
  if (place.rank == 0) post("server", rendezvous_.server ? "rank 0" : "the launcher");
  monitor_.name_server(await("server", timeout_));
  monitor_.watch(await(fmt::format("lifeline/{}", (place.rank + 1) % place.size), timeout_));
  meet("init");
}

Job::~Job() {
  if (std::uncaught_exceptions() > exceptions_before_) pass_on_exception();
  monitor_.leave();
  for (Slot& slot : slots_) {
    if (!slot.engine) continue;
    try {
      slot.engine->submit({}, [] {}).wait();
      if (slot.device.is_cuda()) cuda::Stream::current(slot.device).synchronize();
    } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): nobody waits for this work any more.
    }
    std::unique_lock lock(slots_mutex_);
    const std::unique_ptr<Engine> engine = std::move(slot.engine);
    lock.unlock();
  }
}

Engine& Job::engine(Device device) {
  Slot& slot = slots_.at(device.is_cuda() ? 1 : 0);
  if (slot.engine) return *slot.engine;

  // A library listens while it connects, so none starts before all ranks are ready.
  meet(device.is_cuda() ? "nccl" : "gloo");
  const EngineSetup setup{rendezvous_.placement,
                          store_,
                          timeout_,
                          [this](const std::string& symptom) { return monitor_.diagnose(symptom); },
                          [this] { monitor_.throw_if_failed(); },
                          [this](const std::string& key) { return await(key, timeout_); }};
  try {
    std::unique_ptr<Engine> made = device.is_cuda() ? nccl_engine(setup, device) : gloo_engine(setup);
    const std::lock_guard lock(slots_mutex_);
    slot = {std::move(made), device};
  } catch (const std::exception& error) {
    monitor_.blame(fmt::format("rank {} has failed: {}", rendezvous_.placement.rank, error.what()));
    throw;
  }
  // A failure just now has found no engine to abort.
  monitor_.throw_if_failed();
  return *slot.engine;
}

std::string Job::post(const std::string& key, const std::string& value) {
  return with_store([&] { return store_.set_once(key, value); });
}

std::string Job::await(const std::string& key, std::optional<Seconds> limit) {
  constexpr Seconds step(0.1);
  for (Seconds waited(0); !limit || waited < *limit; waited += step) {
    if (auto value = with_store([&] { return store_.get(key, step); })) return *std::move(value);
  }
  fail("dist", "{}", monitor_.diagnose(fmt::format("it waited for the timeout of {} s", timeout_.count())));
}

void Job::pass_on_exception() {
  monitor_.blame(fmt::format("rank {} has failed: {}", rendezvous_.placement.rank,
                             live_error().value_or("it threw an exception, which its own output shows")));
}

void Job::meet(const std::string& name) {
  const std::string all = "all at " + name;
  if (with_store([&] { return store_.add("at " + name, 1); }) == rendezvous_.placement.size) post(all, "yes");
  await(all, timeout_);
}

void Job::abort(const std::string& cause) {
  const std::lock_guard lock(slots_mutex_);
  for (const Slot& slot : slots_) {
    if (slot.engine) slot.engine->abort(cause);
  }
}

}  // namespace wick::dist
