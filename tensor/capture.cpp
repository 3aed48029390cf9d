#include "wick/tensor/capture.h"

#include <array>
#include <bit>
#include <optional>
#include <utility>

#include "wick/tensor/check.h"
#include "wick/tensor/cuda.h"
#include "wick/tensor/gpu.h"
#include "wick/tensor/grad_mode.h"
#include "wick/tensor/modes.h"
#include "wick/tensor/storage.h"
#include "wick/tensor/view.h"

namespace wick::detail {
namespace {

struct InputKind {
  Shape shape;
  DType dtype;
  Device device;
  bool operator==(const InputKind&) const = default;
};

/// What decides the plans and state that a call needs, as far as it can be known before the call.
struct Signature {
  explicit Signature(const std::vector<Tensor>& tensors) {
    for (const Tensor& tensor : tensors) inputs.push_back({tensor.shape(), tensor.dtype(), tensor.device()});
  }
  bool operator==(const Signature&) const = default;

  std::vector<InputKind> inputs;
  bool records_gradients = is_grad_enabled();
  AutocastMode autocast = autocast_mode();
  /// The settings are compared as bytes, so that no field can be forgotten.
  std::array<char, sizeof(cuda::Settings)> settings = std::bit_cast<decltype(settings)>(cuda::settings());
  uint64_t modes = modes_fingerprint();
};

Tensor detached(const Tensor& result) { return result.defined() ? view::alias(result) : result; }

void check_inputs(const std::vector<Tensor>& inputs) {
  if (inputs.empty()) fail("capture", "the step got no tensors, but it needs at least 1 to know its device");
  for (const Tensor& input : inputs) {
    check_defined("capture", {"an input", input});
    check_same_device("capture", {{"the first input", inputs.front()}, {"another", input}});
  }
}

}  // namespace

struct StepRunner::State {
  /// It is empty after an error, so that the next call runs the step plainly.
  std::optional<Signature> last_signature;
  cuda::GraphRunner run_as_graph;
};

Tensor StepRunner::run(const std::vector<Tensor>& inputs, const Step& step) {
  check_inputs(inputs);
  const Device device = inputs.front().device();
  // Inside another captured step, this one's work becomes part of that graph.
  if (device.is_cpu() || StorageLog::is_active()) return detached(step(inputs));
  if (!state_) state_ = std::make_shared<State>();
  auto& [last_signature, run_as_graph] = *state_;
  Signature signature(inputs);

  // A tensor that the step drops must not be reused before the graph that reads it has been launched.
  const StorageLog keep_older_tensors;
  Tensor result;
  const auto call = [&] { result = detached(step(inputs)); };
  if (std::exchange(last_signature, std::nullopt) == signature) {
    run_as_graph(call);
  } else {
    // A plain run makes the plans and the optimiser's state, which a graph needs beforehand.
    run_as_graph = cuda::graph_runner(device);
    call();
  }
  last_signature = std::move(signature);
  return result;
}

}  // namespace wick::detail
