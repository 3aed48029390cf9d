#include "wick/tensor/view.h"

#include <algorithm>
#include <optional>

#include "wick/tensor/check.h"
#include "wick/tensor/existing_dim.h"
#include "wick/tensor/impl.h"
#include "wick/tensor/layout.h"

namespace wick::view {
namespace {

Shape infer_size(const Tensor& x, const Shape& wanted) {
  Shape shape = wanted;
  int64_t* const unknown = std::ranges::find(shape, -1);
  if (unknown != shape.end()) *unknown = 1;
  if (std::ranges::any_of(shape, [](int64_t size) { return size < 0; })) {
    fail("reshape", "got the shape {}, but sizes must not be negative, except for one -1", wanted);
  }
  if (unknown != shape.end()) {
    if (shape.numel() == 0) fail("reshape", "the -1 in {} could be any size, as another one is 0", wanted);
    *unknown = x.numel() / shape.numel();
  }
  if (shape.numel() != x.numel()) {
    fail("reshape", "input {} has {} elements, but the shape {} cannot hold that many", x.shape(), x.numel(),
         wanted);
  }
  return shape;
}

/// A view exists if each run of evenly spaced elements of `x` is split by whole dimensions of `shape`.
std::optional<Shape> strides_for_reshape(const Tensor& x, const Shape& shape) {
  const Walk runs = collapse(x, dim_order(MemoryFormat::contiguous, x.dim()));
  Shape strides = shape;
  int64_t run = runs.shape.size() - 1;
  int64_t covered = 1;
  for (int64_t d = shape.size() - 1; d >= 0; --d) {
    if (covered == runs.shape[run] && run > 0) {
      --run;
      covered = 1;
    }
    strides[d] = runs.strides[run] * covered;
    covered *= shape[d];
    if (runs.shape[run] % covered != 0) return std::nullopt;
  }
  return strides;
}

}  // namespace

Tensor strided(const Tensor& x, const Shape& shape, const Shape& strides, int64_t offset) {
  const TensorImpl& base = impl(x);
  // An empty view points at no element, and must not point past the buffer either.
  return TensorImpl::wrap({.storage = base.storage,
                           .offset = shape.numel() == 0 ? 0 : base.offset + offset,
                           .shape = shape,
                           .strides = strides,
                           .dtype = base.dtype});
}

Tensor reshape(const Tensor& x, const Shape& shape) {
  const Shape sizes = infer_size(x, shape);
  const Shape row_major = dense_strides(sizes, dim_order(MemoryFormat::contiguous, sizes.size()));
  if (x.is_contiguous()) return strided(x, sizes, row_major);
  if (const auto strides = strides_for_reshape(x, sizes)) return strided(x, sizes, *strides);
  return strided(in_format(x, MemoryFormat::contiguous), sizes, row_major);
}

Tensor permute(const Tensor& x, const Shape& dims) {
  if (dims.size() != x.dim()) {
    fail("permute", "got {} dimensions in {}, but input {} has {}", dims.size(), dims, x.shape(), x.dim());
  }
  wrap_dims("permute", dims, x.shape());
  Shape shape;
  Shape strides;
  for (const int64_t dim : dims) {
    const int64_t d = wrap_dim("permute", dim, x.shape());
    shape.push_back(x.shape()[d]);
    strides.push_back(x.strides()[d]);
  }
  return strided(x, shape, strides);
}

Tensor transpose(const Tensor& x, int64_t dim0, int64_t dim1) {
  Shape dims = dim_order(MemoryFormat::contiguous, x.dim());
  const int64_t first = wrap_dim("transpose", dim0, x.shape());
  const int64_t second = wrap_dim("transpose", dim1, x.shape());
  if (first != second) std::swap(dims[first], dims[second]);
  return permute(x, dims);
}

Tensor slice(const Tensor& x, int64_t dim, int64_t start, int64_t end, int64_t step) {
  const int64_t d = existing_dim("slice", x, dim);
  if (step < 1) fail("slice", "got the step {}, but expects 1 or more", step);
  const int64_t size = x.shape()[d];
  const auto bound = [size](int64_t index) {
    return std::clamp<int64_t>(index < 0 ? index + size : index, 0, size);
  };
  const int64_t length = bound(end) - bound(start);
  Shape shape = x.shape();
  Shape strides = x.strides();
  shape[d] = length > 0 ? (length - 1) / step + 1 : 0;
  if (shape[d] > 1) strides[d] *= step;
  return strided(x, shape, strides, bound(start) * x.strides()[d]);
}

Tensor select(const Tensor& x, int64_t dim, int64_t index) {
  const int64_t d = existing_dim("select", x, dim);
  const int64_t size = x.shape()[d];
  if (index < -size || index >= size) {
    fail("select", "index {} is out of range for dimension {} of input {}, which has size {}", index, d,
         x.shape(), size);
  }
  Shape shape = x.shape();
  Shape strides = x.strides();
  shape.erase(d);
  strides.erase(d);
  return strided(x, shape, strides, (index < 0 ? index + size : index) * x.strides()[d]);
}

Tensor expand(const Tensor& x, const Shape& shape) {
  const int64_t added = shape.size() - x.dim();
  Shape sizes = shape;
  for (int64_t d = 0; added >= 0 && d < x.dim(); ++d) {
    if (sizes[added + d] == -1) sizes[added + d] = x.shape()[d];
  }
  if (!broadcasts_to(x.shape(), sizes)) {
    fail("expand", "input {} cannot become {}: only sizes of 1 can grow, and new dimensions go in front",
         x.shape(), shape);
  }
  check_sizes("expand", sizes);
  Shape strides = sizes;
  for (int64_t d = 0; d < sizes.size(); ++d) {
    strides[d] = d >= added && x.shape()[d - added] == sizes[d] ? x.strides()[d - added] : 0;
  }
  return strided(x, sizes, strides);
}

Tensor squeeze(const Tensor& x, const Dims& dims) {
  const DimMask chosen = wrap_dims("squeeze", dims, x.shape());
  Shape shape;
  Shape strides;
  for (int64_t d = 0; d < x.dim(); ++d) {
    if (chosen[d] && x.shape()[d] == 1) continue;
    shape.push_back(x.shape()[d]);
    strides.push_back(x.strides()[d]);
  }
  return strided(x, shape, strides);
}

Tensor unsqueeze(const Tensor& x, int64_t dim) {
  const int64_t d = wrap_dim("unsqueeze", dim, x.shape(), 1);
  Shape shape = x.shape();
  Shape strides = x.strides();
  strides.insert(d, d < x.dim() ? shape[d] * strides[d] : 1);
  shape.insert(d, 1);
  return strided(x, shape, strides);
}

Shape inverse_permutation(const Shape& dims) {
  Shape inverse = dims;
  for (int64_t i = 0; i < dims.size(); ++i) inverse[dims[i]] = i;
  return inverse;
}

}  // namespace wick::view
