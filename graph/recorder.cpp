#include "wick/graph/recorder.h"

#include <utility>

#include "wick/base/scope.h"
#include "wick/base/trace.h"
#include "wick/tensor/impl.h"

namespace wick::graph {
namespace {

/// It is null within a recorded op, so that only the outermost call counts.
thread_local Listener* current = nullptr;
thread_local bool is_calling_again = false;

template <class Result>
Result run(std::string_view op, const std::function<Result()>& op_itself) {
  struct Resume {
    ~Resume() { current = listener; }
    Listener* listener;
  };
  const Resume resume{std::exchange(current, nullptr)};
  const trace::Span span(op);
  is_calling_again = true;
  return op_itself();
}

std::vector<Tensor> listed(const Tensor& result) { return {result}; }
std::vector<Tensor> listed(const ValuesAndIndices& result) { return {result.values, result.indices}; }
std::vector<Tensor> listed(const std::vector<Tensor>& results) { return results; }

template <class Result>
Result run_and_record(std::string_view op, const Inputs& inputs, Attributes attributes,
                      const std::function<Result()>& op_itself) {
  if (current == nullptr) return run(op, op_itself);
  Node node = current->begin(op, inputs, std::move(attributes));
  Result result = run(op, op_itself);
  current->end(std::move(node), listed(result));
  return result;
}

}  // namespace

bool is_watched() {
  if (is_calling_again) return is_calling_again = false;
  return current != nullptr || trace::is_on();
}

Tensor call(std::string_view op, const Inputs& inputs, Attributes attributes,
            const std::function<Tensor()>& op_itself) {
  return run_and_record(op, inputs, std::move(attributes), op_itself);
}

ValuesAndIndices call(std::string_view op, const Inputs& inputs, Attributes attributes,
                      const std::function<ValuesAndIndices()>& op_itself) {
  return run_and_record(op, inputs, std::move(attributes), op_itself);
}

std::vector<Tensor> call(std::string_view op, const Inputs& inputs, Attributes attributes,
                         const std::function<std::vector<Tensor>()>& op_itself) {
  return run_and_record(op, inputs, std::move(attributes), op_itself);
}

void add_finished_call(std::string_view op, const std::vector<Tensor>& inputs,
                       std::span<const Tensor> outputs) {
  if (current == nullptr) return;
  current->end(current->begin(op, {inputs.begin(), inputs.end()}, {{"is_user_defined", true}}),
               {outputs.begin(), outputs.end()});
}

std::string describe_call(std::string_view op, const std::string& layer) {
  return "the call of " + std::string(op) + (layer.empty() ? "" : " in " + layer);
}

Listener::Listener() : outer_(std::exchange(current, this)) {}

Listener::~Listener() { current = outer_; }

bool Listener::is_inside_op() const { return current != this; }

Recorder::Recorder(const Tensor& input) { new_value(input, Value::Kind::input); }

void Recorder::name(const Tensor& tensor, Value::Kind kind, const std::string& name) {
  const auto found = known_.find(&impl(tensor));
  if (found == known_.end()) return;
  Value& value = graph_.values[found->second.value];
  if (value.kind != Value::Kind::constant) return;
  value.kind = kind;
  value.name = name;
}

Node Recorder::begin(std::string_view op, const Inputs& inputs, Attributes attributes) {
  Node node{std::string(op), Scope::current_path(), {}, {}, std::move(attributes)};
  for (const auto& [tensor, number] : inputs) {
    if (number) {
      node.inputs.emplace_back(graph_.values.size());
      graph_.values.push_back({.kind = Value::Kind::number, .dtype = number->dtype(), .number = *number});
    } else {
      node.inputs.push_back(tensor.defined() ? std::optional(value_of(tensor)) : std::nullopt);
    }
  }
  return node;
}

void Recorder::end(Node node, const std::vector<Tensor>& outputs) {
  // An op that hands its input back unchanged, as dropout does in eval mode, has done nothing.
  if (outputs.size() == 1 && !node.inputs.empty()) {
    const auto found = known_.find(&impl(outputs[0]));
    if (found != known_.end() && found->second.value == node.inputs[0] &&
        found->second.version == impl(outputs[0]).storage->version)
      return;
  }
  for (const Tensor& output : outputs) node.outputs.push_back(new_value(output, Value::Kind::result));
  graph_.nodes.push_back(std::move(node));
}

Graph Recorder::finish(const Tensor& output) {
  graph_.output = value_of(output);
  return std::move(graph_);
}

size_t Recorder::new_value(const Tensor& tensor, Value::Kind kind) {
  known_[&impl(tensor)] = {TensorImpl::of(tensor), graph_.values.size(), impl(tensor).storage->version};
  graph_.values.push_back(
      {.kind = kind, .shape = tensor.shape(), .dtype = tensor.dtype(), .device = tensor.device()});
  return graph_.values.size() - 1;
}

size_t Recorder::value_of(const Tensor& tensor) {
  const auto found = known_.find(&impl(tensor));
  if (found == known_.end()) return new_value(tensor, Value::Kind::constant);
  const size_t before = found->second.value;
  if (found->second.version == impl(tensor).storage->version) return before;
  // A change in place may have come through any view of the memory, so only the fact is known.
  const size_t after = new_value(tensor, Value::Kind::result);
  graph_.nodes.push_back({"changed_in_place", Scope::current_path(), {before}, {after}, {}});
  return after;
}

}  // namespace wick::graph
