#include "wick/nn/inference.h"

#include <atomic>
#include <mutex>
#include <utility>

#include "wick/nn/dry_run.h"
#include "wick/nn/repr.h"
#include "wick/ops/filter_cache.h"
#include "wick/ops/inference.h"
#include "wick/ops/trail.h"
#include "wick/tensor/capture.h"
#include "wick/tensor/check.h"
#include "wick/tensor/gpu.h"
#include "wick/tensor/grad_mode.h"
#include "wick/tensor/modes.h"

namespace wick::nn {
namespace {

thread_local bool skips_init = false;

}  // namespace

struct InferenceModel::State {
  explicit State(Layer& layer) : model(layer) {}

  /// It walks the layers only if some mode has changed since they last passed.
  void check_modes(std::string_view op) {
    const uint64_t modes = modes_fingerprint();
    if (modes == passed_modes) return;
    for (const auto& [path, layer] : model.named_modules()) {
      if (!layer.is_training()) continue;
      fail(op, "the {}{} is in training mode again: call eval() on it", repr::type_name(layer),
           path.empty() ? "" : " at " + path);
    }
    passed_modes = modes;
  }

  Tensor on_cpu(const Tensor& x) {
    const inference::Trail trail(last_trail);
    inference::Scope scope(filters);
    Tensor y;
    try {
      y = model(x);
    } catch (...) {
      // What the model kept must not wait on operands that its caller may now change.
      scope.finish();
      throw;
    }
    scope.finish();
    return y;
  }

  Tensor on_gpu(const Tensor& x) {
    const std::lock_guard lock(graph_mutex);
    if (!fits_a_graph) return model(x);
    bool is_recording = false;
    try {
      return graph.run({x}, [&](const std::vector<Tensor>&) {
        is_recording = cuda::is_recording_graph();
        return model(x);
      });
    } catch (const Error&) {
      if (!is_recording) throw;
    }
    // If this succeeds, the model reads values from the GPU or uploads them, which no graph can hold.
    Tensor y = model(x);
    fits_a_graph = false;
    return y;
  }

  Layer& model;
  std::atomic<uint64_t> passed_modes = ~modes_fingerprint();
  inference::FilterCache filters;
  inference::Trail::Last last_trail;
  std::mutex graph_mutex;
  wick::detail::StepRunner graph;
  bool fits_a_graph = true;
};

Tensor InferenceModel::operator()(const Tensor& x) const {
  constexpr std::string_view name = "optimize_for_inference";
  check_defined(name, {"input", x});
  // A record or an export must see plain ops, each computed as it is called.
  if (is_dry_run()) return state_->model(x);
  state_->check_modes(name);
  const NoGrad no_grad;
  return x.device().is_cpu() ? state_->on_cpu(x) : state_->on_gpu(x);
}

InferenceModel optimize_for_inference(Layer& model) {
  model.eval();
  return InferenceModel(std::make_shared<InferenceModel::State>(model));
}

SkipInit::SkipInit() : was_active_(std::exchange(skips_init, true)) {}

SkipInit::~SkipInit() { skips_init = was_active_; }

bool SkipInit::is_active() { return skips_init; }

}  // namespace wick::nn
