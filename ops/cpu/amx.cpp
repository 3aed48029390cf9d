// The bounds here follow from the shape of a tile, 16 rows of 32 values, and from oneDNN 2.6's source.
#include "wick/ops/cpu/amx.h"

#include "wick/ops/cpu/conv_work.h"
#include "wick/ops/cpu/onednn.h"
#include "wick/tensor/view.h"

namespace wick::cpu::amx {
namespace {

constexpr int64_t tile_rows = 16;
constexpr int64_t tile_depth = 32;

/// Such a convolution is a product. That packs no filters, fills tiles across the rows of small maps, and can
/// add to its result.
bool is_product(const ConvShape& shape) { return shape.groups == 1 && is_pointwise(shape); }

/// Images as a matrix with a row for each pixel, or 1 x 1 filters with a row for each.
Tensor rows_of(const Tensor& x) {
  const int64_t channels = x.size(1);
  return view::strided(x, {1, x.numel() / channels, channels}, {x.numel(), channels, 1});
}

Tensor columns_of(const Tensor& x) { return view::transpose(rows_of(x), 1, 2); }

/// oneDNN gives a tile one row of a map, and multiplies padding, so small maps are left to Wick's kernels. So
/// are filters that fill no row of a tile, and groups that oneDNN keeps off AMX, such as depthwise ones.
bool fills_tiles(const ConvShape& shape) {
  const int64_t channels = shape.in_channels / shape.groups;
  const int64_t filters = shape.out_channels / shape.groups;
  if (shape.groups > 1 && (channels % tile_rows != 0 || filters % tile_rows != 0)) return false;
  return shape.columns.out >= 7 && channels * shape.rows.kernel * shape.columns.kernel >= tile_depth;
}

/// The weight gradient of a padded 3 x 3 filter takes as many rows of a map at once as fit in 48 KiB. If that
/// is one, oneDNN before 3.6 sums into the wrong taps (compute_full_spat_loop in
/// jit_avx512_core_amx_conv_kernel.cpp). Up to this width it is never one.
bool may_misplace_taps(const ConvShape& shape) {
  return shape.rows.padding > 0 && shape.rows.stride == 1 && shape.columns.in > 224;
}

}  // namespace

bool takes(DType dtype) { return dtype == DType::bfloat16 && onednn::uses_amx(); }

bool forward(const ConvShape& shape, const Tensor& x, const Tensor& weight, const Tensor& bias,
             const Tensor& y) {
  if (!takes(x.dtype())) return false;
  if (is_product(shape)) return onednn::multiply(rows_of(x), columns_of(weight), bias, {rows_of(y)});
  return fills_tiles(shape) && onednn::forward(shape, x, weight, bias, y);
}

bool input_gradient(const ConvShape& shape, const Tensor& grad, const Tensor& weight, const GradOut& out) {
  if (!takes(grad.dtype())) return false;
  if (is_product(shape))
    return onednn::multiply(rows_of(grad), rows_of(weight), {}, {rows_of(out.tensor), out.accumulate});
  return fills_tiles(shape) && onednn::input_gradient(shape, grad, weight, out);
}

bool weight_gradient(const ConvShape& shape, const Tensor& grad, const Tensor& x, const GradOut& out) {
  if (!takes(grad.dtype())) return false;
  if (!is_product(shape))
    return fills_tiles(shape) && !may_misplace_taps(shape) && onednn::weight_gradient(shape, grad, x, out);
  // Large maps have few filters, so threads must share out the pixels, which only the convolution does well.
  if (shape.columns.out > tile_rows) return onednn::weight_gradient(shape, grad, x, out);
  return onednn::multiply(columns_of(grad), rows_of(x), {}, {rows_of(out.tensor), out.accumulate});
}

bool multiply(const Tensor& a, const Tensor& b, const Tensor& bias, const GradOut& out) {
  return takes(a.dtype()) && onednn::multiply(a, b, bias, out);
}

}  // namespace wick::cpu::amx
