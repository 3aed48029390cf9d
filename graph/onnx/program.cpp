#include "wick/graph/onnx/program.h"

#include <cstring>

#include "wick/graph/onnx/builder.h"
#include "wick/tensor/check.h"
#include "wick/tensor/element_types.h"
#include "wick/tensor/layout.h"
#include "wick/tensor/view.h"

namespace wick::graph::onnx {
namespace {

/// The two have one shape.
bool have_same_elements(const Tensor& a, const Tensor& b) {
  if (a.dtype() != b.dtype()) return false;
  if (a.numel() == 0 || (borrow_address(a) == borrow_address(b) && has_strides(a, b.strides()))) return true;
  return std::memcmp(borrow_address(row_major_on_cpu(a, a.dtype())),
                     borrow_address(row_major_on_cpu(b, a.dtype())),
                     a.numel() * element_size(a.dtype())) == 0;
}

/// What each trace has at `position` as an expansion of one tensor, or nothing if there is no such tensor.
Tensor common_constant(const std::vector<Trace>& traces, size_t position, const Shape& shape) {
  Tensor common = traces.back().constants.at(position);
  for (int64_t d = 0; d < shape.size(); ++d) {
    if (shape[d] < 0) common = view::slice(common, d, 0, 1);
  }
  for (const Trace& trace : traces) {
    const auto found = trace.constants.find(position);
    if (found == trace.constants.end() || !broadcasts_to(common.shape(), found->second.shape()) ||
        !have_same_elements(view::expand(common, found->second.shape()), found->second))
      return {};
  }
  return common;
}

}  // namespace

Program merge(const std::vector<Trace>& traces) {
  Program program{traces.back(), {}};
  for (const Trace& trace : traces) {
    generalize(exporter, program.graph, trace.graph);
    if (trace.graph.output != program.graph.output)
      fail(exporter, "the model returns another tensor for another size of batch");
    program.by_batch.push_back(trace.graph);
  }
  program.graph.values.front().shape[0] = -1;
  for (const Node& node : program.graph.nodes) {
    for (const std::optional<size_t>& input : node.inputs) {
      if (!input || !program.constants.contains(*input)) continue;
      program.constants[*input] = common_constant(traces, *input, program.graph.values[*input].shape);
      if (!program.constants[*input].defined()) {
        refuse_call(
            node.op, node.layer,
            "takes a tensor that differs between two sizes of batch, and that no op made of the input");
      }
    }
  }
  return program;
}

}  // namespace wick::graph::onnx
