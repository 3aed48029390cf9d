// The rules of the ops that only move elements: views, joining, padding and indexing.
#include <algorithm>
#include <numeric>

#include "wick/graph/onnx/call.h"

namespace wick::graph::onnx {
namespace {

constexpr int64_t to_the_end = std::numeric_limits<int64_t>::max();

Symbol convert_reshape(const Call& call) { return call.as_result(call.input(0)); }

Symbol sliced(Symbol x, int64_t axis, int64_t start, int64_t end, int64_t step = 1) {
  return op("Slice", {x, Ints{start}, Ints{end}, Ints{axis}, Ints{step}});
}

/// Whether the slice's length lies on one line for every size from `least` up. Traces cannot tell, since a
/// bound may be clamped in all of them.
bool has_linear_length(int64_t least, int64_t start, int64_t end, int64_t step) {
  const auto place = [&](int64_t index) {
    return index == to_the_end ? least : index < 0 ? index + least : index;
  };
  const bool shrinks = start < 0 && end >= 0 && end != to_the_end;
  return step == 1 && !shrinks && 0 <= place(start) && place(start) <= place(end) && place(end) <= least;
}

Symbol convert_slice(const Call& call) {
  const int64_t axis = call.axis();
  const int64_t start = call.integer("start");
  const int64_t end = call.integer("end");
  const int64_t step = call.integer("step");
  if (call.shape()[axis] < 0 && !has_linear_length(call.least_size(axis), start, end, step))
    call.refuse(
        "cuts along the batch with a step, or with bounds that do not fit every batch; leave that to the "
        "caller");
  return sliced(call.input(0), axis, start, end, step);
}

Symbol selected(const Call& call, int64_t index) {
  return op("Gather", {call.input(0), call.builder.number(index, DType::int64)}, {{"axis", call.axis()}});
}

Symbol convert_permute(const Call& call) {
  Shape order;
  for (const int64_t dim : call.list("dims")) order.push_back(call.axis(dim));
  return order.empty() ? call.input(0) : op("Transpose", {call.input(0)}, {{"perm", order}});
}

Symbol convert_transpose(const Call& call) {
  Shape order = call.shape();
  std::iota(order.begin(), order.end(), 0);
  std::swap(order[call.axis(call.integer("dim0"))], order[call.axis(call.integer("dim1"))]);
  return op("Transpose", {call.input(0)}, {{"perm", order}});
}

Symbol convert_split(const Call& call) {
  const int64_t axis = call.axis();
  const auto lengths = [&](const Graph& graph, const Node& node) {
    Ints pieces;
    for (const size_t output : node.outputs) pieces.push_back(graph.values[output].shape[axis]);
    // A larger batch could be cut into more pieces, or at other places.
    const bool is_even = std::ranges::count(pieces, pieces[0]) == std::ssize(pieces);
    if (node.attributes.contains("size") ||
        (node.op == "chunk" && (!is_even || std::ssize(pieces) != call.integer("chunks"))))
      call.fixed_size(axis);
    return pieces;
  };
  const Symbol x = call.input(0);
  const std::vector<Symbol> pieces = call.builder.add("Split", {x, call.sizes(lengths)}, {{"axis", axis}},
                                                      std::vector(call.node.outputs.size(), x.dtype));
  for (size_t i = 1; i < pieces.size(); ++i) call.set_result(i, pieces[i]);
  return pieces[0];
}

Symbol convert_unbind(const Call& call) {
  for (int64_t i = 1; i < call.fixed_size(call.axis()); ++i) call.set_result(i, selected(call, i));
  return selected(call, 0);
}

Symbol convert_repeat(const Call& call) {
  Ints added(call.result().shape.size() - call.shape().size());
  std::iota(added.begin(), added.end(), 0);
  const Symbol repeats = call.sizes(
      [](const Graph&, const Node& node) { return ints(std::get<Shape>(node.attributes.at("repeats"))); });
  return op("Tile", {added.empty() ? call.input(0) : op("Unsqueeze", {call.input(0), added}), repeats});
}

/// For cat and stack.
Symbol convert_join(const Call& call) {
  const int64_t rank = call.result().shape.size();
  const int64_t axis = (call.integer("dim") + rank) % rank;
  std::vector<Term> parts;
  for (size_t i = 0; i < call.node.inputs.size(); ++i) {
    const Symbol part = call.input(i, stored_type(call.result().dtype));
    if (call.node.op == "stack") {
      parts.emplace_back(op("Unsqueeze", {part, Ints{axis}}));
    } else if (call.shape(i).size() == rank) {
      // One of another rank is the empty tensor, which cat passes over.
      parts.emplace_back(part);
    }
  }
  return op("Concat", parts, {{"axis", axis}});
}

/// Sees the input as `blocks`, puts those dimensions in `order`, and sees that as the result.
Symbol shuffled(const Call& call, const Ints& blocks, const Shape& order) {
  return call.as_result(op("Transpose", {op("Reshape", {call.input(0), blocks})}, {{"perm", order}}));
}

Symbol convert_pixel_shuffle(const Call& call) {
  const int64_t r = call.integer("upscale_factor");
  return shuffled(call, {-1, r, r, call.fixed_size(-2), call.fixed_size(-1)}, {0, 3, 1, 4, 2});
}

Symbol convert_pixel_unshuffle(const Call& call) {
  const int64_t r = call.integer("downscale_factor");
  return shuffled(call, {-1, call.fixed_size(-2) / r, r, call.fixed_size(-1) / r, r}, {0, 2, 4, 1, 3});
}

Symbol convert_channel_shuffle(const Call& call) {
  const int64_t groups = call.integer("groups");
  // To Reshape, 0 means the size that is there.
  return shuffled(call, {0, groups, call.fixed_size(1) / groups, -1}, {0, 2, 1, 3});
}

/// The input that padding puts at `place`, which counts from the input's first.
int64_t source_of_padding(const std::string& mode, int64_t place, int64_t size, int64_t before,
                          int64_t after) {
  if (mode == "replicate") return std::clamp<int64_t>(place, 0, size - 1);
  if (mode == "reflect") return place < size ? std::abs(place) : 2 * (size - 1) - place;
  // What is cropped does not come round again.
  const int64_t kept = size + std::min<int64_t>(before, 0) + std::min<int64_t>(after, 0);
  return place < 0 ? place + kept : place < size ? place : place - kept;
}

Symbol convert_pad(const Call& call) {
  const std::string& mode = call.text("mode");
  const Shape& before = call.list("before");
  const Shape& after = call.list("after");
  Ints pads = ints(before);
  pads.insert(pads.end(), after.begin(), after.end());
  if (mode == "constant") return op("Pad", {call.operand(), pads, call.operand(1)});
  if (mode != "circular" && std::ranges::min(pads) >= 0)
    return op("Pad", {call.operand(), pads}, {{"mode", mode == "reflect" ? "reflect" : "edge"}});
  // Pad cannot wrap before opset 19, and does not say whether it crops or mirrors first.
  Symbol y = call.input(0);
  for (int64_t d = 0; d < before.size(); ++d) {
    if (before[d] == 0 && after[d] == 0) continue;
    const int64_t size = call.fixed_size(d);
    Ints sources;
    for (int64_t place = -before[d]; place < size + after[d]; ++place)
      sources.push_back(source_of_padding(mode, place, size, before[d], after[d]));
    y = op("Gather", {y, sources}, {{"axis", d}});
  }
  return y;
}

Symbol convert_roll(const Call& call) {
  const Shape& dims = call.list("dims");
  if (dims.empty()) call.refuse("rolls elements from one sample into the next; name the dimensions");
  Symbol y = call.input(0);
  for (int64_t i = 0; i < dims.size(); ++i) {
    const int64_t axis = call.axis(dims[i]);
    const int64_t cut = -(call.list("shifts")[i] % std::max<int64_t>(call.fixed_size(axis), 1));
    if (cut != 0)
      y = op("Concat", {sliced(y, axis, cut, to_the_end), sliced(y, axis, 0, cut)}, {{"axis", axis}});
  }
  return y;
}

Symbol convert_flip(const Call& call) {
  Symbol y = call.input(0);
  for (const int64_t dim : call.list("dims")) y = sliced(y, call.axis(dim), -1, -to_the_end, -1);
  return y;
}

Symbol convert_index_select(const Call& call) {
  const Symbol index = call.shape(1).empty() ? op("Unsqueeze", {call.input(1), Ints{0}}) : call.input(1);
  return op("Gather", {call.input(0), index}, {{"axis", call.axis()}});
}

Symbol convert_index(const Call& call) {
  if (call.value(1).dtype == DType::boolean)
    call.refuse(
        "picks by a mask, so the size of its result depends on values; use where() or index_select()");
  return op("Gather", {call.input(0), call.input(1)});
}

Symbol convert_scatter_add(const Call& call) {
  // The source may be larger than the index.
  const Symbol terms =
      op("Slice", {call.operand(2), Ints(call.shape(1).size(), 0), call.sizes_of(*call.node.inputs[1])});
  return op("ScatterElements", {call.operand(), call.input(1), terms},
            {{"axis", call.axis()}, {"reduction", "add"}});
}

}  // namespace

Rules shape_rules() {
  using C = const Call&;
  return {
      {"reshape", convert_reshape},
      {"flatten", convert_reshape},
      {"squeeze", convert_reshape},
      {"unsqueeze", convert_reshape},
      {"permute", convert_permute},
      {"transpose", convert_transpose},
      {"slice", convert_slice},
      {"select", [](C c) { return selected(c, c.integer("index")); }},
      {"split", convert_split},
      {"chunk", convert_split},
      {"unbind", convert_unbind},
      {"expand", [](C c) { return op("Expand", {c.input(0), c.sizes_of(c.node.outputs[0])}); }},
      {"repeat", convert_repeat},
      {"cat", convert_join},
      {"stack", convert_join},
      {"pixel_shuffle", convert_pixel_shuffle},
      {"pixel_unshuffle", convert_pixel_unshuffle},
      {"channel_shuffle", convert_channel_shuffle},
      {"pad", convert_pad},
      {"roll", convert_roll},
      {"flip", convert_flip},
      {"gather", [](C c) { return op("GatherElements", {c.input(0), c.input(1)}, {{"axis", c.axis()}}); }},
      {"index_select", convert_index_select},
      {"index", convert_index},
      {"embedding", [](C c) { return op("Gather", {c.input(1), c.input(0)}); }},
      {"scatter_add", convert_scatter_add},
  };
}

}  // namespace wick::graph::onnx
