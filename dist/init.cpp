// Joining a job.
#include <algorithm>

#include "wick/dist/process_group.h"
#include "wick/tensor/backend.h"
#include "wick/tensor/check.h"
#include "wick/tensor/cuda.h"
#include "wick/tensor/generator.h"

namespace wick::dist {
namespace {

/// A longer wait would overflow the clocks.
constexpr double longest_timeout = 365 * 24 * 3600;

Device choose_device(DeviceChoice choice, const Placement& place) {
  if (choice == DeviceChoice::cpu) return {};
  const int gpus = cuda::device_count();
  if (gpus == 0 && choice == DeviceChoice::automatic) return {};
  require_available(Device::cuda(0));
  // A launcher may show each rank a GPU of its own. NCCL notices if it is the same one.
  if (gpus == 1) return Device::cuda(0);
  const int64_t ranks = std::max(place.local_size, place.local_rank + 1);
  if (ranks > gpus) {
    fail("dist::init",
         "this machine has {} ranks but {} GPUs: start one rank for each GPU, or choose the CPU", ranks,
         gpus);
  }
  return Device::cuda(static_cast<int>(place.local_rank));
}

/// Ranks on different kinds of device would wait for each other in different libraries.
void check_same_kind(ProcessGroup& group, const Placement& place, Device device) {
  const std::string kind = device.is_cuda() ? "a GPU" : "the CPU";
  const std::string first = group.post("device", fmt::format("rank {} is on {}", place.rank, kind));
  if (!first.ends_with(kind))
    fail("dist::init", "rank {} is on {}, but {}: give every rank a GPU, or choose the CPU", place.rank, kind,
         first);
}

/// Connecting takes every rank, so it cannot wait for the first call: that may be a send, which takes two.
void connect(ProcessGroup& group, const Placement& place, Device device) {
  try {
    group.backend(device);
  } catch (const Error& error) {
    if (device.is_cpu() || place.local_size <= cuda::device_count()) throw;
    fail("dist::init",
         "this machine has {} ranks, and this one sees 1 GPU: if they share it, start one rank for each GPU, "
         "or choose the CPU. {}",
         place.local_size, error.what());
  }
}

/// It goes through the store, so rank 0 never waits, and the ranks may make their loaders under
/// RankZeroFirst.
SeedExchange seed_exchange(std::weak_ptr<World::State> world, Seconds timeout) {
  return [world = std::move(world), timeout, calls = 0](uint64_t own) mutable -> std::optional<uint64_t> {
    const auto state = world.lock();
    if (!state) return std::nullopt;
    const std::string key = fmt::format("seed/{}", calls++);
    if (state->placement.rank == 0) return std::stoull(state->group->post(key, std::to_string(own)));
    try {
      return std::stoull(state->group->await(key, timeout));
    } catch (const Error& error) {
      fail("Loader", "rank 0's seed did not come: make a sharded loader on every rank, or give it a seed. {}",
           error.what());
    }
  };
}

}  // namespace

World init(const InitOptions& options) {
  if (!(options.timeout > 0))
    fail("dist::init", "timeout is {}, but expects seconds above 0", options.timeout);
  const Seconds timeout(std::min(options.timeout, longest_timeout));
  const auto state = std::make_shared<World::State>();
  if (const auto rendezvous = find_job(timeout)) {
    state->placement = rendezvous->placement;
    share_cores(state->placement);
    state->group = std::make_unique<ProcessGroup>(*rendezvous, timeout);
  }
  state->all_reduce = options.all_reduce;
  state->device = choose_device(options.device, state->placement);
  set_random_rank(state->placement.rank);
  if (state->group) {
    set_seed_exchange(seed_exchange(state, timeout));
    check_same_kind(*state->group, state->placement, state->device);
    connect(*state->group, state->placement, state->device);
  }
  return World::State::wrap(state);
}

}  // namespace wick::dist
