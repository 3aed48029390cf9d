// Recording a forward pass for export: only the ops that depend on the input, and the values of all else that
// they take.
#pragma once

#include <unordered_set>

#include "wick/graph/recorder.h"
#include "wick/tensor/state_dict.h"
#include "wick/tensor/watcher.h"

namespace wick::graph::onnx {

/// The name that errors start with.
inline constexpr std::string_view exporter = "export_onnx";

/// Throws "export_onnx: the call of OP in LAYER REASON".
[[noreturn]] void refuse_call(std::string_view op, const std::string& layer, std::string_view reason);

struct Trace {
  /// Its first value is the input. Each use of a constant or a number is a value of its own.
  Graph graph;
  /// By position in the graph's values.
  std::map<size_t, Tensor> constants;
};

/// It traces while it lives, and refuses whatever a graph of ops would leave out.
class Tracer final : Listener, TensorWatcher {
 public:
  /// Nothing that is older than the memory of `input` may be changed. `state` gives constants their names.
  Tracer(const Tensor& input, const StateDict& state);

  Trace finish(const Tensor& output);

 private:
  struct Fault {
    std::string op;
    std::string layer;
    std::string_view reason;
  };

  Node begin(std::string_view op, const Inputs& inputs, Attributes attributes) override;
  void end(Node node, const std::vector<Tensor>& outputs) override;
  void on_access(Access access, std::string_view op, const Tensor& tensor) override;

  bool depends_on_input(const Tensor& tensor) const;
  bool outlives_pass(const Tensor& tensor) const;
  size_t add_value(const Tensor& tensor, Value::Kind kind);
  void remember(const Tensor& tensor, size_t value);
  size_t value_of(std::string_view op, const Tensor& tensor);
  /// The first fault is thrown by finish(), where the model's own code cannot catch it.
  void note_fault(std::string_view op, std::string_view reason);
  [[noreturn]] void refuse_change(std::string_view op);

  Trace trace_;
  uint64_t input_serial_;
  /// By the storage's serial number and the offset in it.
  std::map<std::pair<uint64_t, int64_t>, std::string> keys_;
  std::unordered_set<uint64_t> dependent_storages_;
  std::unordered_map<const detail::TensorImpl*, Known> known_;
  std::string running_op_;
  /// The storage of the running op's first operand, which `+=` changes.
  const void* running_target_ = nullptr;
  std::optional<Fault> fault_;
};

}  // namespace wick::graph::onnx
