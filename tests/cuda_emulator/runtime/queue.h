// Streams as queues of steps, and the schedules that decide when those run.
#pragma once

#include <cuda_runtime_api.h>

#include <cstdint>
#include <deque>
#include <functional>
#include <memory>
#include <set>
#include <string>
#include <vector>

#include "tests/cuda_emulator/runtime/allocation.h"

namespace emulator {

/// A kernel, a copy or a library call.
struct Work {
  std::string name;
  Allocations memory = {};  ///< Opened while it runs, and must still be allocated then.
  int64_t effort = 0;       ///< Threads, bytes or multiplications: what event timings grow with.
  std::function<void()> run = {};
  /// For work that must wait for another process. It never blocks.
  std::function<bool()> is_ready = {};
  /// What it is in a graph. A library call counts as a kernel.
  cudaGraphNodeType type = cudaGraphNodeTypeKernel;
  /// The blocks in each of its clusters, or 0 without any.
  unsigned cluster = 0;

  int64_t nanoseconds() const { return 2000 + effort / 100; }
};

/// Runs `work` now, or drops it after a sticky error. False if it is not ready.
bool execute(const Work& work);

struct Capture;
struct Stream;

/// An entry of a stream's queue: work, a graph, or only a place that an event marks or waits at.
struct Step {
  uint64_t number = 0;
  std::shared_ptr<Stream> stream;
  std::vector<std::shared_ptr<Step>> waits;
  /// False if it must be called again, when another process has done its part.
  std::function<bool()> run;
  int64_t finish_time = 0;
  bool done = false;
  bool polled = false;
};

struct Stream {
  int device = 0;
  bool blocking = true;  ///< Whether it is ordered with its device's default stream.
  bool is_default = false;
  std::deque<std::shared_ptr<Step>> pending = {};
  int64_t clock = 0;
  std::shared_ptr<Capture> capture = {};
  std::set<size_t> captured_tips = {};  ///< The nodes of `capture` that its next work depends on directly.
};

cudaStream_t create_stream(bool blocking);
void destroy_stream(cudaStream_t handle);
/// A null handle is the current device's default stream.
std::shared_ptr<Stream> find_stream(cudaStream_t handle);
/// The same for a kernel or library call, whose stream must be on the current device.
std::shared_ptr<Stream> find_launch_stream(cudaStream_t handle);

/// Adds a step to a stream that is not capturing. The schedule may run it at once.
std::shared_ptr<Step> push_step(const std::shared_ptr<Stream>& stream, std::function<bool()> run = {},
                                int64_t nanoseconds = 0, std::vector<std::shared_ptr<Step>> waits = {});
/// Queues `work`, or records it if the stream is capturing.
void submit(const std::shared_ptr<Stream>& stream, Work work);

/// While it waits for another process, other threads may call NCCL, but not the runtime.
void finish(const std::shared_ptr<Step>& step);
constexpr int every_device = -1;
void finish_device(int device);
/// Whether `step` is done. Asking twice runs it as far as other processes allow, so that a polling loop ends
/// under every schedule.
bool poll(const std::shared_ptr<Step>& step);

uint64_t steps_queued();
/// The number of the oldest step that has not run, or steps_queued() if all have.
uint64_t oldest_pending_step();

}  // namespace emulator
