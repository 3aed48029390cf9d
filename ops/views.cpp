// Tensor's views and conversions, with their gradients.
#include <algorithm>

#include "wick/autograd/engine.h"
#include "wick/graph/call.h"
#include "wick/ops/broadcast.h"
#include "wick/ops/same_view.h"
#include "wick/tensor/check.h"
#include "wick/tensor/existing_dim.h"
#include "wick/tensor/layout.h"
#include "wick/tensor/view.h"

namespace wick {
namespace {

using autograd::Backward;

/// For a result that holds the same elements in the same row-major order.
Tensor record_reshape(std::string_view name, const Tensor& y, const Tensor& x) {
  return autograd::record(name, y, {x}, {},
                          [shape = x.shape()](Backward& b) { b.set(0, view::reshape(b.grad(), shape)); });
}

/// The gradient of the only input of a view, which the gradients of the views fill part by part. It is the
/// sum so far if there is one, and otherwise new memory that lies as the input does.
class WholeGradient {
 public:
  explicit WholeGradient(Backward& b) {
    autograd::detail::Call& call = autograd::detail::Call::of(b);
    const autograd::Edge& edge = call.node.inputs.front();
    const Shape& order = edge.node->outputs[edge.output].order;
    tensor_ = call.engine.buffer_to_add_to(edge, order);
    is_new_ = !tensor_.defined();
    if (is_new_) tensor_ = call.results.front() = call.engine.new_buffer(edge, order);
  }

  const Tensor& tensor() const { return tensor_; }

  /// `part` is a view of tensor(). An undefined `grad` stands for zeros.
  void write(const Tensor& part, const Tensor& grad) const {
    if (!grad.defined()) {
      if (is_new_) part.zero_();
    } else if (is_new_) {
      copy_into(part, grad);
    } else {
      part.add_(grad);
    }
  }

 private:
  Tensor tensor_;
  bool is_new_;
};

/// For a view of some of the elements: the others get zeros.
template <class Part>
Tensor record_part(std::string_view name, const Tensor& x, const Part& part) {
  return autograd::record(name, part(x), {x}, {}, [part](Backward& b) {
    const WholeGradient whole(b);
    if (b.grad().numel() < whole.tensor().numel()) whole.write(whole.tensor(), {});
    whole.write(part(whole.tensor()), b.grad());
  });
}

using Cut = std::function<std::vector<Tensor>(const Tensor&)>;

/// The input's gradient if the pieces' gradients already lie side by side as the pieces do.
Tensor joined_in_place(Backward& b, const Cut& cut) {
  const autograd::detail::Call& call = autograd::detail::Call::of(b);
  if (!call.grads.front().defined()) return {};
  const autograd::Edge& edge = call.node.inputs.front();
  const autograd::Output& input = edge.node->outputs[edge.output];
  Tensor whole = view::strided(call.grads.front(), input.shape, dense_strides(input.shape, input.order));
  return std::ranges::equal(cut(whole), call.grads, is_same_view) ? whole : Tensor();
}

/// For views that hold each element once between them.
std::vector<Tensor> record_pieces(std::string_view name, const Tensor& x, const Cut& cut) {
  return autograd::record_many(name, cut(x), {x}, {}, [cut](Backward& b) {
    if (const Tensor joined = joined_in_place(b, cut); joined.defined()) return b.set(0, joined);
    const WholeGradient whole(b);
    const std::vector<Tensor> pieces = cut(whole.tensor());
    // Backward::grad would make zeros for each piece that was not used.
    const std::vector<Tensor>& grads = autograd::detail::Call::of(b).grads;
    for (size_t i = 0; i < pieces.size(); ++i) whole.write(pieces[i], grads[i]);
  });
}

std::vector<Tensor> record_split(std::string_view name, const Tensor& x, const std::vector<int64_t>& sizes,
                                 int64_t dim) {
  return record_pieces(name, x, [sizes, dim](const Tensor& whole) {
    std::vector<Tensor> pieces;
    pieces.reserve(sizes.size());
    for (int64_t start = 0; const int64_t size : sizes) {
      pieces.push_back(view::slice(whole, dim, start, start + size));
      start += size;
    }
    return pieces;
  });
}

/// `length` in pieces of `size` and what is left over. A length of 0 is one piece.
std::vector<int64_t> even_sizes(int64_t length, int64_t size) {
  if (length <= size) return {length};
  std::vector<int64_t> sizes(length / size, size);
  if (length % size != 0) sizes.push_back(length % size);
  return sizes;
}

/// For a copy. Backward::set converts the type.
Tensor record_copy(std::string_view name, const Tensor& y, const Tensor& x) {
  return autograd::record(name, y, {x}, {}, [dtype = x.dtype(), device = x.device()](Backward& b) {
    b.set(0, b.grad().device() == device ? b.grad() : copy_as(b.grad(), dtype, device));
  });
}

}  // namespace

Tensor Tensor::reshape(const Shape& shape) const {
  if (graph::is_watched())
    return graph::call("reshape", {*this}, {{"shape", shape}}, [&] { return reshape(shape); });
  return record_reshape("reshape", view::reshape(*this, shape), *this);
}

Tensor Tensor::squeeze(const Dims& dims) const {
  if (graph::is_watched())
    return graph::call("squeeze", {*this}, {{"dims", Shape(dims)}}, [&] { return squeeze(dims); });
  return record_reshape("squeeze", view::squeeze(*this, dims), *this);
}

Tensor Tensor::unsqueeze(int64_t dim) const {
  if (graph::is_watched())
    return graph::call("unsqueeze", {*this}, {{"dim", dim}}, [&] { return unsqueeze(dim); });
  return record_reshape("unsqueeze", view::unsqueeze(*this, dim), *this);
}

Tensor Tensor::permute(const Shape& dims) const {
  if (graph::is_watched())
    return graph::call("permute", {*this}, {{"dims", dims}}, [&] { return permute(dims); });
  return autograd::record("permute", view::permute(*this, dims), {*this}, {}, [dims](Backward& b) {
    Shape wrapped = dims;
    for (int64_t& dim : wrapped) dim = wrap_dim("permute", dim, b.grad().shape());
    b.set(0, view::permute(b.grad(), view::inverse_permutation(wrapped)));
  });
}

Tensor Tensor::transpose(int64_t dim0, int64_t dim1) const {
  if (graph::is_watched())
    return graph::call("transpose", {*this}, {{"dim0", dim0}, {"dim1", dim1}},
                       [&] { return transpose(dim0, dim1); });
  return autograd::record("transpose", view::transpose(*this, dim0, dim1), {*this}, {},
                          [=](Backward& b) { b.set(0, view::transpose(b.grad(), dim0, dim1)); });
}

Tensor Tensor::slice(int64_t dim, int64_t start, int64_t end, int64_t step) const {
  if (graph::is_watched())
    return graph::call("slice", {*this}, {{"dim", dim}, {"start", start}, {"end", end}, {"step", step}},
                       [&] { return slice(dim, start, end, step); });
  return record_part("slice", *this, [=](const Tensor& x) { return view::slice(x, dim, start, end, step); });
}

Tensor Tensor::select(int64_t dim, int64_t index) const {
  if (graph::is_watched())
    return graph::call("select", {*this}, {{"dim", dim}, {"index", index}},
                       [&] { return select(dim, index); });
  return record_part("select", *this, [=](const Tensor& x) { return view::select(x, dim, index); });
}

std::vector<Tensor> Tensor::split(int64_t size, int64_t dim) const {
  if (graph::is_watched())
    return graph::call("split", {*this}, {{"size", size}, {"dim", dim}}, [&] { return split(size, dim); });
  const int64_t length = shape()[existing_dim("split", *this, dim)];
  if (size < std::min<int64_t>(length, 1))
    fail("split", "got the size {}, but dimension {} of input {} expects 1 or more", size, dim, shape());
  return record_split("split", *this, even_sizes(length, size), dim);
}

std::vector<Tensor> Tensor::split(const std::vector<int64_t>& sizes, int64_t dim) const {
  // The record has the sizes in the shapes of the results.
  if (graph::is_watched())
    return graph::call("split", {*this}, {{"dim", dim}}, [&] { return split(sizes, dim); });
  const int64_t length = shape()[existing_dim("split", *this, dim)];
  int64_t left = length;
  for (const int64_t size : sizes) left = size < 0 || size > left ? -1 : left - size;
  if (left != 0) {
    fail("split",
         "got the sizes {}, but dimension {} of input {} expects sizes of 0 or more that add up to {}", sizes,
         dim, shape(), length);
  }
  return record_split("split", *this, sizes, dim);
}

std::vector<Tensor> Tensor::split(std::initializer_list<int64_t> sizes, int64_t dim) const {
  return split(std::vector(sizes), dim);
}

std::vector<Tensor> Tensor::chunk(int64_t chunks, int64_t dim) const {
  if (graph::is_watched())
    return graph::call("chunk", {*this}, {{"chunks", chunks}, {"dim", dim}},
                       [&] { return chunk(chunks, dim); });
  const int64_t length = shape()[existing_dim("chunk", *this, dim)];
  if (chunks < 1) fail("chunk", "got {} chunks, but expects 1 or more", chunks);
  return record_split(
      "chunk", *this,
      length == 0 ? std::vector<int64_t>(chunks, 0) : even_sizes(length, (length - 1) / chunks + 1), dim);
}

std::vector<Tensor> Tensor::unbind(int64_t dim) const {
  if (graph::is_watched()) return graph::call("unbind", {*this}, {{"dim", dim}}, [&] { return unbind(dim); });
  return record_pieces("unbind", *this, [d = existing_dim("unbind", *this, dim)](const Tensor& whole) {
    std::vector<Tensor> pieces;
    pieces.reserve(whole.size(d));
    for (int64_t i = 0; i < whole.size(d); ++i) pieces.push_back(view::select(whole, d, i));
    return pieces;
  });
}

Tensor Tensor::expand(const Shape& shape) const {
  if (graph::is_watched())
    return graph::call("expand", {*this}, {{"shape", shape}}, [&] { return expand(shape); });
  return autograd::record("expand", view::expand(*this, shape), {*this}, {},
                          [original = this->shape()](Backward& b) { b.set(0, sum_to(b.grad(), original)); });
}

Tensor Tensor::to(DType dtype) const {
  if (dtype == this->dtype()) return *this;
  if (graph::is_watched()) return graph::call("to", {*this}, {}, [&] { return to(dtype); });
  return record_copy("to", copy_as(*this, dtype, device()), *this);
}

Tensor Tensor::to(Device device) const {
  if (device == this->device()) return *this;
  if (graph::is_watched()) return graph::call("to", {*this}, {}, [&] { return to(device); });
  return record_copy("to", copy_as(*this, dtype(), device), *this);
}

Tensor Tensor::contiguous(MemoryFormat format) const {
  if (graph::is_watched()) return graph::call("contiguous", {*this}, {}, [&] { return contiguous(format); });
  return is_contiguous(format) ? *this : record_copy("contiguous", in_format(*this, format), *this);
}

Tensor Tensor::clone() const {
  if (graph::is_watched()) return graph::call("clone", {*this}, {}, [&] { return clone(); });
  return record_copy("clone", copy_of(*this), *this);
}

}  // namespace wick
