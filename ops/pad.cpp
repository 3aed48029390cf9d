// Each of these ops cuts its result into boxes, and each box is a strided copy of a part of the input.
#include "wick/ops/pad.h"

#include <algorithm>
#include <array>

#include "wick/autograd/function.h"
#include "wick/graph/call.h"
#include "wick/ops/broadcast.h"
#include "wick/ops/memory_format.h"
#include "wick/tensor/check.h"
#include "wick/tensor/element_types.h"
#include "wick/tensor/existing_dim.h"
#include "wick/tensor/kernels.h"
#include "wick/tensor/layout.h"
#include "wick/tensor/view.h"

namespace wick {
namespace {

using autograd::Backward;

/// Along one dimension, `length` places of the result from `start` on take the input's from `source` on.
struct Run {
  int64_t start;
  int64_t length;
  int64_t source;
  /// It is 0 where one element repeats, and -1 in a mirror image.
  int64_t step = 1;
};

/// The runs of each dimension. A dimension without any stays as it is.
using Runs = std::array<std::vector<Run>, max_rank>;

Tensor along(const Tensor& x, int64_t dim, int64_t start, int64_t length, int64_t step) {
  Shape shape = x.shape();
  Shape strides = x.strides();
  shape[dim] = length;
  strides[dim] *= step;
  return view::strided(x, shape, strides, start * x.strides()[dim]);
}

/// Calls `body` with each box of the result `y`, and with the elements of `x` that belong in it.
void for_each_box(const Tensor& y, const Tensor& x, const Runs& runs,
                  void (*body)(const Tensor& box, const Tensor& part), int64_t dim = 0) {
  if (dim == x.dim()) return body(y, x);
  if (runs[dim].empty()) return for_each_box(y, x, runs, body, dim + 1);
  for (const auto& [start, length, source, step] : runs[dim]) {
    if (length > 0)
      for_each_box(along(y, dim, start, length, 1), along(x, dim, source, length, step), runs, body, dim + 1);
  }
}

Tensor rearranged(const Tensor& x, const Runs& runs) {
  Tensor y = allocate_like(x, x.dtype());
  for_each_box(y, x, runs, copy_into);
  return y;
}

std::string name_of(PadMode mode) {
  constexpr std::array names{"constant", "reflect", "replicate", "circular"};
  return names.at(static_cast<size_t>(mode));
}

/// What is added at each end of each dimension.
struct Padding {
  Shape before;
  Shape after;
};

Padding by_dimension(const Tensor& x, const std::vector<int64_t>& pairs) {
  check_defined("pad", {"input", x});
  if (pairs.size() % 2 != 0 || std::ssize(pairs) > 2 * x.dim()) {
    fail("pad", "the padding has {} numbers, but input {} expects an even count of at most {}", pairs.size(),
         x.shape(), 2 * x.dim());
  }
  for (const int64_t count : pairs) {
    if (count < -INT32_MAX || count > INT32_MAX)
      fail("pad", "got the padding {}, but expects {} to {}", count, -INT32_MAX, INT32_MAX);
  }
  Padding padding;
  for (size_t i = 0; padding.before.size() < x.dim(); i += 2) {
    padding.before.insert(0, i < pairs.size() ? pairs[i] : 0);
    padding.after.insert(0, i < pairs.size() ? pairs[i + 1] : 0);
  }
  return padding;
}

/// The runs of one dimension. Those of constant padding leave out the borders.
std::vector<Run> padded_runs(const Tensor& x, int64_t dim, int64_t before, int64_t after, PadMode mode) {
  const int64_t size = x.size(dim);
  // Places count from the input's first one here. The input keeps those from `first` to `last`.
  const int64_t first = std::max<int64_t>(-before, 0);
  const int64_t last = size + std::min<int64_t>(after, 0);
  const int64_t border_start = std::max(size, -before);
  const Run middle{first + before, last - first, first};
  const auto with_borders = [&](int64_t most, int64_t left_source, int64_t right_source, int64_t step) {
    if (std::max(before, after) > std::max<int64_t>(most, 0)) {
      fail("pad",
           "got the padding {} and {} for dimension {} of input {}, but the {} mode can add at most {}",
           before, after, dim, x.shape(), name_of(mode), std::max<int64_t>(most, 0));
    }
    return std::vector<Run>{{0, before + std::min<int64_t>(last, 0), left_source, step},
                            middle,
                            {border_start + before, size + after - border_start, right_source, step}};
  };
  switch (mode) {
    case PadMode::reflect: return with_borders(size - 1, before, 2 * (size - 1) - border_start, -1);
    case PadMode::replicate: return with_borders(size > 0 ? INT64_MAX : 0, 0, size - 1, 0);
    case PadMode::circular: return with_borders(last - first, last - before, first, 1);
    case PadMode::constant: break;
  }
  return {middle};
}

/// Adds a box of the result's gradient to the elements that it was copied from.
void add_back(const Tensor& box, const Tensor& part) {
  Shape distinct = part.shape();
  for (int64_t d = 0; d < part.dim(); ++d) {
    if (part.strides()[d] == 0) distinct[d] = 1;
  }
  kernels<CopyKernels>(part.device())
      .add(view::strided(part, distinct, part.strides()), sum_to(box, distinct), 1);
}

}  // namespace

Tensor pad(const Tensor& x, const std::vector<int64_t>& padding, const PadOptions& options) {
  const PadMode mode = options.mode;
  const auto value = options.value.to<double>();
  const auto [before, after] = by_dimension(x, padding);
  if (graph::is_watched())
    return graph::call("pad", {x, Operand(options.value)},
                       {{"before", before}, {"after", after}, {"mode", name_of(mode)}},
                       [&] { return pad(x, padding, options); });
  if (mode != PadMode::constant && value != 0)
    fail("pad", "got the value {} in the {} mode, but only the constant mode takes one", value,
         name_of(mode));
  check_fits("pad", options.value, x.dtype());
  Shape shape = x.shape();
  Runs runs;
  for (int64_t d = 0; d < x.dim(); ++d) {
    shape[d] += before[d] + after[d];
    if (shape[d] < 0) {
      fail("pad", "got the padding {} and {} for dimension {} of input {}, but can crop at most {}",
           before[d], after[d], d, x.shape(), x.size(d));
    }
    if (before[d] != 0 || after[d] != 0) runs[d] = padded_runs(x, d, before[d], after[d], mode);
  }
  const MemoryFormat format = memory_format_of(x);
  const Tensor y = allocate(shape, x.dtype(), x.device(), format);
  for_each_box(y, x, runs, copy_into);

  if (mode != PadMode::constant) {
    return autograd::record("pad", y, {x}, {}, [runs, format, original = x.shape()](Backward& b) {
      const Tensor grad = in_dtype(b.grad(), compute_dtype(b.grad().dtype()));
      const Tensor sum = allocate(original, grad.dtype(), grad.device(), format).zero_();
      for_each_box(grad, sum, runs, add_back);
      b.set(0, sum);
    });
  }
  for (int64_t d = 0; d < x.dim(); ++d) {
    if (before[d] > 0) view::slice(y, d, 0, before[d]).fill_(options.value);
    if (after[d] > 0) view::slice(y, d, -after[d], shape[d]).fill_(options.value);
  }
  std::vector<int64_t> opposite = padding;
  for (int64_t& count : opposite) count = -count;
  return autograd::record("pad", y, {x}, {}, [opposite](Backward& b) { b.set(0, pad(b.grad(), opposite)); });
}

Tensor roll(const Tensor& x, const Dims& shifts, const Dims& dims) {
  if (graph::is_watched())
    return graph::call("roll", {x}, {{"shifts", Shape(shifts)}, {"dims", Shape(dims)}},
                       [&] { return roll(x, shifts, dims); });
  check_defined("roll", {"input", x});
  if (shifts.size() != std::max<int64_t>(dims.size(), 1)) {
    fail("roll",
         "got the shifts {} for the dimensions {}, but expects one for each, or one without dimensions",
         shifts, dims);
  }
  if (dims.empty()) return roll(x.reshape({x.numel()}), shifts, 0).reshape(x.shape());
  // Shifts along one dimension add up.
  std::array<int64_t, max_rank> totals{};
  Runs runs;
  Dims opposite;
  for (int64_t i = 0; i < dims.size(); ++i) {
    const int64_t d = existing_dim("roll", x, dims[i]);
    const int64_t size = x.size(d);
    opposite.push_back(size == 0 ? 0 : -(shifts[i] % size));
    if (size == 0) continue;
    const int64_t shift = totals[d] = (totals[d] - opposite[i] + size) % size;
    runs[d] = {{0, shift, size - shift}, {shift, size - shift, 0}};
  }
  return autograd::record("roll", rearranged(x, runs), {x}, {},
                          [opposite, dims](Backward& b) { b.set(0, roll(b.grad(), opposite, dims)); });
}

Tensor flip(const Tensor& x, const Dims& dims) {
  if (graph::is_watched())
    return graph::call("flip", {x}, {{"dims", Shape(dims)}}, [&] { return flip(x, dims); });
  check_defined("flip", {"input", x});
  const DimMask flipped = dims.empty() ? DimMask{} : wrap_dims("flip", dims, x.shape());
  Runs runs;
  for (int64_t d = 0; d < x.dim(); ++d) {
    if (flipped[d]) runs[d] = {{0, x.size(d), x.size(d) - 1, -1}};
  }
  return autograd::record("flip", rearranged(x, runs), {x}, {},
                          [dims](Backward& b) { b.set(0, flip(b.grad(), dims)); });
}

}  // namespace wick
