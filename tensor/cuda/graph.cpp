// Running work as a CUDA graph. It is recorded for each launch, so no launch has an argument of an earlier
// one.
#include <array>
#include <utility>

#include "wick/tensor/cuda/context.h"
#include "wick/tensor/cuda/memory.h"
#include "wick/tensor/cuda/runtime.h"
#include "wick/tensor/cuda/stream.h"
#include "wick/tensor/gpu.h"
#include "wick/tensor/rounded_copy.h"

namespace wick::cuda {
namespace {

struct Destroy {
  void operator()(cudaGraph_t recording) const { warn(cudaGraphDestroy(recording), "cudaGraphDestroy"); }
  /// A launch that is still running finishes first.
  void operator()(cudaGraphExec_t executable) const {
    borrow_context();
    warn(cudaGraphExecDestroy(executable), "cudaGraphExecDestroy");
  }
};

using Clusters = std::vector<std::array<unsigned, 3>>;

/// The shape of each node's thread block clusters, which the libraries' kernels use from sm_90 on.
Clusters clusters_of(cudaGraph_t recording, size_t node_count) {
  std::vector<cudaGraphNode_t> nodes(node_count);
  check(cudaGraphGetNodes(recording, nodes.data(), &node_count), "capture");
  Clusters clusters;
  for (cudaGraphNode_t node : nodes) {
    cudaGraphNodeType type{};
    check(cudaGraphNodeGetType(node, &type), "capture");
    cudaLaunchAttributeValue value{};
    // A card without clusters need not answer.
    if (type == cudaGraphNodeTypeKernel &&
        cudaGraphKernelNodeGetAttribute(node, cudaLaunchAttributeClusterDimension, &value) != cudaSuccess)
      cudaGetLastError();
    clusters.push_back({value.clusterDim.x, value.clusterDim.y, value.clusterDim.z});
  }
  return clusters;
}

/// The graphs of a step, kept from call to call. There is one, unless between_graphs() divides the step.
class Graphs {
 public:
  /// Updating costs far less than instantiating and leaves earlier launches alone, but needs a graph of the
  /// same form. The clusters are compared here, since an update may accept new ones and keep the old.
  cudaGraphExec_t load(size_t number, cudaGraph_t recording, Clusters clusters) {
    if (number >= kept_.size()) kept_.resize(number + 1);
    Kept& kept = kept_[number];
    if (kept.executable && kept.clusters == clusters) {
      cudaGraphExecUpdateResultInfo reason{};
      const cudaError_t status = cudaGraphExecUpdate(kept.executable.get(), recording, &reason);
      if (status != cudaErrorGraphExecUpdateFailure) {
        check(status, "capture");
        return kept.executable.get();
      }
      cudaGetLastError();
    }
    cudaGraphExec_t executable = nullptr;
    check(cudaGraphInstantiate(&executable, recording, 0), "capture");
    kept.executable.reset(executable);
    kept.clusters = std::move(clusters);
    return executable;
  }

 private:
  struct Kept {
    std::unique_ptr<CUgraphExec_st, Destroy> executable;
    Clusters clusters;
  };
  std::vector<Kept> kept_;
};

/// One call of a step. Its thread holds capture_mutex().
class Recorder {
 public:
  Recorder(Graphs& graphs, Device device)
      : graphs_(graphs), launcher_(Stream::current(device)), origin_(capture_stream(device)) {}

  void run(const std::function<void()>& body) {
    const StreamGuard guard(origin_);
    current = this;
    follow_with(
        [&] {
          begin();
          body();
        },
        &Recorder::launch);
  }

  void interrupt(const std::function<void()>& action) {
    follow_with(
        [&] {
          launch();
          const StreamGuard guard(launcher_);
          action();
        },
        &Recorder::begin);
  }

  /// It is valid while capturing_graph() is not 0.
  static inline Recorder* current = nullptr;

 private:
  /// Calls `next` even if `first` throws. The first error is the one rethrown, since it is the cause. After
  /// any error, recorded work may have been lost.
  void follow_with(const std::function<void()>& first, void (Recorder::*next)()) {
    std::exception_ptr error;
    try {
      first();
    } catch (...) {
      outdate_rounded_copies();
      error = std::current_exception();
    }
    try {
      (this->*next)();
    } catch (...) {
      outdate_rounded_copies();
      if (!error) throw;
    }
    if (error) std::rethrow_exception(error);
  }

  void begin() {
    scope_ = std::make_unique<CaptureScope>(launcher_);
    capturing_graph() = number_;
    select(origin_.device());
    // In the global mode, an allocation on a loader's thread would break the capture.
    check(cudaStreamBeginCapture(raw(origin_), cudaStreamCaptureModeThreadLocal), "capture");
    for (const Stream& fork : forks_) fork.wait_stream(origin_);
  }

  void launch() {
    const std::unique_ptr<CaptureScope> scope = std::move(scope_);
    capturing_graph() = 0;
    follow_with([&] { join(); }, &Recorder::end);
    size_t nodes = 0;
    check(cudaGraphGetNodes(recording_.get(), nullptr, &nodes), "capture");
    if (nodes == 0) return;
    const StreamGuard guard(launcher_);
    const Queue queue("graph launch", launcher_.device());
    cudaGraphExec_t executable =
        graphs_.load(launches_++, recording_.get(), clusters_of(recording_.get(), nodes));
    check(cudaGraphLaunch(executable, queue.stream()), "graph launch");
    // What a side stream gets from now on must still follow the work that was recorded on it.
    for (const Stream& fork : forks_) fork.wait_stream(launcher_);
  }

  void join() {
    select(origin_.device());
    forks_ = forked_streams(origin_.device());
    for (const Stream& fork : forks_) origin_.wait_stream(fork);
  }

  void end() {
    cudaGraph_t recording = nullptr;
    check(cudaStreamEndCapture(raw(origin_), &recording), "capture");
    recording_.reset(recording);
  }

  static cudaStream_t raw(const Stream& stream) { return static_cast<cudaStream_t>(stream.handle()); }

  static inline int64_t calls = 0;

  Graphs& graphs_;
  Stream launcher_;
  Stream origin_;
  int64_t number_ = ++calls;
  size_t launches_ = 0;
  /// The side streams of the last recording, which go on in the next.
  std::vector<Stream> forks_;
  std::unique_ptr<CaptureScope> scope_;
  std::unique_ptr<CUgraph_st, Destroy> recording_;
};

}  // namespace

GraphRunner graph_runner(Device device) {
  return [device, graphs = std::shared_ptr<Graphs>()](const std::function<void()>& body) mutable {
    const std::lock_guard lock(capture_mutex());
    if (!graphs) {
      // A graph cannot use the blocks that plain runs have cached, so they make room for its own.
      device_allocator(device).cache().empty_cache();
      graphs = std::make_shared<Graphs>();
    }
    // A loader's workers may make all their requests during captures, when nothing is reclaimed.
    reclaim_everywhere();
    Recorder(*graphs, device).run(body);
  };
}

void between_graphs(const std::function<void()>& action) {
  if (!is_recording_graph()) return action();
  Recorder::current->interrupt(action);
}

bool is_recording_graph() { return capturing_graph() != 0; }

}  // namespace wick::cuda
