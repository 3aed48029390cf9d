#include "wick/ops/reshape.h"

#include <algorithm>

#include "wick/autograd/function.h"
#include "wick/graph/call.h"
#include "wick/tensor/check.h"
#include "wick/tensor/layout.h"
#include "wick/tensor/view.h"

namespace wick {
namespace {

void check_list(std::string_view op, const std::vector<Tensor>& tensors) {
  if (tensors.empty()) fail(op, "got no tensors, but expects at least 1");
  for (const Tensor& tensor : tensors) {
    check_defined(op, {"one of the tensors", tensor});
    check_same_device(op, {{"the first tensor", tensors.front()}, {"another", tensor}});
  }
}

/// As in PyTorch, a tensor of shape [0] joins any others, so that it can start a collection.
bool is_placeholder(const Tensor& tensor) { return tensor.shape() == Shape{0}; }

}  // namespace

Tensor flatten(const Tensor& x, int64_t start_dim, int64_t end_dim) {
  if (graph::is_watched())
    return graph::call("flatten", {x}, {{"start_dim", start_dim}, {"end_dim", end_dim}},
                       [&] { return flatten(x, start_dim, end_dim); });
  check_defined("flatten", {"input", x});
  const int64_t first = wrap_dim("flatten", start_dim, x.shape());
  const int64_t last = wrap_dim("flatten", end_dim, x.shape());
  if (first > last)
    fail("flatten", "start_dim {} comes after end_dim {} for input {}", start_dim, end_dim, x.shape());
  Shape shape = x.dim() == 0 ? Shape{1} : x.shape();
  for (int64_t d = last; d > first; --d) {
    shape[first] *= shape[d];
    shape.erase(d);
  }
  return x.reshape(shape);
}

Tensor cat(const std::vector<Tensor>& tensors, int64_t dim) {
  if (graph::is_watched())
    return graph::call("cat", {tensors.begin(), tensors.end()}, {{"dim", dim}},
                       [&] { return cat(tensors, dim); });
  check_list("cat", tensors);
  const auto found = std::ranges::find_if_not(tensors, is_placeholder);
  const Tensor& model = found == tensors.end() ? tensors.front() : *found;
  if (model.dim() == 0) fail("cat", "got a tensor [], but expects at least 1 dimension: use stack");
  const int64_t d = wrap_dim("cat", dim, model.shape());

  Shape shape = model.shape();
  DType dtype = model.dtype();
  std::vector<int64_t> bounds{0};
  for (const Tensor& tensor : tensors) {
    dtype = std::max(dtype, tensor.dtype());
    shape[d] = tensor.dim() == model.dim() ? tensor.shape()[d] : 0;
    if (tensor.shape() != shape && !is_placeholder(tensor)) {
      fail("cat", "tensor {} is {}, but {} expects the same sizes in every dimension but {}",
           bounds.size() - 1, tensor.shape(), model.shape(), d);
    }
    if (shape[d] > std::numeric_limits<int64_t>::max() - bounds.back())
      fail("cat", "the sizes in dimension {} add up to more than an int64 can count", d);
    bounds.push_back(bounds.back() + shape[d]);
  }
  shape[d] = bounds.back();

  const bool channels_last = std::ranges::any_of(tensors, [](const Tensor& tensor) {
    return tensor.dim() == 4 && !tensor.is_contiguous() && tensor.is_contiguous(MemoryFormat::channels_last);
  });
  const Tensor out = allocate(shape, dtype, model.device(),
                              channels_last ? MemoryFormat::channels_last : MemoryFormat::contiguous);
  std::vector<Shape> shapes;
  for (size_t i = 0; i < tensors.size(); ++i) {
    shapes.push_back(tensors[i].shape());
    if (tensors[i].numel() > 0) copy_into(view::slice(out, d, bounds[i], bounds[i + 1]), tensors[i]);
  }
  return autograd::record("cat", out, tensors, {}, [d, bounds, shapes](autograd::Backward& b) {
    for (int i = 0; i < std::ssize(shapes); ++i) {
      if (b.needs(i)) b.set(i, view::reshape(view::slice(b.grad(), d, bounds[i], bounds[i + 1]), shapes[i]));
    }
  });
}

Tensor stack(const std::vector<Tensor>& tensors, int64_t dim) {
  if (graph::is_watched())
    return graph::call("stack", {tensors.begin(), tensors.end()}, {{"dim", dim}},
                       [&] { return stack(tensors, dim); });
  check_list("stack", tensors);
  const Shape& shape = tensors.front().shape();
  const int64_t d = wrap_dim("stack", dim, shape, 1);
  std::vector<Tensor> slices;
  for (const Tensor& tensor : tensors) {
    if (tensor.shape() != shape)
      fail("stack", "tensor {} is {}, but tensor 0 is {}", slices.size(), tensor.shape(), shape);
    slices.push_back(tensor.unsqueeze(d));
  }
  return cat(slices, d);
}

}  // namespace wick
