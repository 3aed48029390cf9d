// The rules of convolutions, products, attention and normalisation.
#include <algorithm>
#include <cmath>

#include "wick/graph/onnx/call.h"
#include "wick/tensor/creation.h"
#include "wick/tensor/view.h"

namespace wick::graph::onnx {
namespace {

/// The dimensions from `first` up to `end`.
Shape dims_from(int64_t first, int64_t end) {
  Shape dims;
  for (int64_t d = first; d < end; ++d) dims.push_back(d);
  return dims;
}

Symbol mean_over(Symbol x, const Shape& axes) { return op("ReduceMean", {x}, {{"axes", axes}}); }

Symbol convert_conv(const Call& call) {
  const Shape& filter = call.shape(1);
  // A setting of conv1d is a plain number.
  const auto setting = [&](const char* name) {
    return filter.size() == 3 ? Shape{call.integer(name)} : call.list(name);
  };
  const bool is_transposed = call.node.op == "conv_transpose2d";
  Shape kernel;
  Shape pads = setting("padding");
  for (int64_t d = 2; d < filter.size(); ++d) {
    kernel.push_back(call.fixed_size(d, 1));
    pads.push_back(pads[d - 2]);
    // A stride rounds the size, which then lies on no line.
    if (!is_transposed && setting("stride")[d - 2] > 1) call.fixed_size(d - filter.size());
  }
  Attributes attributes{{"kernel_shape", kernel},
                        {"strides", setting("stride")},
                        {"pads", pads},
                        {"dilations", setting("dilation")},
                        {"group", call.integer("groups")}};
  if (is_transposed) attributes["output_padding"] = call.list("output_padding");
  const Symbol y = on_batch(call, filter.size(), [&](Symbol x) {
    return op(is_transposed ? "ConvTranspose" : "Conv", {x, call.operand(1), call.operand(2)}, attributes);
  });
  return with_epilogue(call, y, 3);
}

/// Operand `i` with its last two dimensions swapped.
Symbol transposed_operand(const Call& call, size_t i) {
  if (const Tensor* const weight = call.constant(i))
    return call.builder.constant(view::transpose(*weight, -2, -1), DType::float32, call.value(i).name);
  Shape order = dims_from(0, call.shape(i).size());
  std::swap(order[-2], order[-1]);
  return op("Transpose", {call.operand(i)}, {{"perm", order}});
}

Symbol convert_linear(const Call& call) {
  if (call.shape().size() == 2)
    return with_epilogue(call,
                         op("Gemm", {call.operand(), call.operand(1), call.operand(2)}, {{"transB", 1}}), 3);
  const Symbol y = op("MatMul", {call.operand(), transposed_operand(call, 1)});
  return with_epilogue(call, call.has_input(2) ? y + call.operand(2) : y, 3);
}

/// Whether attention's mask may leave a query without any key.
bool may_hide_all(const Call& call) {
  if (!call.has_input(3)) return false;
  const Tensor* const mask = call.constant(3);
  if (mask == nullptr || !is_floating(mask->dtype())) return true;
  return std::ranges::count(mask->to_vector<float>(), -HUGE_VALF) > 0;
}

Symbol convert_attention(const Call& call) {
  const double scale = call.node.attributes.contains("scale")
                           ? call.real("scale")
                           : 1 / std::sqrt(static_cast<double>(call.fixed_size(-1)));
  Symbol scores = op("MatMul", {call.operand(), transposed_operand(call, 1)}) * scale;
  if (call.has_input(3)) {
    scores = is_floating(call.value(3).dtype) ? scores + call.operand(3)
                                              : op("Where", {call.input(3), scores, -HUGE_VAL});
  }
  if (call.flag("is_causal")) {
    const Symbol queries =
        call.builder.constant(view::unsqueeze(arange(call.fixed_size(-2)), 1), DType::int64);
    const Symbol keys = call.builder.constant(arange(call.fixed_size(-2, 1)), DType::int64);
    scores = op("Where", {op("Greater", {keys, queries}), -HUGE_VAL, scores});
  }
  Symbol weights = op("Softmax", {scores}, {{"axis", -1}});
  if (may_hide_all(call)) {
    const Symbol best = op("ReduceMax", {scores}, {{"axes", Shape{-1}}});
    weights = op("Where", {op("Equal", {best, -HUGE_VAL}), 0, weights});
  }
  return op("MatMul", {weights, call.operand(2)});
}

/// Applies the weight [C] at `first` and the bias after it, where there are any, to y [N, C, ...].
Symbol with_channel_weights(const Call& call, Symbol y, size_t first) {
  Ints column(call.shape().size() - 1, 1);
  column[0] = -1;
  if (call.has_input(first)) y = y * op("Reshape", {call.operand(first), column});
  return call.has_input(first + 1) ? y + op("Reshape", {call.operand(first + 1), column}) : y;
}

Symbol convert_batch_norm(const Call& call) {
  const Symbol x = call.operand();
  if (call.flag("training")) {
    // It has no running statistics, and so takes those of the batch.
    Shape axes = dims_from(0, call.shape().size());
    axes.erase(1);
    const Symbol centred = x - mean_over(x, axes);
    const Symbol y = centred / op("Sqrt", {mean_over(centred * centred, axes) + call.real("eps")});
    return with_epilogue(call, with_channel_weights(call, y, 3), 5);
  }
  const Shape channels{call.fixed_size(1)};
  const Symbol y = op(
      "BatchNormalization",
      {x, call.operand_or(3, channels, 1), call.operand_or(4, channels, 0), call.operand(1), call.operand(2)},
      {{"epsilon", call.real("eps")}});
  return with_epilogue(call, y, 5);
}

Symbol convert_layer_norm(const Call& call) {
  const Shape& normalized = call.list("normalized_shape");
  return op("LayerNormalization", {call.operand(), call.operand_or(1, normalized, 1), call.operand(2)},
            {{"axis", -normalized.size()}, {"epsilon", call.real("eps")}});
}

Symbol convert_rms_norm(const Call& call) {
  const Symbol x = call.operand();
  const Shape axes = dims_from(-call.list("normalized_shape").size(), 0);
  const Symbol y = x / op("Sqrt", {mean_over(x * x, axes) + call.real("eps")});
  return call.has_input(1) ? y * call.operand(1) : y;
}

Symbol convert_group_norm(const Call& call) {
  const int64_t groups = call.integer("num_groups");
  const auto filled = [&](double value) {
    return call.builder.constant(full({groups}, value), DType::float32);
  };
  // To Reshape, 0 means the size that is there.
  const Symbol rows = op("Reshape", {call.operand(), Ints{0, groups, -1}});
  const Symbol y = op("InstanceNormalization", {rows, filled(1), filled(0)}, {{"epsilon", call.real("eps")}});
  return with_channel_weights(call, call.as_result(y), 1);
}

Symbol convert_normalize(const Call& call) {
  const Symbol x = call.operand();
  const double p = call.real("p");
  const Attributes along{{"axes", Shape{call.axis()}}};
  const auto divided_by = [&](Symbol norm) { return x / op("Clip", {norm, call.real("eps")}); };
  if (p == 1 || p == 2) return divided_by(op(p == 1 ? "ReduceL1" : "ReduceL2", {x}, along));
  const Symbol sizes = op("Abs", {x});
  const Symbol largest = op("ReduceMax", {sizes}, along);
  if (std::isinf(p)) return divided_by(largest);
  // Powers of values up to 1 cannot overflow.
  const Symbol shares = sizes / op("Clip", {largest, std::numeric_limits<float>::min()});
  return divided_by(largest * op("Pow", {op("ReduceL1", {op("Pow", {shares, p})}, along), 1 / p}));
}

}  // namespace

Rules layer_rules() {
  return {
      {"conv1d", convert_conv},
      {"conv2d", convert_conv},
      {"conv_transpose2d", convert_conv},
      {"linear", convert_linear},
      {"matmul", [](const Call& c) { return op("MatMul", {c.operand(0), c.operand(1)}); }},
      {"einsum", convert_einsum},
      {"scaled_dot_product_attention", convert_attention},
      {"batch_norm", convert_batch_norm},
      {"layer_norm", convert_layer_norm},
      {"rms_norm", convert_rms_norm},
      {"group_norm", convert_group_norm},
      {"normalize", convert_normalize},
  };
}

}  // namespace wick::graph::onnx
