#include "tests/cuda_emulator/runtime/capture.h"

#include <algorithm>

#include "tests/cuda_emulator/log.h"
#include "tests/cuda_emulator/state.h"

namespace emulator {
namespace {

/// An update points it at another graph, and the launches so far keep theirs.
struct Executable {
  std::shared_ptr<const Graph> graph;
};

struct Graphs {
  std::vector<std::shared_ptr<Capture>> captures;
  Handles<cudaGraph_t, const Graph, cudaErrorInvalidValue> recorded;
  Handles<cudaGraphExec_t, Executable, cudaErrorInvalidValue> instantiated;
};

Graphs& graphs() { return global<Graphs>(); }

thread_local cudaStreamCaptureMode thread_mode = cudaStreamCaptureModeGlobal;

[[noreturn]] void forbid(Capture& capture, const char* action) {
  break_capture(capture, cudaErrorStreamCaptureUnsupported, fmt::format("{} during capture", action));
}

/// Runs the nodes in an order that their dependencies allow. The late schedule takes the newest that can run.
class Replay {
 public:
  explicit Replay(std::shared_ptr<const Graph> graph)
      : graph_(std::move(graph)), children_(graph_->nodes.size()), unmet_(graph_->nodes.size()) {
    for (size_t node = 0; node < unmet_.size(); ++node) {
      for (const size_t parent : graph_->nodes[node].parents) children_[parent].push_back(node);
      unmet_[node] = graph_->nodes[node].parents.size();
      if (unmet_[node] == 0) runnable_.insert(node);
    }
  }

  /// False if the rest must wait for another process.
  bool operator()() {
    for (const Range block : graph_->blocks) lift_poison(block);
    const StreamOrder order = state().settings.streams;
    std::set<size_t> not_ready;
    while (!runnable_.empty()) {
      auto choice = order == StreamOrder::late ? std::prev(runnable_.end()) : runnable_.begin();
      if (order == StreamOrder::seeded) std::advance(choice, random_below(runnable_.size()));
      const size_t node = runnable_.extract(choice).value();
      if (!execute(graph_->nodes[node].work)) {
        not_ready.insert(node);
        continue;
      }
      for (const size_t child : children_[node]) {
        if (--unmet_[child] == 0) runnable_.insert(child);
      }
    }
    runnable_ = std::move(not_ready);
    return runnable_.empty();
  }

 private:
  std::shared_ptr<const Graph> graph_;
  std::vector<std::vector<size_t>> children_;
  std::vector<size_t> unmet_;
  std::set<size_t> runnable_;
};

/// Whether every node comes before the next work of `origin`.
bool all_joined(const Graph& graph, const Stream& origin) {
  std::set<size_t> joined = origin.captured_tips;
  for (const Graph::Node& node : graph.nodes) joined.insert(node.parents.begin(), node.parents.end());
  return joined.size() == graph.nodes.size();
}

/// The limits that cuda_runtime_api.h states for cudaGraphExecUpdate. Nodes are paired in order.
cudaGraphExecUpdateResult judge_update(const Graph& from, const Graph& to) {
  if (!std::ranges::equal(from.nodes, to.nodes, {}, &Graph::Node::parents, &Graph::Node::parents))
    return cudaGraphExecUpdateErrorTopologyChanged;
  for (size_t i = 0; i < from.nodes.size(); ++i) {
    const Work& before = from.nodes[i].work;
    const Work& after = to.nodes[i].work;
    if (before.type != after.type) return cudaGraphExecUpdateErrorNodeTypeChanged;
    if (before.type != cudaGraphNodeTypeKernel &&
        !std::ranges::equal(before.memory, after.memory, {}, &Allocation::owner, &Allocation::owner))
      return cudaGraphExecUpdateErrorParametersChanged;
  }
  return from.device == to.device ? cudaGraphExecUpdateSuccess
                                  : cudaGraphExecUpdateErrorUnsupportedFunctionChange;
}

}  // namespace

void capture_work(Stream& stream, Work work) {
  Capture& capture = *stream.capture;
  if (!capture.failure.empty()) refuse(cudaErrorStreamCaptureInvalidated, "{}", capture.failure);
  capture.graph.nodes.push_back(
      {std::move(work), {stream.captured_tips.begin(), stream.captured_tips.end()}});
  stream.captured_tips = {capture.graph.nodes.size() - 1};
}

void note_block_in_captures(Range block) {
  for (const auto& capture : graphs().captures) capture->graph.blocks.push_back(block);
}

void break_capture(Capture& capture, cudaError_t status, const std::string& reason) {
  if (capture.failure.empty()) capture.failure = reason;
  refuse(status, "{}", reason);
}

void check_not_capturing(const Stream& stream, const char* action) {
  if (stream.capture) forbid(*stream.capture, action);
}

void check_device_not_capturing(const char* action) {
  for (const auto& capture : graphs().captures) {
    for (const auto& stream : capture->streams) {
      if (stream->device == current_device()) forbid(*capture, action);
    }
  }
}

void check_capture_modes(const char* action) {
  if (thread_mode == cudaStreamCaptureModeRelaxed) return;
  for (const auto& capture : graphs().captures) {
    const bool own = capture->thread == std::this_thread::get_id();
    const bool both_global = thread_mode == cudaStreamCaptureModeGlobal && capture->mode == thread_mode;
    if (own ? capture->mode != cudaStreamCaptureModeRelaxed : both_global) forbid(*capture, action);
  }
}

void check_default_stream_is_usable() {
  for (const auto& capture : graphs().captures) {
    for (const auto& stream : capture->streams) {
      if (stream->blocking && stream->device == current_device()) {
        break_capture(*capture, cudaErrorStreamCaptureImplicit,
                      "using the default stream during the capture of a blocking stream");
      }
    }
  }
}

}  // namespace emulator

using namespace emulator;

cudaError_t cudaThreadExchangeStreamCaptureMode(cudaStreamCaptureMode* mode) {
  return query_call(__func__, [&] { std::swap(*mode, thread_mode); });
}

cudaError_t cudaStreamBeginCapture(cudaStream_t stream, cudaStreamCaptureMode mode) {
  return runtime_call(__func__, [&] {
    const auto origin = find_stream(stream);
    if (origin->is_default)
      refuse(cudaErrorStreamCaptureUnsupported, "the default stream cannot be captured");
    if (origin->capture) refuse(cudaErrorIllegalState, "the stream is capturing already");
    origin->capture = std::make_shared<Capture>();
    origin->capture->streams = {origin};
    origin->capture->graph.device = origin->device;
    origin->capture->mode = mode;
    origin->capture->thread = std::this_thread::get_id();
    graphs().captures.push_back(origin->capture);
    log_event("capture");
  });
}

cudaError_t cudaStreamEndCapture(cudaStream_t stream, cudaGraph_t* pGraph) {
  *pGraph = nullptr;
  return query_call(__func__, [&] {
    const auto origin = find_stream(stream);
    const std::shared_ptr<Capture> capture = origin->capture;
    if (!capture) refuse(cudaErrorIllegalState, "the stream is not capturing");
    if (origin != capture->streams.front()) {
      break_capture(*capture, cudaErrorStreamCaptureUnmatched, "ending a capture on a stream that joined it");
    }
    if (capture->mode != cudaStreamCaptureModeRelaxed && capture->thread != std::this_thread::get_id()) {
      break_capture(*capture, cudaErrorStreamCaptureWrongThread, "ending another thread's capture");
    }

    const auto graph = std::make_shared<const Graph>(std::move(capture->graph));
    const bool joined = all_joined(*graph, *origin);
    for (const auto& member : std::exchange(capture->streams, {})) {
      member->capture = nullptr;
      member->captured_tips.clear();
    }
    capture->ended = true;
    std::erase(graphs().captures, capture);

    check_no_fault();
    if (!capture->failure.empty()) refuse(cudaErrorStreamCaptureInvalidated, "{}", capture->failure);
    if (!joined) refuse(cudaErrorStreamCaptureUnjoined, "a side stream's work was never waited for");
    *pGraph = graphs().recorded.add(graph);
  });
}

cudaError_t cudaStreamIsCapturing(cudaStream_t stream, cudaStreamCaptureStatus* pCaptureStatus) {
  return runtime_call(__func__, [&] {
    const std::shared_ptr<Capture> capture = find_stream(stream)->capture;
    *pCaptureStatus = !capture                   ? cudaStreamCaptureStatusNone
                      : capture->failure.empty() ? cudaStreamCaptureStatusActive
                                                 : cudaStreamCaptureStatusInvalidated;
  });
}

cudaError_t cudaGraphGetNodes(cudaGraph_t graph, cudaGraphNode_t* nodes, size_t* numNodes) {
  return runtime_call(__func__, [&] {
    const std::vector<Graph::Node>& all = graphs().recorded.at(graph)->nodes;
    *numNodes = nodes == nullptr ? all.size() : std::min(*numNodes, all.size());
    for (size_t i = 0; nodes != nullptr && i < *numNodes; ++i)
      nodes[i] = reinterpret_cast<cudaGraphNode_t>(const_cast<Work*>(&all[i].work));
  });
}

cudaError_t cudaGraphNodeGetType(cudaGraphNode_t node, cudaGraphNodeType* pType) {
  return runtime_call(__func__, [&] { *pType = reinterpret_cast<const Work*>(node)->type; });
}

cudaError_t cudaGraphKernelNodeGetAttribute(cudaGraphNode_t hNode, cudaKernelNodeAttrID attr,
                                            cudaKernelNodeAttrValue* value_out) {
  return runtime_call(__func__, [&] {
    const Work& work = *reinterpret_cast<const Work*>(hNode);
    if (work.type != cudaGraphNodeTypeKernel) refuse(cudaErrorInvalidValue, "the node is no kernel");
    if (attr != cudaLaunchAttributeClusterDimension)
      refuse(cudaErrorNotSupported, "only clusters are emulated");
    const unsigned other_sides = std::min(work.cluster, 1U);
    value_out->clusterDim = {work.cluster, other_sides, other_sides};
  });
}

cudaError_t cudaGraphInstantiate(cudaGraphExec_t* pGraphExec, cudaGraph_t graph, unsigned long long flags) {
  return runtime_call(__func__, [&] {
    if (flags != 0) refuse(cudaErrorNotSupported, "flags are not emulated");
    *pGraphExec =
        graphs().instantiated.add(std::make_shared<Executable>(Executable{graphs().recorded.at(graph)}));
    ++state().counters.graph_instantiations;
  });
}

cudaError_t cudaGraphExecUpdate(cudaGraphExec_t hGraphExec, cudaGraph_t hGraph,
                                cudaGraphExecUpdateResultInfo* resultInfo) {
  *resultInfo = {};
  resultInfo->result = cudaGraphExecUpdateError;
  return runtime_call(__func__, [&] {
    const auto executable = graphs().instantiated.at(hGraphExec);
    const auto graph = graphs().recorded.at(hGraph);
    resultInfo->result = judge_update(*executable->graph, *graph);
    if (resultInfo->result != cudaGraphExecUpdateSuccess)
      refuse(cudaErrorGraphExecUpdateFailure, "the graph has another form");
    const auto cluster_of = [](const Graph::Node& node) { return node.work.cluster; };
    if (!std::ranges::equal(executable->graph->nodes, graph->nodes, {}, cluster_of, cluster_of))
      raise_fault(cudaErrorLaunchFailure, "an updated kernel would run in the clusters of the one before");
    executable->graph = graph;
  });
}

cudaError_t cudaGraphLaunch(cudaGraphExec_t graphExec, cudaStream_t stream) {
  return runtime_call(__func__, [&] {
    const auto graph = graphs().instantiated.at(graphExec)->graph;
    const auto queue = find_stream(stream);
    check_not_capturing(*queue, "launching a graph");
    int64_t nanoseconds = 0;
    // Branches run side by side. A node comes after its parents in the list.
    std::vector<int64_t> ends;
    for (const Graph::Node& node : graph->nodes) {
      int64_t start = 0;
      for (const size_t parent : node.parents) start = std::max(start, ends[parent]);
      nanoseconds = std::max(nanoseconds, ends.emplace_back(start + node.work.nanoseconds()));
    }
    ++state().counters.graph_launches;
    log_event("graph", "", {std::ssize(graph->nodes)});
    push_step(queue, Replay(graph), nanoseconds);
  });
}

cudaError_t cudaGraphDestroy(cudaGraph_t graph) {
  return runtime_call(__func__, [&] { graphs().recorded.remove(graph); });
}

cudaError_t cudaGraphExecDestroy(cudaGraphExec_t graphExec) {
  return runtime_call(__func__, [&] { graphs().instantiated.remove(graphExec); });
}
