#include "tests/cuda_emulator/runtime/queue.h"

#include <algorithm>

#include "tests/cuda_emulator/runtime/capture.h"
#include "tests/cuda_emulator/state.h"

namespace emulator {
namespace {

struct Queues {
  Handles<cudaStream_t, Stream> created;
  std::map<int, std::shared_ptr<Stream>> defaults;
  std::vector<std::shared_ptr<Stream>> busy;  ///< The streams with pending steps, the latest to start last.
  uint64_t steps = 0;
};

Queues& queues() { return global<Queues>(); }

bool run_first_step(Stream& stream) {
  const std::shared_ptr<Step> step = stream.pending.front();
  if (step->run && !step->run()) return false;
  step->done = true;
  step->run = nullptr;
  step->waits.clear();
  stream.pending.pop_front();
  if (stream.pending.empty()) std::erase(queues().busy, step->stream);
  apply_postponed_poison(oldest_pending_step());
  return true;
}

/// False if no stream can go on.
bool run_random_step() {
  std::vector<Stream*> runnable;
  for (const auto& stream : queues().busy) {
    if (std::ranges::all_of(stream->pending.front()->waits, &Step::done)) runnable.push_back(stream.get());
  }
  while (!runnable.empty()) {
    const auto choice = std::next(runnable.begin(), static_cast<ptrdiff_t>(random_below(runnable.size())));
    if (run_first_step(**choice)) return true;
    runnable.erase(choice);
  }
  return false;
}

/// Runs `step` and what it depends on, as far as that needs no waiting for another process.
bool advance(const std::shared_ptr<Step>& step) {
  while (!step->done) {
    if (state().settings.streams == StreamOrder::seeded) {
      if (!run_random_step()) return false;
    } else if (!std::ranges::all_of(step->stream->pending.front()->waits, advance) ||
               !run_first_step(*step->stream)) {
      return false;
    }
  }
  return true;
}

}  // namespace

bool execute(const Work& work) {
  if (!faulted() && work.is_ready && !work.is_ready()) return false;
  for (const auto& allocation : work.memory) {
    if (allocation->freed) {
      raise_fault(cudaErrorIllegalAddress,
                  fmt::format("{} uses {} bytes that were freed", work.name, allocation->data.size()));
    }
  }
  if (faulted()) return true;
  open_allocations(work.memory);
  work.run();
  close_allocations(work.name);
  return true;
}

cudaStream_t create_stream(bool blocking) {
  return queues().created.add(std::make_shared<Stream>(Stream{current_device(), blocking}));
}

void destroy_stream(cudaStream_t handle) {
  check_not_capturing(*queues().created.at(handle), "destroying a stream");
  queues().created.remove(handle);
}

std::shared_ptr<Stream> find_stream(cudaStream_t handle) {
  if (handle != nullptr && handle != cudaStreamLegacy) return queues().created.at(handle);
  check_default_stream_is_usable();
  std::shared_ptr<Stream>& stream = queues().defaults[current_device()];
  if (!stream) stream = std::make_shared<Stream>(Stream{.device = current_device(), .is_default = true});
  return stream;
}

std::shared_ptr<Stream> find_launch_stream(cudaStream_t handle) {
  std::shared_ptr<Stream> stream = find_stream(handle);
  if (stream->device != current_device()) {
    refuse(cudaErrorInvalidResourceHandle, "the stream is on device {}, but the current device is {}",
           stream->device, current_device());
  }
  return stream;
}

std::shared_ptr<Step> push_step(const std::shared_ptr<Stream>& stream, std::function<bool()> run,
                                int64_t nanoseconds, std::vector<std::shared_ptr<Step>> waits) {
  const Settings& settings = state().settings;
  for (const auto& awaited : waits) stream->clock = std::max(stream->clock, awaited->finish_time);
  stream->clock += nanoseconds;
  for (const auto& other : queues().busy) {
    const bool ordered = other->is_default != stream->is_default && other->blocking && stream->blocking;
    if (ordered && other->device == stream->device) waits.push_back(other->pending.back());
  }
  if (settings.plan_only) run = nullptr;
  auto step =
      std::make_shared<Step>(Step{queues().steps++, stream, std::move(waits), std::move(run), stream->clock});
  if (stream->pending.empty()) queues().busy.push_back(stream);
  stream->pending.push_back(step);

  if (settings.streams == StreamOrder::early) advance(step);
  if (settings.streams == StreamOrder::seeded && random_below(4) == 0) {
    for (uint64_t count = random_below(8); count > 0 && !queues().busy.empty(); --count) run_random_step();
  }
  return step;
}

void submit(const std::shared_ptr<Stream>& stream, Work work) {
  if (stream->capture) return capture_work(*stream, std::move(work));
  ++state().counters.work_outside_graphs;
  const int64_t nanoseconds = work.nanoseconds();
  push_step(stream, [work = std::move(work)] { return execute(work); }, nanoseconds);
}

void finish(const std::shared_ptr<Step>& step) {
  if (advance(step)) return;
  ++state().counters.waits_for_peers;
  ++state().blocked_calls;
  while (!advance(step)) let_others_in();
  --state().blocked_calls;
}

void finish_device(int device) {
  std::vector<std::shared_ptr<Step>> last_steps;
  for (const auto& stream : queues().busy) {
    if (device == every_device || stream->device == device) last_steps.push_back(stream->pending.back());
  }
  // The newest first, so that a consumer which forgot to wait overtakes its producer.
  std::ranges::sort(last_steps, std::greater(), &Step::number);
  for (const auto& step : last_steps) finish(step);
}

bool poll(const std::shared_ptr<Step>& step) {
  if (std::exchange(step->polled, true)) advance(step);
  return step->done;
}

uint64_t steps_queued() { return queues().steps; }

uint64_t oldest_pending_step() {
  uint64_t oldest = steps_queued();
  for (const auto& stream : queues().busy) oldest = std::min(oldest, stream->pending.front()->number);
  return oldest;
}

}  // namespace emulator
