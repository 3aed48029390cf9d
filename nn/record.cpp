#include "wick/nn/record.h"

#include <utility>

#include "wick/graph/recorder.h"
#include "wick/nn/dry_run.h"
#include "wick/nn/repr.h"
#include "wick/ops/reshape.h"
#include "wick/tensor/check.h"
#include "wick/tensor/random.h"
#include "wick/tensor/watcher.h"

namespace wick::nn {
namespace {

/// The random state as the initialisation of inferred layers alone has left it; undefined outside a DryRun.
thread_local Tensor initialisation_state;

}  // namespace

DryRun::DryRun() : outer_state_(std::exchange(initialisation_state, get_rng_state())) {}

DryRun::~DryRun() { set_rng_state(std::exchange(initialisation_state, outer_state_)); }

graph::Graph record(Layer& layer, const Tensor& batch, RecordOptions options) {
  check_defined("record", {"batch", batch});
  const DryRun dry_run;
  if (options.dynamic_batch) {
    graph::Graph ops = record(layer, batch);
    graph::generalize("record", ops, record(layer, cat({batch, batch.slice(0, 0, 1)})));
    return ops;
  }
  graph::Recorder recorder(batch);
  const Tensor output = layer(batch);
  check_defined("forward", {"its result", output});
  // Only now do inferred layers have their parameters.
  for (const auto& [name, module] : layer.named_modules()) {
    const std::string path = module.path();
    const std::string prefix = path.empty() ? "" : path + ".";
    for (const auto& [key, tensor] : module.parameters_)
      recorder.name(tensor, graph::Value::Kind::parameter, prefix + key);
    for (const auto& [key, tensor] : module.buffers_)
      recorder.name(tensor, graph::Value::Kind::buffer, prefix + key);
  }
  return recorder.finish(output);
}

bool is_dry_run() { return initialisation_state.defined(); }

bool is_export() { return TensorWatcher::is_active(); }

void build_for(Layer& layer, const Tensor& x, int64_t dim,
               const std::function<void(int64_t size, DType dtype)>& build) {
  const std::string name = repr::type_name(layer);
  if (!is_dry_run()) fail_not_inferred(name);
  check_floating(name, {"input", x});
  if (x.dim() < 2)
    fail(name, "input {} has no size to infer: it needs a dimension besides the batch", x.shape());
  set_rng_state(initialisation_state);
  build(x.size(dim), x.dtype());
  initialisation_state = get_rng_state();
  layer.to(x.device());
}

void fail_not_inferred(std::string_view op, std::string_view layer) {
  fail(op,
       "{} was given nn::infer, but its input size was never inferred: state the size, or put it in a "
       "Sequential that starts with an nn::Input",
       layer);
}

}  // namespace wick::nn
