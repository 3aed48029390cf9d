#include "tests/cuda_emulator/libraries/operation_graph.h"

#include <cmath>
#include <map>
#include <set>

#include "tests/cuda_emulator/libraries/product.h"
#include "tests/cuda_emulator/state.h"

namespace emulator {
namespace {

using Formula = float (*)(float, float);

/// It is null for the operations that have none.
Formula formula_of(const GraphOperation& operation) {
  const Formula add = [](float a, float b) { return a + b; };
  if (operation.type == CUDNN_BACKEND_OPERATION_REDUCTION_DESCRIPTOR) {
    if (operation.mode == CUDNN_REDUCE_TENSOR_ADD) return add;
    if (operation.mode == CUDNN_REDUCE_TENSOR_MAX) return [](float a, float b) { return std::fmax(a, b); };
    refuse(CUDNN_STATUS_NOT_SUPPORTED, "reduction {} is not emulated", operation.mode);
  }
  if (operation.type != CUDNN_BACKEND_OPERATION_POINTWISE_DESCRIPTOR) return nullptr;
  switch (operation.mode) {
    case CUDNN_POINTWISE_ADD: return add;
    case CUDNN_POINTWISE_SUB: return [](float a, float b) { return a - b; };
    case CUDNN_POINTWISE_MUL: return [](float a, float b) { return a * b; };
    case CUDNN_POINTWISE_DIV: return [](float a, float b) { return a / b; };
    case CUDNN_POINTWISE_EXP: return [](float a, float) { return std::exp(a); };
    case CUDNN_POINTWISE_LOG: return [](float a, float) { return std::log(a); };
    case CUDNN_POINTWISE_IDENTITY: return [](float a, float) { return a; };
    default: refuse(CUDNN_STATUS_NOT_SUPPORTED, "pointwise mode {} is not emulated", operation.mode);
  }
}

/// Where the packed elements of `part` go when it is broadcast to `whole`.
std::vector<int64_t> broadcast_positions(const View& part, const View& whole) {
  std::vector<int64_t> positions{0};
  for (size_t d = 0; d < whole.sizes.size(); ++d) {
    std::vector<int64_t> longer;
    for (const int64_t position : positions) {
      for (int64_t i = 0; i < whole.sizes[d]; ++i)
        longer.push_back(position * part.sizes[d] + i % part.sizes[d]);
    }
    positions = std::move(longer);
  }
  return positions;
}

Floats multiply(Floats a, Floats b, const View& left, const View& result, Element operands) {
  // Tensor cores take both sides in the type of the graph's inputs.
  for (Floats* side : {&a, &b}) {
    for (float& value : *side) value = rounded(value, operands);
  }
  const int64_t rows = result.sizes[2];
  const int64_t depth = left.sizes[3];
  const int64_t columns = result.sizes[3];
  Floats c(result.count());
  for (int64_t i = 0; i < result.sizes[0] * result.sizes[1]; ++i) {
    multiply_add({&a.at(i * rows * depth), depth}, {&b.at(i * depth * columns), columns},
                 &c[i * rows * columns], columns, rows, depth, columns);
  }
  return c;
}

Floats reinterpret(const Floats& values, View from, View to) {
  from.element = to.element = Element::float32;
  Floats memory(std::max(from.span(), to.span()) / sizeof(float), NAN);
  scatter(values, from.at(memory.data()));
  return gather(to.at(memory.data()));
}

Floats compute(const GraphOperation& operation, const Floats& a, const Floats& b, Element operands) {
  const View& first = operation.inputs.front().view;
  const View& view = operation.result.view;
  if (operation.type == CUDNN_BACKEND_OPERATION_MATMUL_DESCRIPTOR)
    return multiply(a, b, first, view, operands);
  if (operation.type == CUDNN_BACKEND_OPERATION_RESHAPE_DESCRIPTOR) return reinterpret(a, first, view);
  const Formula formula = formula_of(operation);
  if (operation.type == CUDNN_BACKEND_OPERATION_REDUCTION_DESCRIPTOR) {
    Floats result(view.count(), operation.mode == CUDNN_REDUCE_TENSOR_MAX ? -INFINITY : 0);
    const std::vector<int64_t> to = broadcast_positions(view, first);
    for (size_t i = 0; i < a.size(); ++i) result[to[i]] = formula(result[to[i]], a[i]);
    return result;
  }
  Floats result(view.count());
  const std::vector<int64_t> of_a = broadcast_positions(first, view);
  const std::vector<int64_t> of_b = broadcast_positions(operation.inputs.back().view, view);
  for (size_t i = 0; i < result.size(); ++i) result[i] = formula(a[of_a[i]], b[of_b[i]]);
  return result;
}

/// `values` has the packed elements of each tensor that is known so far.
void run(const OperationGraph& graph, std::map<int64_t, Floats> values) {
  const Element operands = graph.front().inputs.front().view.element;
  for (const GraphOperation& operation : graph) {
    for (const GraphTensor& input : operation.inputs) {
      if (!values.contains(input.id)) values[input.id] = gather(input.view);
    }
    Floats result = compute(operation, values.at(operation.inputs.front().id),
                            values.at(operation.inputs.back().id), operands);
    for (float& value : result) value = rounded(value, operation.result.view.element);
    if (!operation.result.is_virtual) scatter(result, operation.result.view);
    values[operation.result.id] = std::move(result);
  }
}

}  // namespace

void submit_graph(OperationGraph graph, LibraryCall& call,
                  const std::function<void*(int64_t id)>& address_of) {
  std::map<int64_t, Floats> numbers;
  std::set<int64_t> known;
  int64_t effort = 0;
  for (GraphOperation& operation : graph) {
    formula_of(operation);
    for (GraphTensor& input : operation.inputs) {
      if (!known.insert(input.id).second) continue;
      if (input.is_virtual) refuse(CUDNN_STATUS_BAD_PARAM, "tensor {} is read before it is made", input.id);
      input.view = input.view.at(address_of(input.id));
      if (input.is_by_value) {
        numbers[input.id] = gather(input.view);
      } else {
        call.reads("an input", input.view, input.alignment);
      }
    }
    GraphTensor& result = operation.result;
    known.insert(result.id);
    effort += result.view.count();
    if (result.is_virtual) continue;
    result.view = result.view.at(address_of(result.id));
    call.writes("a result", result.view, result.alignment);
  }
  call.submit(effort, [graph = std::move(graph), numbers] { run(graph, numbers); });
}

}  // namespace emulator
