// The rules of pooling and resizing.
#include <algorithm>
#include <cmath>

#include "wick/graph/onnx/call.h"
#include "wick/tensor/creation.h"
#include "wick/tensor/view.h"

namespace wick::graph::onnx {
namespace {

/// The rows or the columns of the image, before and after.
struct Side {
  Side(const Call& call, int64_t dim) : in(call.fixed_size(dim)), out(call.result().shape[dim]) {}

  int64_t in;
  int64_t out;
};

/// {top, left, bottom, right}, with what ceil_mode adds at the far ends. Runtimes disagree on that mode's
/// last window, but not on padding.
Shape window_pads(const Call& call, const Shape& dilation) {
  Shape pads = call.list("padding");
  for (const int64_t d : {0, 1}) {
    const Side side(call, d - 2);
    const int64_t reach =
        (side.out - 1) * call.list("stride")[d] + (call.list("kernel_size")[d] - 1) * dilation[d] + 1;
    pads.push_back(std::max(pads[d], reach - side.in - pads[d]));
  }
  return pads;
}

Symbol convert_max_pool(const Call& call) {
  const Shape& kernel = call.list("kernel_size");
  Shape pads = window_pads(call, call.list("dilation"));
  const Symbol y = on_batch(call, 4, [&](Symbol x) {
    // ONNX Runtime wants less padding than the kernel has taps, which a dilated one can exceed.
    if (pads[2] >= kernel[0] || pads[3] >= kernel[1]) {
      x = op("Pad", {x, Ints{0, 0, pads[0], pads[1], 0, 0, pads[2], pads[3]}, -HUGE_VAL});
      pads = {0, 0, 0, 0};
    }
    return op("MaxPool", {x},
              {{"kernel_shape", kernel},
               {"strides", call.list("stride")},
               {"pads", pads},
               {"dilations", call.list("dilation")}});
  });
  return with_epilogue(call, y, 1);
}

Symbol convert_avg_pool(const Call& call) {
  const Shape& kernel = call.list("kernel_size");
  const Shape pads = window_pads(call, {1, 1});
  const bool counts_pads = call.flag("count_include_pad");
  Symbol y = on_batch(call, 4, [&](Symbol x) {
    return op("AveragePool", {x},
              {{"kernel_shape", kernel},
               {"strides", call.list("stride")},
               {"pads", pads},
               {"count_include_pad", counts_pads}});
  });
  // What ceil_mode adds never counts, so the last window has been divided by too much.
  for (const int64_t d : {0, 1}) {
    const int64_t added = pads[d + 2] - pads[d];
    if (!counts_pads || added == 0) continue;
    std::vector<float> factors(Side(call, d - 2).out, 1);
    factors.back() = static_cast<float>(kernel[d]) / static_cast<float>(kernel[d] - added);
    y = y * call.builder.constant(view::reshape(tensor(factors), d == 0 ? Shape{-1, 1} : Shape{-1}),
                                  DType::float32);
  }
  return y;
}

/// Multiplies by a matrix on each side. `weight` gives the share of an input in an output, up to a factor.
Symbol by_matrices(const Call& call,
                   const std::function<double(Side side, int64_t output, int64_t input)>& weight) {
  const auto matrix = [&](Side side) {
    Tensor shares = empty({side.out, side.in}, {DType::float64});
    for (int64_t output = 0; output < side.out; ++output) {
      double* const row = shares.data<double>() + output * side.in;
      double total = 0;
      for (int64_t input = 0; input < side.in; ++input) total += row[input] = weight(side, output, input);
      for (int64_t input = 0; input < side.in; ++input) row[input] /= total;
    }
    return shares;
  };
  const Symbol rows = call.builder.constant(matrix({call, -2}), DType::float32);
  const Symbol columns = call.builder.constant(view::transpose(matrix({call, -1}), 0, 1), DType::float32);
  return op("MatMul", {rows, op("MatMul", {call.operand(), columns})});
}

Symbol convert_adaptive_avg_pool(const Call& call) {
  const Side rows(call, -2);
  const Side columns(call, -1);
  if (rows.in % rows.out != 0 || columns.in % columns.out != 0) {
    return by_matrices(call, [](Side side, int64_t output, int64_t input) {
      return (input + 1) * side.out > output * side.in && input * side.out < (output + 1) * side.in ? 1.0
                                                                                                    : 0.0;
    });
  }
  const Shape kernel{rows.in / rows.out, columns.in / columns.out};
  if (kernel.numel() == 1) return call.operand();
  return on_batch(call, 4, [&](Symbol x) {
    return rows.out * columns.out == 1
               ? op("GlobalAveragePool", {x})
               : op("AveragePool", {x}, {{"kernel_shape", kernel}, {"strides", kernel}});
  });
}

/// The inputs that one step of the output passes.
double step_of(const Call& call, Side side) {
  const double factor = call.real("scale_factor");
  const bool follows_factor =
      factor > 0 && !call.flag("align_corners") &&
      (side.in != side.out || (call.text("mode") == "bicubic" && !call.flag("antialias")));
  return follows_factor ? 1 / factor : static_cast<double>(side.in) / static_cast<double>(side.out);
}

/// Resize has no antialiasing before opset 18.
Symbol resized_with_antialiasing(const Call& call) {
  const bool is_cubic = call.text("mode") == "bicubic";
  return by_matrices(call, [&](Side side, int64_t output, int64_t input) {
    const double step = step_of(call, side);
    const double centre = (static_cast<double>(output) + 0.5) * step - 0.5;
    const double d = std::abs(static_cast<double>(input) - centre) / std::max(step, 1.0);
    if (!is_cubic) return std::max(1 - d, 0.0);
    return d < 1 ? (1.5 * d - 2.5) * d * d + 1 : d < 2 ? ((2.5 - 0.5 * d) * d - 4) * d + 2 : 0;
  });
}

/// Runtimes round a nearest pixel's place in their own ways, so the file lists the places.
Symbol resized_by_picking(const Call& call) {
  Symbol y = call.operand();
  for (const int64_t dim : {-2, -1}) {
    const Side side(call, dim);
    const auto step = static_cast<float>(step_of(call, side));
    Ints places;
    for (int64_t output = 0; output < side.out; ++output)
      places.push_back(std::min(static_cast<int64_t>(step * static_cast<float>(output)), side.in - 1));
    y = op("Gather", {y, places}, {{"axis", call.axis(dim)}});
  }
  return y;
}

Symbol convert_interpolate(const Call& call) {
  if (call.flag("antialias")) return resized_with_antialiasing(call);
  const std::string& mode = call.text("mode");
  std::vector<float> scales{1, 1};
  for (const int64_t dim : {-2, -1}) {
    const Side side(call, dim);
    auto scale = static_cast<float>(1 / step_of(call, side));
    // A power of two is exact in any runtime's arithmetic.
    if (int exponent = 0; mode == "nearest" && std::frexp(step_of(call, side), &exponent) != 0.5)
      return resized_by_picking(call);
    if (side.in == side.out && scale != 1)
      call.refuse("has a scale_factor that keeps a size, which runtimes take for 1");
    // Resize rounds the size down, so a scale that was rounded down could lose a pixel.
    while (static_cast<double>(scale) * static_cast<double>(side.in) < static_cast<double>(side.out))
      scale = std::nextafter(scale, HUGE_VALF);
    scales.push_back(scale);
  }
  Attributes attributes{{"mode", mode == "nearest" ? "nearest" : mode == "bilinear" ? "linear" : "cubic"}};
  attributes["coordinate_transformation_mode"] = mode == "nearest"            ? "asymmetric"
                                                 : call.flag("align_corners") ? "align_corners"
                                                                              : "half_pixel";
  if (mode == "nearest") attributes["nearest_mode"] = "floor";
  return on_batch(call, 4, [&](Symbol x) {
    return op("Resize", {x, Symbol(), call.builder.constant(tensor(scales), DType::float32)}, attributes);
  });
}

}  // namespace

Rules resampling_rules() {
  return {
      {"max_pool2d", convert_max_pool},
      {"avg_pool2d", convert_avg_pool},
      {"adaptive_avg_pool2d", convert_adaptive_avg_pool},
      {"interpolate", convert_interpolate},
  };
}

}  // namespace wick::graph::onnx
