#include "wick/graph/onnx/export.h"

#include <algorithm>
#include <span>

#include "wick/base/text.h"
#include "wick/graph/onnx/call.h"
#include "wick/graph/onnx/file.h"
#include "wick/tensor/check.h"
#include "wick/tensor/layout.h"
#include "wick/tensor/view.h"

namespace wick::graph::onnx {
namespace {

Symbol refuse_loss(const Call& call) {
  call.refuse("is of a loss, which has no rule for export; return the model's prediction");
}

/// The dropouts need no rule: they do nothing, or the tracer refuses their random numbers.
std::map<std::string_view, Rule> all_rules() {
  std::map<std::string_view, Rule> all;
  for (const auto family : {elementwise_rules, layer_rules, reduction_rules, resampling_rules, shape_rules}) {
    for (const Rule& rule : family()) all[rule.op] = rule;
  }
  for (const std::string_view loss : {"binary_cross_entropy_with_logits", "cross_entropy", "l1_loss",
                                      "mse_loss", "nll_loss", "smooth_l1_loss"})
    all[loss] = {loss, refuse_loss};
  return all;
}

/// Inputs differ a little from batch to batch, so that a constant which was made of one shows.
Tensor batch_of(const Tensor& example, int64_t count) {
  Shape shape = example.shape();
  shape[0] = count;
  Tensor batch = allocate(shape, dim_order(example), example.dtype(), example.device());
  for (int64_t i = 0; i < count; ++i)
    copy_into(view::select(batch, 0, i), view::select(example, 0, i % example.size(0)));
  if (count != 2) return batch;
  if (is_floating(batch.dtype())) return batch.add_(1.0 / 64);
  // A step towards zero keeps a pixel, an index or a flag in its range.
  const Tensor whole = row_major_on_cpu(batch, DType::int64);
  for (int64_t& value : std::span(whole.data<int64_t>(), whole.numel())) value += value > 0 ? -1 : 1;
  copy_into(batch, whole);
  return batch;
}

Port port_of(const Program& program, size_t value, Symbol symbol, const std::string& name) {
  Port port{symbol, {}};
  const Shape& shape = program.graph.values[value].shape;
  for (int64_t d = 0; d < shape.size(); ++d) {
    const bool is_batch = std::ranges::all_of(program.by_batch, [&](const Graph& graph) {
      return graph.values[value].shape[d] == graph.values.front().shape[0];
    });
    if (shape[d] >= 0) {
      port.sizes.emplace_back(shape[d]);
    } else {
      port.sizes.emplace_back(is_batch ? "batch" : fmt::format("{}_{}", name, d));
    }
  }
  return port;
}

}  // namespace

void export_function(const std::function<Tensor(const Tensor&)>& forward, const StateDict& state,
                     const Tensor& example, const std::filesystem::path& path, const FileOptions& options) {
  // A slip on the command line must not replace a checkpoint.
  if (io::lower_case(path.extension().string()) != ".onnx")
    fail(exporter, "the file's name is {}, but must end in .onnx", path.string());
  check_defined(exporter, {"the example", example});
  if (example.dim() == 0 || example.numel() == 0)
    fail(exporter, "the example is {}, but must be a batch [N, ...] that is not empty", example.shape());

  std::vector<Trace> traces;
  for (const int64_t count : {int64_t{1}, int64_t{2}, std::max<int64_t>(example.size(0), 3)}) {
    const Tensor batch = batch_of(example, count);
    Tracer tracer(batch, state);
    traces.push_back(tracer.finish(forward(batch)));
  }
  Program program = merge(traces);
  traces.clear();
  fold_batch_norms(program);

  Builder builder;
  std::vector<Symbol> symbols(program.graph.values.size());
  symbols.front() = builder.new_symbol(options.input_name, stored_type(example.dtype()));
  const Symbol reserved = builder.new_symbol(options.output_name, DType::float32);
  const std::map<std::string_view, Rule> rules = all_rules();
  for (size_t i = 0; i < program.graph.nodes.size(); ++i) {
    const Call call(program, i, symbols);
    const auto rule = rules.find(call.node.op);
    if (rule == rules.end()) call.refuse("is of an op that the exporter does not know");
    call.set_result(0, rule->second.convert(call));
  }

  Symbol output = symbols[program.graph.output];
  if (output.id == symbols.front().id) output = op("Identity", {output});
  builder.names[output.id] = builder.names[reserved.id];
  builder.prune(output);
  write_model(builder, port_of(program, 0, symbols.front(), options.input_name),
              port_of(program, program.graph.output, output, options.output_name), path, options);
}

}  // namespace wick::graph::onnx
