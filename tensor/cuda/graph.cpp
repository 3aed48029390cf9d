// Recording work as a CUDA graph.
#include <atomic>

#include "wick/tensor/cuda/collective_hooks.h"
#include "wick/tensor/cuda/context.h"
#include "wick/tensor/cuda/memory.h"
#include "wick/tensor/cuda/runtime.h"
#include "wick/tensor/gpu.h"

namespace wick::cuda {
namespace {

class Graph {
 public:
  explicit Graph(Device device) : device_(device) { cache().hold_graph(number_, true); }

  ~Graph() {
    borrow_context();
    // A launch that is still running finishes first, and so does the memory that it uses.
    if (executable_ != nullptr) warn(cudaGraphExecDestroy(executable_), "cudaGraphExecDestroy");
    if (recording_ != nullptr) warn(cudaGraphDestroy(recording_), "cudaGraphDestroy");
    cache().hold_graph(number_, false);
  }

  Graph(const Graph&) = delete;
  Graph& operator=(const Graph&) = delete;

  void record(const std::function<void()>& body) {
    // The graph cannot use the blocks that plain runs have cached, so they make room for its own.
    cache().empty_cache();
    {
      const StreamGuard guard(capture_stream(device_));
      const Queue queue("capture", device_);
      const CaptureScope scope(number_);
      // In the global mode, an allocation on a loader's thread would break the capture.
      check(cudaStreamBeginCapture(queue.stream(), cudaStreamCaptureModeThreadLocal), "capture");
      try {
        body();
      } catch (...) {
        // The step's own error says more than this call's.
        if (cudaStreamEndCapture(queue.stream(), &recording_) != cudaSuccess) cudaGetLastError();
        throw;
      }
      check(cudaStreamEndCapture(queue.stream(), &recording_), "capture");
    }
    select(device_);
    check(cudaGraphInstantiate(&executable_, recording_, 0), "capture");
  }

  void launch() const { launch_(); }

  void wrap(ReplayWrapper wrapper) {
    launch_ = [wrapper = std::move(wrapper), inner = std::move(launch_)] { wrapper(inner); };
  }

 private:
  CachingAllocator& cache() const { return device_allocator(device_).cache(); }

  static inline std::atomic<int64_t> count = 0;
  int64_t number_ = ++count;
  Device device_;
  cudaGraph_t recording_ = nullptr;
  cudaGraphExec_t executable_ = nullptr;
  std::function<void()> launch_ = [this] {
    const Queue queue("replay", device_);
    check(cudaGraphLaunch(executable_, queue.stream()), "replay");
  };
};

/// Valid for the thread that is capturing.
Graph* latest_graph = nullptr;

}  // namespace

std::function<void()> record_graph(Device device, const std::function<void()>& body) {
  // A device has one stream for captures.
  static std::mutex one_at_a_time;
  const std::lock_guard lock(one_at_a_time);
  const auto graph = std::make_shared<Graph>(device);
  latest_graph = graph.get();
  graph->record(body);
  return [graph] { graph->launch(); };
}

void wrap_replays(ReplayWrapper wrapper) { latest_graph->wrap(std::move(wrapper)); }

bool is_recording_graph() { return capturing_graph() != 0; }

}  // namespace wick::cuda
