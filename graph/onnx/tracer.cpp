#include "wick/graph/onnx/tracer.h"

#include <algorithm>

#include "wick/base/scope.h"
#include "wick/tensor/check.h"
#include "wick/tensor/impl.h"
#include "wick/tensor/layout.h"
#include "wick/tensor/view.h"

namespace wick::graph::onnx {
namespace {

constexpr std::string_view reads_back =
    "reads a value back to the host, which the file could only hold as a constant; compute with ops, such as "
    "where()";

uint64_t serial_of(const Tensor& tensor) { return impl(tensor).storage->serial; }

/// Whether the op gives the same values in other memory, of which ONNX knows nothing.
bool only_moves(const Node& node, const Graph& graph, const Tensor& output) {
  if (node.op == "to") return graph.values[*node.inputs[0]].dtype == output.dtype();
  return node.op == "clone" || node.op == "contiguous" || node.op == "detach";
}

}  // namespace

void refuse_call(std::string_view op, const std::string& layer, std::string_view reason) {
  throw Error(fmt::format("{}: {} {}", exporter, describe_call(op, layer), reason));
}

Tracer::Tracer(const Tensor& input, const StateDict& state) : input_serial_(serial_of(input)) {
  for (const auto& [key, tensor] : state)
    keys_.emplace(std::pair(serial_of(tensor), impl(tensor).offset), key);
  remember(input, add_value(input, Value::Kind::input));
}

Trace Tracer::finish(const Tensor& output) {
  check_defined("forward", {"its result", output});
  if (depends_on_input(output)) trace_.graph.output = value_of("forward", output);
  if (fault_) refuse_call(fault_->op, fault_->layer, fault_->reason);
  if (!depends_on_input(output)) fail(exporter, "the model's result does not come from its input by ops");
  return std::move(trace_);
}

Node Tracer::begin(std::string_view op, const Inputs& inputs, Attributes attributes) {
  running_op_ = op;
  running_target_ =
      !inputs.empty() && inputs[0].tensor.defined() ? impl(inputs[0].tensor).storage.get() : nullptr;
  if (op == "batch_norm" && attributes.contains("training") && std::get<bool>(attributes.at("training")) &&
      inputs[1].tensor.defined())
    refuse_change(op);

  Node node{std::string(op), Scope::current_path(), {}, {}, std::move(attributes)};
  // A node without inputs is left out, and its results are constants.
  if (std::ranges::none_of(inputs, [&](const Input& input) { return depends_on_input(input.tensor); }))
    return node;
  if (node.attributes.contains("is_user_defined")) {
    // The function has run already, and what it read is not the news.
    if (fault_ && fault_->layer == node.layer) fault_.reset();
    note_fault(op, "is of a user-defined function, which has no rule for export; compose it of Wick's ops");
  }
  for (const auto& [tensor, number] : inputs) {
    if (number) {
      node.inputs.emplace_back(trace_.graph.values.size());
      trace_.graph.values.push_back(
          {.kind = Value::Kind::number, .dtype = number->dtype(), .number = *number});
    } else {
      node.inputs.push_back(tensor.defined() ? std::optional(value_of(op, tensor)) : std::nullopt);
    }
  }
  return node;
}

void Tracer::end(Node node, const std::vector<Tensor>& outputs) {
  if (node.inputs.empty() || outputs.empty()) return;
  // Dropout in eval mode hands its input back.
  const auto same = known_.find(&impl(outputs[0]));
  if (outputs.size() == 1 && same != known_.end() && same->second.value == node.inputs[0] &&
      same->second.version == impl(outputs[0]).storage->version)
    return;
  if (only_moves(node, trace_.graph, outputs[0])) return remember(outputs[0], *node.inputs[0]);
  for (const Tensor& output : outputs) {
    node.outputs.push_back(add_value(output, Value::Kind::result));
    remember(output, node.outputs.back());
  }
  trace_.graph.nodes.push_back(std::move(node));
}

void Tracer::on_access(Access access, std::string_view op, const Tensor& tensor) {
  if (access == Access::draw) {
    return note_fault(is_inside_op() ? running_op_ : op,
                      "draws random numbers, which no other runtime would repeat; draw them only if "
                      "is_training()");
  }
  if (access == Access::write_in_place && outlives_pass(tensor) &&
      (!is_inside_op() || impl(tensor).storage.get() == running_target_))
    refuse_change(op);
  if (is_inside_op() || !depends_on_input(tensor)) return;
  note_fault(
      op, access == Access::read
              ? reads_back
              : "works in place, which the record does not follow; make a new tensor, or use += and its kin");
}

bool Tracer::depends_on_input(const Tensor& tensor) const {
  return tensor.defined() && dependent_storages_.contains(serial_of(tensor));
}

bool Tracer::outlives_pass(const Tensor& tensor) const { return serial_of(tensor) < input_serial_; }

size_t Tracer::add_value(const Tensor& tensor, Value::Kind kind) {
  trace_.graph.values.push_back({.kind = kind, .shape = tensor.shape(), .dtype = tensor.dtype()});
  return trace_.graph.values.size() - 1;
}

void Tracer::remember(const Tensor& tensor, size_t value) {
  known_[&impl(tensor)] = {TensorImpl::of(tensor), value, impl(tensor).storage->version};
  dependent_storages_.insert(serial_of(tensor));
}

size_t Tracer::value_of(std::string_view op, const Tensor& tensor) {
  if (depends_on_input(tensor)) {
    const auto found = known_.find(&impl(tensor));
    if (found != known_.end() && found->second.version == impl(tensor).storage->version)
      return found->second.value;
    note_fault(
        op, "takes a tensor that was changed in place through another view of it; join the parts with cat()");
    return 0;
  }
  const size_t value = add_value(tensor, Value::Kind::constant);
  // What the pass made, it may yet change.
  trace_.constants[value] = outlives_pass(tensor) ? view::alias(tensor) : copy_of(tensor);
  if (const auto key = keys_.find({serial_of(tensor), impl(tensor).offset}); key != keys_.end())
    trace_.graph.values[value].name = key->second;
  return value;
}

void Tracer::note_fault(std::string_view op, std::string_view reason) {
  if (!fault_) fault_ = {std::string(op), Scope::current_path(), reason};
}

void Tracer::refuse_change(std::string_view op) {
  note_fault(
      op,
      "changes a tensor that outlives the call, but a file keeps no state; change it only if is_training()");
  refuse_call(fault_->op, fault_->layer, fault_->reason);
}

}  // namespace wick::graph::onnx
