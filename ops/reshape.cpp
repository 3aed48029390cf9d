#include "wick/ops/reshape.h"

#include <algorithm>

#include "wick/autograd/function.h"
#include "wick/graph/call.h"
#include "wick/ops/memory_format.h"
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

void check_pixels(std::string_view op, const Tensor& x, int64_t factor) {
  check_defined(op, {"input", x});
  if (x.dim() < 3) fail(op, "input {} has {} dimensions, but [..., C, H, W] is expected", x.shape(), x.dim());
  if (factor < 1 || factor > INT32_MAX) fail(op, "got the factor {}, but expects 1 to {}", factor, INT32_MAX);
}

/// `shape` with other sizes in place of C, H and W.
Shape with_image(Shape shape, const Shape& sizes) {
  for (int i = 0; i < 3; ++i) shape.erase(shape.size() - 1);
  for (const int64_t size : sizes) shape.push_back(size);
  return shape;
}

/// The two sides of a pixel shuffle as views of one shape, [..., C, H, r, W, r], whose elements correspond.
std::pair<Tensor, Tensor> matched_pixels(const Tensor& deep, const Tensor& wide, int64_t factor) {
  const int64_t channels = wide.size(-3);
  const int64_t height = deep.size(-2);
  const int64_t width = deep.size(-1);
  const Shape dims = with_image(dim_order(MemoryFormat::contiguous, deep.dim()), {-5, -2, -4, -1, -3});
  return {view::permute(
              view::reshape(deep, with_image(deep.shape(), {channels, factor, factor, height, width})), dims),
          view::reshape(wide, with_image(wide.shape(), {channels, height, factor, width, factor}))};
}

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

  const bool channels_last = std::ranges::any_of(
      tensors, [](const Tensor& tensor) { return memory_format_of(tensor) == MemoryFormat::channels_last; });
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

Tensor Tensor::repeat(const Shape& repeats) const {
  if (graph::is_watched())
    return graph::call("repeat", {*this}, {{"repeats", repeats}}, [&] { return repeat(repeats); });
  if (repeats.size() < dim() || std::ranges::any_of(repeats, [](int64_t count) { return count < 0; })) {
    fail("repeat", "got the repeats {}, but input {} expects at least {} numbers of 0 or more", repeats,
         shape(), dim());
  }
  Shape sizes = shape();
  while (sizes.size() < repeats.size()) sizes.insert(0, 1);
  if (std::ranges::count(repeats, 1) == repeats.size()) return clone().reshape(sizes);
  // Going from the last dimension to the first makes the largest copy the one with the longest runs.
  Tensor tiled = *this;
  for (int64_t d = sizes.size() - 1; d >= 0; --d) {
    if (repeats[d] == 1) continue;
    const int64_t outer = Shape(std::span(sizes.begin(), d)).numel();
    const int64_t inner = Shape(std::span(sizes.begin() + d, sizes.end())).numel();
    tiled = tiled.reshape({outer, 1, inner}).expand({outer, repeats[d], inner}).contiguous();
    sizes[d] = Shape{sizes[d], repeats[d]}.numel();
  }
  return tiled.reshape(sizes);
}

Tensor pixel_shuffle(const Tensor& x, int64_t upscale_factor) {
  const int64_t r = upscale_factor;
  if (graph::is_watched())
    return graph::call("pixel_shuffle", {x}, {{"upscale_factor", r}}, [&] { return pixel_shuffle(x, r); });
  check_pixels("pixel_shuffle", x, r);
  if (x.size(-3) % (r * r) != 0) {
    fail("pixel_shuffle", "input {} has {} channels, but the factor {} expects a multiple of {}", x.shape(),
         x.size(-3), r, r * r);
  }
  const Tensor y = allocate(with_image(x.shape(), {x.size(-3) / (r * r), x.size(-2) * r, x.size(-1) * r}),
                            x.dtype(), x.device(), memory_format_of(x));
  const auto [deep, wide] = matched_pixels(x, y, r);
  copy_into(wide, deep);
  return autograd::record("pixel_shuffle", y, {x}, {},
                          [r](autograd::Backward& b) { b.set(0, pixel_unshuffle(b.grad(), r)); });
}

Tensor pixel_unshuffle(const Tensor& x, int64_t downscale_factor) {
  const int64_t r = downscale_factor;
  if (graph::is_watched())
    return graph::call("pixel_unshuffle", {x}, {{"downscale_factor", r}},
                       [&] { return pixel_unshuffle(x, r); });
  check_pixels("pixel_unshuffle", x, r);
  if (x.size(-2) % r != 0 || x.size(-1) % r != 0) {
    fail("pixel_unshuffle", "input {} is {} x {}, but both sides must be multiples of the factor {}",
         x.shape(), x.size(-2), x.size(-1), r);
  }
  const Tensor y = allocate(with_image(x.shape(), {x.size(-3) * r * r, x.size(-2) / r, x.size(-1) / r}),
                            x.dtype(), x.device(), memory_format_of(x));
  const auto [deep, wide] = matched_pixels(y, x, r);
  copy_into(deep, wide);
  return autograd::record("pixel_unshuffle", y, {x}, {},
                          [r](autograd::Backward& b) { b.set(0, pixel_shuffle(b.grad(), r)); });
}

Tensor channel_shuffle(const Tensor& x, int64_t groups) {
  if (graph::is_watched())
    return graph::call("channel_shuffle", {x}, {{"groups", groups}},
                       [&] { return channel_shuffle(x, groups); });
  check_defined("channel_shuffle", {"input", x});
  if (x.dim() < 3)
    fail("channel_shuffle", "input {} has {} dimensions, but 3 or more are expected", x.shape(), x.dim());
  if (groups < 1 || x.size(1) % groups != 0) {
    fail("channel_shuffle", "got {} groups, but input {} expects a positive divisor of its {} channels",
         groups, x.shape(), x.size(1));
  }
  const int64_t per_group = x.size(1) / groups;
  const auto split_channels = [](const Tensor& tensor, int64_t outer, int64_t inner) {
    Shape shape = tensor.shape();
    shape[1] = inner;
    shape.insert(1, outer);
    return view::reshape(tensor, shape);
  };
  const Tensor y = allocate_like(x, x.dtype());
  copy_into(split_channels(y, per_group, groups),
            view::transpose(split_channels(x, groups, per_group), 1, 2));
  return autograd::record("channel_shuffle", y, {x}, {}, [per_group](autograd::Backward& b) {
    b.set(0, channel_shuffle(b.grad(), std::max<int64_t>(per_group, 1)));
  });
}

}  // namespace wick
